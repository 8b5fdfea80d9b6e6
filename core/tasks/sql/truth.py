"""The exact next-token distribution of the built-in language."""

from collections import defaultdict
from functools import lru_cache

from core.tasks.grammar import Standing, Truth
from core.tasks.sql.lexer import Query
from core.tasks.sql.shapes import LONGEST_QUERY, TableGrammar

# One way a prefix could have come about: a table, a shape, and the chance of all of it so far.
Reading = tuple[TableGrammar, Query, float]


class SQLTruth(Truth):
    """Prefixes are matched against the shapes, never enumerated."""

    def __init__(self, tables: list[TableGrammar], unrestricted: "SQLTruth | None" = None) -> None:
        """`unrestricted` is the same language with no pair held out."""
        self._tables, self._unrestricted = tables, unrestricted or self
        self._readings = lru_cache(maxsize=50_000)(self._match)

    def next(self, prefix: Query) -> dict[str, float] | None:
        readings = self._readings(prefix)
        if not readings:
            return None
        total = sum(chance for _, _, chance in readings)
        probabilities: dict[str, float] = defaultdict(float)
        for table, shape, chance in readings:
            options = table.options(shape, prefix) if len(prefix) < len(shape) else []
            for token in options:
                probabilities[token] += chance / total / len(options)
        return dict(probabilities)

    def standing(self, prefix: Query) -> Standing:
        if self._readings(prefix):
            return Standing.IN_GRAMMAR
        return Standing.HELD_OUT if self._unrestricted._readings(prefix) else Standing.NEVER

    def held_out_next(self, prefix: Query) -> set[str]:
        return set(self._unrestricted.next(prefix) or ()) - set(self.next(prefix) or ())

    def _match(self, prefix: Query) -> list[Reading]:
        tables = self._tables
        if not prefix:
            return [
                (table, shape, 1 / len(tables) / len(table.shapes))
                for table in tables
                for shape in table.shapes
            ]
        if len(prefix) > LONGEST_QUERY:
            return []
        before, token = prefix[:-1], prefix[-1]
        readings = []
        for table, shape, chance in self._readings(before):
            options = table.options(shape, before) if len(before) < len(shape) else []
            if token in options:
                readings.append((table, shape, chance * options.count(token) / len(options)))
        return readings
