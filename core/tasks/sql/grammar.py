"""The language: fourteen query shapes over a schema, and how a query is drawn from them."""

import random
from dataclasses import replace
from functools import cached_property

from core.tasks.sql.lexer import KEYWORDS, START, Query
from core.tasks.sql.schema import Schema, Table, is_identifier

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

    def draw(self, rng: random.Random) -> Query:
        """The order of these draws fixes the corpus, so every slot is drawn, used or not."""
        pick, choices, table = rng.choice, self.choices, self.table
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


class Grammar:
    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.tables = [TableGrammar(table, schema) for table in schema.tables]

    def sample(self, count: int, seed: int) -> list[Query]:
        rng = random.Random(seed)
        distinct: dict[Query, Query] = {}  # repeats share one tuple
        drawn = (rng.choice(self.tables).draw(rng) for _ in range(count))
        return [distinct.setdefault(query, query) for query in drawn]

    def without_holding_out(self) -> "Grammar":
        tables = [replace(table, held_out=[]) for table in self.schema.tables]
        return Grammar(replace(self.schema, tables=tables))

    @cached_property
    def kinds(self) -> dict[str, str]:
        """Every token the grammar can write, in reading order, with the kind it belongs to."""
        tables = self.schema.tables
        words = [word for table in self.tables for shape in table.shapes for word in shape]
        numbers = {n for table in tables for column in table.thresholds.values() for n in column}
        groups = {
            "keywords": [word for word in words if word in KEYWORDS] + self.schema.aggregates,
            "symbols": [START] + [word for word in words if not word[0].isalpha()],
            "tables": [table.name for table in tables],
            "columns": [
                column for table in tables for column in (*table.values, *table.thresholds)
            ],
            "numbers": sorted(numbers.union(self.schema.limits), key=float),
            "values": [v for table in tables for column in table.values.values() for v in column],
        }
        return {token: kind for kind, tokens in groups.items() for token in tokens}

    def examples(self) -> list[str]:
        """Prompts worth a look, the most telling first."""
        table = max(self.schema.tables, key=_interest)
        prompts = ["SELECT", f"SELECT * FROM {table.name} LIMIT"]
        if table.values:
            column, last = table.groupable[0], list(table.values)[-1]
            total = f"SUM ( {next(iter(table.thresholds))} )" if table.thresholds else "COUNT ( * )"
            prompts = [
                f"SELECT {column} , {total} FROM {table.name} GROUP BY",
                "SELECT",
                f"SELECT {column} FROM",
                f"SELECT {column} FROM {table.name} WHERE {last} =",
            ]
        return prompts + [grouping(t, column) for t, column in self.schema.held_out[:1]]


def _interest(table: Table) -> tuple[bool, bool, bool]:
    """Best is one with something to group by, and something that makes sense to add up."""
    amounts = not all(map(is_identifier, table.thresholds))
    return bool(table.values), amounts, bool(table.thresholds)


def grouping(table: Table, column: str) -> str:
    """The held-out probe's prompt: only `column` can rightly follow it."""
    return f"SELECT {column} , COUNT ( * ) FROM {table.name} GROUP BY"
