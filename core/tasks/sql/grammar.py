"""The built-in language, over any schema."""

from dataclasses import asdict, replace
from typing import Any

from core.progress import with_pauses
from core.tasks.grammar import Grammar, HeldOutPrompt
from core.tasks.sql.checks import CHECKS, HABITS
from core.tasks.sql.lexer import KEYWORDS, START, Query
from core.tasks.sql.schema import Schema, Table, is_identifier
from core.tasks.sql.shapes import LONGEST_QUERY, TableGrammar, picker
from core.tasks.sql.truth import SQLTruth


class SQLGrammar(Grammar):
    longest, checks, habits = LONGEST_QUERY, CHECKS, HABITS

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.tables = [TableGrammar(table, schema) for table in schema.tables]
        unrestricted = [
            TableGrammar(replace(table, held_out=[]), schema) for table in schema.tables
        ]
        self.truth = SQLTruth(self.tables, SQLTruth(unrestricted))
        self.kinds = self._kinds()
        self.held_out_prompts = [
            HeldOutPrompt(
                table.name, column, grouping(table, column), grouping(table, table.groupable[0])
            )
            for table, column in schema.held_out
        ]

    def sample(self, count: int, seed: int) -> list[Query]:
        pick = picker(seed)
        distinct: dict[Query, Query] = {}  # repeats share one tuple
        drawn = (pick(self.tables).draw(pick) for _ in with_pauses(range(count), 100))
        return [distinct.setdefault(query, query) for query in drawn]

    def to_json(self) -> dict[str, Any]:
        return {"schema": asdict(self.schema)}

    def _kinds(self) -> dict[str, str]:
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
        table = most_telling(self.schema)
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
        return prompts + [probe.prompt for probe in self.held_out_prompts[:1]]


def most_telling(schema: Schema) -> Table:
    return max(schema.tables, key=_interest)


def _interest(table: Table) -> tuple[bool, bool, bool]:
    """Best is one with something to group by, and something that makes sense to add up."""
    amounts = not all(map(is_identifier, table.thresholds))
    return bool(table.values), amounts, bool(table.thresholds)


def grouping(table: Table, column: str) -> str:
    """The held-out probe's prompt: only `column` can rightly follow it."""
    return f"SELECT {column} , COUNT ( * ) FROM {table.name} GROUP BY"
