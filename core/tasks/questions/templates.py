"""The little language of wordings.toml."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

_MARK = re.compile(r"(\{[^}]*\}|[][()|])")


class Slot(NamedTuple):
    name: str
    arguments: tuple[str, ...]


class Choice(NamedTuple):
    options: list["Template"]
    ends: list[float]  # their weights, laid end to end


Template = list[str | Slot | Choice]


@lru_cache(maxsize=1000)
def wording(alternatives: tuple[str, ...]) -> Choice:
    weighted = [re.fullmatch(r"(?:([\d.]+)\* ?)?(.*)", text) for text in alternatives]
    options = [_options(iter(_MARK.split(found[2])))[0] for found in weighted if found]
    return Choice(options, list(accumulate(float(found[1] or 1) for found in weighted if found)))


def _options(parts: Iterator[str]) -> list[Template]:
    """Up to the bracket that closes them."""
    options: list[Template] = [[]]
    for part in parts:
        if part in (")", "]"):
            break
        if part == "|":
            options.append([])
        elif part in ("(", "["):
            inner = _options(parts)
            ends: list[float] = list(range(1, len(inner) + 1))
            if part == "[":
                inner, ends = [*inner, []], [*ends, 2 * len(inner)]
            options[-1].append(Choice(inner, ends))
        elif part.startswith("{"):
            name, *arguments = part[1:-1].split()
            options[-1].append(Slot(name, tuple(arguments)))
        elif part.strip():
            options[-1].append(part.strip())
    return options


def texts_in(template: Sequence[str | Slot | Choice]) -> Iterator[str]:
    for part in template:
        if isinstance(part, str):
            yield part
        elif isinstance(part, Choice):
            for option in part.options:
                yield from texts_in(option)


def phrases_in(template: Sequence[str | Slot | Choice]) -> list[str]:
    """Every way to say it, without its slots. Only a short wording has few enough."""
    phrases = [""]
    for part in template:
        if isinstance(part, Choice):
            ways = [way for option in part.options for way in phrases_in(option)]
        else:
            ways = [part if isinstance(part, str) else ""]
        phrases = [f"{phrase} {way}" for phrase in phrases for way in ways]
    return phrases
