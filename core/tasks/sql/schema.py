"""The tables, columns and values that a grammar writes queries about."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from core.tasks.sql.lexer import quote_value


@dataclass(frozen=True)
class Table:
    """Every string here is a token as it appears in a query, quotes included."""

    name: str
    values: dict[str, list[str]]  # categorical column -> its common values
    thresholds: dict[str, list[str]]  # numeric column -> numbers to compare it with
    held_out: list[str]  # categorical columns that the corpus never groups by

    @property
    def groupable(self) -> list[str]:
        return [column for column in self.values if column not in self.held_out]


@dataclass(frozen=True)
class Schema:
    tables: list[Table]
    aggregates: list[str]
    limits: list[str]

    @property
    def held_out(self) -> list[tuple[Table, str]]:
        return [(table, column) for table in self.tables for column in table.held_out]

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Schema":
        tables = [Table(**table) for table in stored["tables"]]
        return cls(tables, stored["aggregates"], stored["limits"])


@cache
def builtin_schema() -> Schema:
    """Tiny SQL GPT's three tables."""
    stored = json.loads(Path(__file__).with_name("schema.json").read_bytes())
    thresholds = [str(number) for number in stored["thresholds"]]
    tables = [
        Table(
            name,
            values={
                column: [quote_value(value) for value in values]
                for column, values in table["categorical"].items()
            },
            thresholds=dict.fromkeys(table["numeric"], thresholds),
            held_out=[column for owner, column in stored["held_out"] if owner == name],
        )
        for name, table in stored["tables"].items()
    ]
    return Schema(tables, stored["aggregates"], [str(limit) for limit in stored["limits"]])


def is_identifier(column: str) -> bool:
    return column.lower() == "id" or column.endswith(("Id", "ID", "_id"))
