"""Finding a database's values in a question, however they are spelled."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from core.errors import TinySQLError
from core.tasks.questions.english import normal, words
from core.tasks.sql.catalog import Catalog, Column, Table, is_sayable
from core.tasks.sql.database import Database, time_limit
from core.tasks.sql.sampling import MAX_VALUE_LENGTH

# Past these, a column's other values are found only if they are typed in quotes, just as they are.
MOST_IN_A_COLUMN, MOST_IN_ALL, SECONDS_A_COLUMN = 50_000, 200_000, 0.25
Place = tuple[str, str]  # a table's name and a column's
Holders = dict[Place, list[str]]  # the columns that have a value, each with its spellings


class Values:
    def __init__(self, found: Iterable[tuple[Place, str]], aliases: Sequence[str] = ()) -> None:
        self._holders: dict[tuple[str, ...], Holders] = {}
        self._longest: dict[str, int] = {}  # by first word
        self.aliases: dict[str, list[str]] = {}  # a value's other names
        alike = {words(one): line.split("|") for line in aliases for one in line.split("|")}
        for place, value in found:
            said = words(normal(value))
            if not any(word[0].isalpha() for word in said) and len(said) < 2:
                continue
            others = alike.get(said, [])
            if len(value) == 1 and not {"sex", "gender"} & set(words(place[1])):
                others = []  # M is also a size
            self.aliases[value] = [other for other in others if len(other) > 2]
            bare = said[1:] if said[0] == "the" and len(said) > 1 else said
            for key in dict.fromkeys(
                [said, bare, words(value.replace("'", "")), *map(words, others)]
            ):
                self._holders.setdefault(key, {}).setdefault(place, []).append(value)
                self._longest[key[0]] = max(len(key), self._longest.get(key[0], 0))

    def at(self, said: list[str], start: int) -> Iterator[tuple[int, Holders]]:
        """The values that begin at this word, the longest first, each with its length."""
        for length in range(min(self._longest.get(said[start], 0), len(said) - start), 0, -1):
            if holders := self._holders.get(tuple(said[start : start + length])):
                yield length, holders

    @property
    def single_words(self) -> list[str]:
        return [key[0] for key in self._holders if len(key) == 1]


def sampled(catalog: Catalog) -> Iterator[tuple[Place, str]]:
    for table, column in _text_columns(catalog):
        yield from (((table.name, column.name), value) for value in column.values)


def stored(catalog: Catalog, database: Database) -> list[tuple[Place, str]]:
    """All that the database has now. If it cannot be read, the sample will have to do."""
    found: list[tuple[Place, str]] = []
    with suppress(TinySQLError), database.connect() as connection:
        for table, column in _text_columns(catalog):
            name, room = column.token, min(MOST_IN_A_COLUMN, MOST_IN_ALL - len(found))
            query = (
                f"SELECT DISTINCT {name} FROM {table.token} WHERE typeof({name}) = 'text'"
                f" AND length({name}) <= {2 * MAX_VALUE_LENGTH} LIMIT {room}"
            )
            with suppress(sqlite3.Error), time_limit(connection, SECONDS_A_COLUMN):
                for (value,) in connection.execute(query):
                    if is_sayable(value[:MAX_VALUE_LENGTH]):
                        found.append(((table.name, column.name), value))
    return found


def _text_columns(catalog: Catalog) -> list[tuple[Table, Column]]:
    return [(t, c) for t in catalog.tables for c in t.columns if c.kind == "text"]
