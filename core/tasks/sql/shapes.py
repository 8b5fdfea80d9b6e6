"""The language: fourteen query shapes over a schema, and how a query is drawn from them."""

import random
from collections.abc import Callable, Sequence
from typing import Any

from core.tasks.sql.lexer import Query
from core.tasks.sql.schema import Schema, Table

# A lower-case word is a slot. A slot that appears twice holds the same token both times.
SHAPES = [
    tuple(shape.split())
    for shape in (
        "SELECT cat FROM t ;",
        "SELECT * FROM t LIMIT lim ;",
        "SELECT cat FROM t WHERE cat2 = val ;",
        "SELECT num FROM t WHERE num > thr ;",
        "SELECT COUNT ( * ) FROM t WHERE cat2 = val ;",
        "SELECT cat FROM t ORDER BY num DESC LIMIT lim ;",
        "SELECT agg ( num ) FROM t ;",
        "SELECT cat , num FROM t WHERE cat2 = val ;",
        "SELECT cat FROM t WHERE cat2 = val AND num > thr ;",
        "SELECT agg ( num ) FROM t WHERE num2 > thr ;",
        "SELECT g , COUNT ( * ) FROM t GROUP BY g ;",
        "SELECT g , agg ( num ) FROM t GROUP BY g ;",
        "SELECT g , agg ( num ) FROM t WHERE cat2 = val GROUP BY g ;",
        "SELECT g , agg ( num ) FROM t WHERE cat2 = val AND num2 > thr2 GROUP BY g"
        " ORDER BY agg ( num ) DESC LIMIT lim ;",
    )
]
LONGEST_QUERY = max(map(len, SHAPES))

Pick = Callable[[Sequence[Any]], Any]


def picker(seed: int) -> Pick:
    """The picks of `Random(seed).choice`, in half the time. A corpus takes a million."""
    bits = random.Random(seed).getrandbits

    def pick(options: Sequence[Any]) -> Any:
        count = len(options)
        index = bits(width := count.bit_length())
        while index >= count > 0:
            index = bits(width)
        return options[index]

    return pick


class TableGrammar:
    """The shapes that one table can fill, and what each slot may hold."""

    def __init__(self, table: Table, schema: Schema) -> None:
        self.table = table
        categorical, numeric = list(table.values), list(table.thresholds)
        self.choices = {
            "t": [table.name],
            "cat": categorical,
            "cat2": categorical,
            "num": numeric,
            "num2": numeric,
            "agg": schema.aggregates,
            "lim": schema.limits,
            "g": table.groupable,
        }
        self.shapes = [
            shape for shape in SHAPES if all(self.choices.get(word, [word]) for word in shape)
        ]

    def options(self, shape: Query, prefix: Query) -> list[str]:
        """The equally likely tokens that follow `prefix` in `shape`."""
        word = shape[len(prefix)]
        if not word.islower():
            return [word]
        if (first := shape.index(word)) < len(prefix):
            return [prefix[first]]
        if word == "val":
            return self.table.values[prefix[-2]]
        if word in ("thr", "thr2"):
            return self.table.thresholds[prefix[-2]]
        return self.choices[word]

    def draw(self, pick: Pick) -> Query:
        """The order of these draws fixes the corpus, so every slot is drawn, used or not."""
        choices, table = self.choices, self.table
        slots = {"t": table.name}
        if table.values:
            slots["cat"], slots["cat2"] = pick(choices["cat"]), pick(choices["cat2"])
        if table.thresholds:
            slots["num"], slots["num2"] = pick(choices["num"]), pick(choices["num2"])
        slots["agg"] = pick(choices["agg"])
        if table.values:
            slots["val"] = pick(table.values[slots["cat2"]])
        slots["lim"] = pick(choices["lim"])
        if table.thresholds:
            # Every column of a table has equally many thresholds, so a rank serves any of them.
            rank = pick(range(len(table.thresholds[slots["num"]])))
            slots["thr2"] = pick(table.thresholds[slots["num2"]])
        if choices["g"]:
            slots["g"] = pick(choices["g"])
        shape = pick(self.shapes)
        if "thr" in shape:
            slots["thr"] = table.thresholds[slots[shape[shape.index("thr") - 2]]][rank]
        return tuple(map(slots.get, shape, shape))
