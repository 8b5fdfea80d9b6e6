"""Names for the tokens, from whatever the script has: a tokenizer, `decode`, or `itos`."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from types import FrameType, ModuleType
from typing import Any, NamedTuple

from torch import Tensor, nn

Decode = Callable[[list[int]], str]
_ID, _TOKEN = "(i|id|ids|ix|idx|index|int)", "(s|c|w|t|ch|char|chars|str|tok|token|word|words)"
BY_ID = re.compile(rf"(?i)_?{_ID}_?(to|2)_?{_TOKEN}")
BY_TOKEN = re.compile(rf"(?i)_?{_TOKEN}_?(to|2)_?{_ID}")
LISTS = re.compile(r"(?i)vocab|vocabulary|chars|characters|alphabet|tokens|words")
HOLDERS = re.compile(r"(?i)tok|enc|data|corpus|dict|vocab|meta|processing|train|self|ds$")
ENDS = "<|endoftext|>", "</s>", "<eos>", "<end>", "[eos]", "<|eos|>", "<|im_end|>"


class Names(NamedTuple):
    names: list[str]
    separator: str
    end: int | None = None
    encode: Callable[[str], Any] | None = None


def find_names(size: int, highest: int, decode: Decode | None) -> Names | None:
    """`highest` is an id that the script has used."""
    variables = [("decode", decode)] if decode else list(_variables())
    tokenizers = [one for _, one in variables if _is_tokenizer(one)]
    tables = [
        one
        for pattern in (BY_ID, BY_TOKEN, LISTS)
        for name, one in variables
        if pattern.fullmatch(name)
    ]
    makers = [
        *(partial(_of_tokenizer, one, size, highest) for one in tokenizers),
        *(partial(by_decoding, one, size, highest) for name, one in variables if name == "decode"),
        *(partial(listed, one) for one in tables),
    ]
    for make in makers:
        with suppress(Exception):  # it was something else of that name
            found: Names = make()
            if highest < len(found.names) <= size and len(set(found.names)) > len(found.names) / 2:
                ends = (at for at, name in enumerate(found.names) if name.strip().lower() in ENDS)
                return found._replace(end=next(ends, None)) if found.end is None else found
    return None


def _variables() -> Iterator[tuple[str, Any]]:
    """Those of every function that led here, and of any object among them that may hold data."""
    scopes: list[Mapping[str, Any]] = []
    frame: FrameType | None = sys._getframe()
    while frame:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package not in ("torch", __package__):
            scopes += [frame.f_locals, *[frame.f_globals] * (package == "__main__")]
        frame = frame.f_back
    level = [item for scope in scopes for item in list(scope.items())]
    for _ in range(3):
        level = [(name, one) for name, one in level if isinstance(name, str)]
        yield from level
        level = [item for name, one in level if HOLDERS.search(name) for item in _parts(one)]


def _parts(holder: Any) -> list[tuple[Any, Any]]:
    if isinstance(holder, ModuleType | type | Tensor | nn.Module):
        return []
    parts = holder if type(holder) is dict else getattr(holder, "__dict__", {})
    return list(parts.items()) if len(parts) < 300 else []


def _is_tokenizer(value: Any) -> bool:
    if isinstance(value, str | bytes | bytearray | nn.Module):
        return False
    return callable(getattr(type(value), "decode", None))


def _of_tokenizer(tokenizer: Any, size: int, highest: int) -> Names:
    found = by_decoding(tokenizer.decode, size, highest)
    end = getattr(tokenizer, "eos_token_id", None)
    return found._replace(end=end, encode=getattr(tokenizer, "encode", None))


def by_decoding(decode: Decode, size: int, highest: int) -> Names:
    """Each after another token, since a space before a word is dropped at the start of a text."""
    lead, names = decode([highest]), []
    for index in range(size):
        try:
            both = decode([highest, index])
            names.append(both[len(lead) :] if both.startswith(lead) else decode([index]))
        except BaseException as error:  # past its last token. Rust's panic is no Exception
            if isinstance(error, KeyboardInterrupt):
                raise
            break
    if all(name.startswith(" ") for name in names if name):
        return Names([name[1:] for name in names], " ")
    return Names(names, "")


def listed(table: Any) -> Names:
    if isinstance(table, Mapping):
        is_by_id = isinstance(next(iter(table)), int)
        by_id = dict(table) if is_by_id else {index: name for name, index in table.items()}
        table = [by_id.get(index, "") for index in range(min(max(by_id) + 1, 2 * len(by_id)))]
    if not isinstance(table, list | tuple | str):
        raise TypeError("it has no order")
    names = [one.decode(errors="replace") if isinstance(one, bytes) else one + "" for one in table]
    return Names(names, separator_of(names))


def separator_of(names: list[str]) -> str:
    """Whole words have spaces between them. Characters and pieces of words hold their own."""
    are_long = sum(len(name) > 1 for name in names) > len(names) / 2
    return " " if are_long and not any(name.startswith(" ") for name in names) else ""
