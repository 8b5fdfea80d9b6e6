"""The exact next-token distribution of a grammar. It judges models; training never reads it."""

import math
from collections import defaultdict
from collections.abc import Iterable
from enum import StrEnum
from functools import cached_property, lru_cache

from core.tasks.sql.grammar import LONGEST_QUERY, Grammar, TableGrammar
from core.tasks.sql.lexer import Query

# One way a prefix could have come about: a table, a shape, and the chance of all of it so far.
Reading = tuple[TableGrammar, Query, float]


class Standing(StrEnum):
    IN_GRAMMAR = "in the grammar"
    HELD_OUT = "held out"
    NEVER = "never generated"


class Truth:
    """Prefixes are tokens without `<s>`. They are matched against shapes, never enumerated."""

    def __init__(self, grammar: Grammar) -> None:
        self.grammar = grammar
        self._readings = lru_cache(maxsize=50_000)(self._match)

    def next(self, prefix: Query) -> dict[str, float] | None:
        """Token -> probability. Empty after a whole query; None if the grammar never gets here."""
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
        """Tokens that would follow `prefix`, were it not for the held-out pairs."""
        return set(self._unrestricted.next(prefix) or ()) - set(self.next(prefix) or ())

    def floor(self, queries: Iterable[Query]) -> float:
        """The loss, in nats a token, that the grammar itself scores on these queries."""
        nats, tokens = 0.0, 0
        for query in queries:
            nats -= math.log(sum(chance for _, _, chance in self._readings(query)))
            tokens += len(query)
        return nats / tokens

    @cached_property
    def _unrestricted(self) -> "Truth":
        return Truth(self.grammar.without_holding_out())

    def _match(self, prefix: Query) -> list[Reading]:
        tables = self.grammar.tables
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
