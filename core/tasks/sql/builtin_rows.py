"""The rows of the built-in tables: made up from a seed, but shaped like a real shop's."""

import math
import random
from functools import cache
from typing import NamedTuple

from core.tasks.sql.lexer import unquote
from core.tasks.sql.schema import builtin_schema

ROWS = 200


class Spread(NamedTuple):
    """Most amounts lie near the usual one, and a few far above it: a log-normal distribution."""

    lowest: int
    usual: int
    highest: int
    skew: float


SPREADS = {
    "qty": Spread(1, 24, 200, 0.9),
    "price": Spread(2, 60, 500, 1.0),
    "day": Spread(1, 260, 365, 1.1),
    "age": Spread(18, 38, 80, 0.35),
    "spend": Spread(20, 450, 3000, 0.95),
    "total": Spread(5, 220, 2000, 1.1),
    "items": Spread(1, 3, 12, 0.7),
}
TIED = ("day", "items")  # in life, many rows share their first or last value


@cache
def builtin_script() -> str:
    rng = random.Random(0)
    statements = []
    for table in builtin_schema().tables:
        names = [f"`{unquote(name)}` TEXT" for name in table.values]
        names += [f"`{unquote(name)}` INTEGER" for name in table.thresholds]
        columns = [_labels(rng, values) for values in table.values.values()]
        columns += [_amounts(rng, name) for name in table.thresholds]
        rows = ", ".join(f"({', '.join(row)})" for row in zip(*columns, strict=True))
        statements.append(f"CREATE TABLE `{table.name}` ({', '.join(names)});")
        statements.append(f"INSERT INTO `{table.name}` VALUES {rows};")
    return "\n".join(statements)


def _labels(rng: random.Random, values: list[str]) -> list[str]:
    """Each at least once, and the earlier ones more often."""
    weights = [1 / (place + 3) for place in range(len(values))]
    labels = values + rng.choices(values, weights, k=ROWS - len(values))
    rng.shuffle(labels)
    return labels


def _amounts(rng: random.Random, column: str) -> list[str]:
    """Unless they are tied, one row holds each extreme: "the oldest" then has one answer."""
    lowest, usual, highest, skew = SPREADS[column]
    amounts = [lowest, highest]
    allowed = range(lowest, highest + 1) if column in TIED else range(lowest + 1, highest)
    while len(amounts) < ROWS:
        if (amount := round(rng.lognormvariate(math.log(usual), skew))) in allowed:
            amounts.append(amount)
    rng.shuffle(amounts)
    return list(map(str, amounts))
