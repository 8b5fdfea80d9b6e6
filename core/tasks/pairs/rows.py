"""What a file's reader gives: rows of named fields, and notes that say where."""

from typing import Any, NamedTuple


class Row(NamedTuple):
    place: int  # the line on which it begins or, where rows share a line, its number
    fields: dict[str, Any]


class Rows(NamedTuple):
    rows: list[Row]
    notes: list[str]
    unit: str = "line"  # what a row's place counts
