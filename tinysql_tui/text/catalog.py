"""The tables that a model can be asked about, in as much detail as there is room for."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

from rich.cells import cell_len

from tinysql_tui.text.wording import fit

if TYPE_CHECKING:
    from core.tasks.sql.catalog import Catalog, Column, Table

LONGEST_NAME, LONGEST_VALUE, GAP = 20, 18, 2
# How many values a column shows: in the chosen table, and in the others. The first to fit is used.
DETAILS = ((8, 8), (6, 6), (4, 4), (3, 3), (2, 2), (3, 0), (2, 0), (1, 0))


class Entry(NamedTuple):
    column: str
    values: str  # with a space in front, if there are any


class Line(NamedTuple):
    table: int
    label: str  # the table's name or, on its later lines, as many spaces
    entries: list[Entry]


def catalog_lines(catalog: Catalog, width: int, height: int, chosen: int = 0) -> list[Line]:
    """There may be more than `height`, if not even the names fit."""
    tables = catalog.tables
    gutter = min(LONGEST_NAME, max(cell_len(table.name) for table in tables)) + GAP
    for in_chosen, in_others in DETAILS:
        lines = [
            Line(at, fit("" if row else table.name, gutter - GAP) + " " * GAP, entries)
            for at, table in enumerate(tables)
            for row, entries in enumerate(
                _rows(table, in_chosen if at == chosen else in_others, width - gutter)
            )
        ]
        if len(lines) <= height:
            break
    return lines


def mentioned(catalog: Catalog, text: str) -> int | None:
    """The table whose names the text most resembles. It decides only what is shown."""
    typed = _stems(text)
    scores = [
        3 * len(typed & (own := _stems(table.name))) / max(len(own), 1)
        + bool(typed & _stems(" ".join(column.name for column in table.columns)))
        for table in catalog.tables
    ]
    return scores.index(max(scores)) if any(scores) else None


def _stems(text: str) -> set[str]:
    words = re.findall(r"[^\W_]{3,}", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text))
    return {word.casefold().removesuffix("s") for word in words}


def _rows(table: Table, values: int, width: int) -> list[list[Entry]]:
    rows: list[list[Entry]] = [[]]
    used = 0
    for column in table.columns:
        entry = Entry(column.name, _values(column, values))
        size = cell_len(entry.column + entry.values)
        if rows[-1] and used + size > width:
            rows.append([])
            used = 0
        rows[-1].append(entry)
        used += size + GAP
    return rows


def _values(column: Column, most: int) -> str:
    if not (most and column.values):
        return ""
    if column.kind != "text":
        ends = dict.fromkeys((column.values[0], column.values[-1]))
        return f" ({' to '.join(map(_short, ends))})"
    return f" ({', '.join(map(_short, column.values[:most]))}{'…' * (len(column.values) > most)})"


def _short(value: str) -> str:
    return fit(value.removesuffix(" 00:00:00"), LONGEST_VALUE).rstrip()
