"""The ways that people say a table's or a column's name."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from core.tasks.questions.english import words

Words = tuple[str, ...]
# How far a way of saying a name is from the name. A phrase goes to the column that it is nearest.
EXACT, REWORDED, SHORTENED, SYNONYM = range(4)
_PART = re.compile(r"[A-Z]+(?![^\W\dA-Z_])|[^\W\d_][^\W\dA-Z_]*|\d+")


class Namer:
    def __init__(self, lexicon: dict[str, Any], tables: list[str], columns: list[str]) -> None:
        self._short: dict[str, str] = lexicon["abbreviations"]
        self.lists = {name: set(text.split()) for name, text in lexicon["names"].items()}
        synonyms = lexicon["synonyms"]
        self._synonyms: dict[str, list[list[Words]]] = {
            "tables": [[(word,) for word in words(line)] for line in synonyms["tables"]],
            "columns": [[(word,) for word in words(line)] for line in synonyms["columns"]],
        }
        self._synonyms["columns"] += [list(map(words, line)) for line in synonyms["phrases"]]
        self._of_tables = {word for name in tables for word in parts(name)}
        self._whole = {word for name in (*tables, *columns) for word in parts(name)}
        self._whole |= {"first", "last", "birth", "id", "code", "number", "type", "name", "date"}
        self._whole |= {word for one in lexicon["meanings"] for word in one["words"].split()}

    def spelled_out(self, name: str) -> Words:
        """StuID is student id, fname is first name, and NumSeats is number seat."""
        if (short := "".join(parts(name))) in self._short:
            return words(self._short[short])
        return tuple(word for part in parts(name) for word in self._expanded(part))

    def _expanded(self, part: str) -> Words:
        if part in self._short and part not in self._of_tables:
            return words(self._short[part])
        for cut in range(3, len(part) - 1):
            head, tail = part[:cut], part[cut:]
            if {head, tail} <= self._whole | self._short.keys() and (len(tail) > 2 or tail == "id"):
                return (*self._expanded(head), *self._expanded(tail))
        if len(part) >= 3 and part not in self._of_tables:
            longer = [word for word in self._of_tables if word.startswith(part)]
            if len(longer) == 1 and len(part) <= 4 < len(longer[0]) - 1:
                return (longer[0],)
        return (part,)

    def of_table(self, name: str) -> Iterator[tuple[Words, int]]:
        numbers = list(filter(str.isdecimal, parts(name)))  # the model would read a placeholder
        full = _without(self.spelled_out(name), numbers)
        yield from ((said, EXACT) for said in (full, _without(parts(name), numbers)))
        if len(full) > 1:
            yield full[-1:], SHORTENED
        yield from ((said, SYNONYM) for said in self._with_synonyms(full, "tables"))

    def of_column(self, name: str, table: Words) -> Iterator[tuple[Words, int]]:
        full = self.spelled_out(name)
        yield from ((said, EXACT) for said in (full, parts(name)))
        core = _without(full, self.lists["fillers"])
        bare = _without(core, self.lists["units"])
        own = _without(bare, table)
        for said in dict.fromkeys([core, bare, own]):
            yield said, REWORDED
            if (
                len(said) > 1
            ):  # pet type is type of pet, and level of membership is membership level
                yield (*said[1:], said[0]), REWORDED
                yield (said[0], "of", *said[1:]) if said[0] == "number" else said, REWORDED
                yield (said[-1], "of", *said[:-1]), REWORDED
        for general in ("name", "title", "number", "count", "id", "code", "type", "total"):
            if general in own and len(own) > 1:  # song for song name, staff for number of staff
                yield _without(own, [general]), REWORDED if general != "id" else SHORTENED
        if len(core) > len(bare):
            yield (*bare, "in", *(word for word in core if word not in bare)), REWORDED
        if len(own) > 1:
            yield from (((word,), SHORTENED) for word in own if not word.isdecimal())
            yield from ((own[:at] + own[at + 1 :], SHORTENED) for at in range(len(own)))
        yield from ((said, SYNONYM) for said in self._with_synonyms(own, "columns"))

    def _with_synonyms(self, said: Words, kind: str) -> Iterator[Words]:
        for alike in self._synonyms[kind]:
            for one in alike:
                for at in range(len(said)):
                    if said[at : at + len(one)] == one:
                        yield from (said[:at] + other + said[at + len(one) :] for other in alike)


def parts(name: str) -> Words:
    """Split at underscores, spaces and capitals."""
    return words(" ".join(_PART.findall(name))) or (name,)


def _without(said: Words, dropped: Collection[str]) -> Words:
    return tuple(word for word in said if word not in dropped) or said
