"""The tables that can be asked about: their columns, and a sample of each one's values."""

import math
import re
import sqlite3
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from core.errors import TinySQLError, did_you_mean
from core.tasks.sql.database import PATIENT_SECONDS, Database, has_code, time_limit
from core.tasks.sql.lexer import quote_name
from core.tasks.sql.sampling import (
    MAX_VALUE_LENGTH,
    NOT_UTF8,
    SECONDS_A_TABLE,
    list_tables,
    sample_columns,
    some,
)

MOST_COLUMNS = 80  # in all: more would need a longer run, or a larger model
MOST_VALUES, QUANTILES = 40, 12  # kept of a column of text; of numbers or dates
NUMBER = re.compile(r"-?\d+(\.\d+)?")
YES_AND_NO = [("1", "0"), ("t", "f"), ("y", "n"), ("yes", "no"), ("true", "false")]
DATE = re.compile(r"\d{4}-\d\d(-\d\d)?")


@dataclass(frozen=True)
class Column:
    name: str
    kind: Literal["text", "number", "date"]
    values: tuple[str, ...]  # text: the commonest first. Otherwise in order
    repeats: bool  # whether rows share its values, so that it is worth grouping by

    @cached_property
    def token(self) -> str:
        return quote_name(self.name)


@dataclass(frozen=True)
class Table:
    name: str
    columns: tuple[Column, ...]

    @cached_property
    def token(self) -> str:
        return quote_name(self.name)


@dataclass(frozen=True)
class Catalog:
    tables: tuple[Table, ...]

    def listing(self) -> list[str]:
        return [f"{t.name}: {', '.join(c.name for c in t.columns)}" for t in self.tables]

    def without_values(self) -> "Catalog":
        """A column's yes and no are kept, since they are among a model's tokens."""

        def emptied(column: Column) -> Column:
            is_flag = {value.casefold() for value in column.values} in map(set, YES_AND_NO)
            return column if is_flag else replace(column, values=())

        return Catalog(tuple(Table(t.name, tuple(map(emptied, t.columns))) for t in self.tables))


def read_catalog(database: Database, chosen: str | None = None) -> tuple[Catalog, list[str]]:
    """`chosen` names some of its tables, with commas between. The notes say what was left out."""
    notes = database.notes()
    tables: list[Table] = []
    crowded_out, room = [], MOST_COLUMNS
    with database.connect(PATIENT_SECONDS) as connection:
        listed = dict(list_tables(connection, notes))
        for name in _named(chosen, list(listed)) if chosen else listed:
            if not room:
                crowded_out.append(name)
            elif columns := _columns(connection, name, listed[name], notes):
                if tables and len(columns) > room:
                    crowded_out.append(name)
                    continue
                if rest := [column.name for column in columns[room:]]:
                    notes.append(f"{name}: left out {some(rest)}: past {MOST_COLUMNS} columns")
                tables.append(Table(name, tuple(columns[:room])))
                room -= len(tables[-1].columns)
    if crowded_out:
        notes.append(
            f"left out the tables {some(crowded_out, 20)}: it learns at most {MOST_COLUMNS} columns"
            " in all. Pick the tables with --tables NAME,NAME"
        )
    if not tables:
        why = "".join(f"; {note}" for note in notes)
        raise TinySQLError(f"{database.location} has no tables to ask about{why}")
    return Catalog(tuple(tables)), notes


def _named(chosen: str, names: list[str]) -> list[str]:
    by_case = {name.casefold(): name for name in names}
    wanted = [name.strip() for name in chosen.split(",") if name.strip()]
    for name in wanted:
        if name.casefold() not in by_case:
            raise TinySQLError(
                f"--tables names {name}, and the database has only {some(names, 20)}."
                + did_you_mean(name, names)
            )
    return list(dict.fromkeys(by_case[name.casefold()] for name in wanted))


def _columns(
    connection: sqlite3.Connection, table: str, kind: str, notes: list[str]
) -> list[Column]:
    try:
        with time_limit(connection, SECONDS_A_TABLE):
            sampled = sample_columns(connection, table, kind)
    except sqlite3.Error as error:
        if has_code(error, sqlite3.SQLITE_BUSY):
            raise
        slow = has_code(error, sqlite3.SQLITE_INTERRUPT)
        notes.append(f"left out the {kind} {table}: {'too slow to read' if slow else error}")
        return []
    return [_column(name, cells) for name, cells in sampled.items() if NOT_UTF8 not in name]


def _column(name: str, cells: list[Any]) -> Column:
    texts = [
        str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
        for cell in cells
        if isinstance(cell, str | int) or (isinstance(cell, float) and math.isfinite(cell))
    ]
    counts = Counter(text for text in texts if text.strip())
    repeats = len(counts) <= 0.7 * counts.total()
    numbers = sorted(filter(NUMBER.fullmatch, counts), key=float)
    dates = sorted(found[0] for found in map(DATE.match, counts) if found)
    if numbers and not any(isinstance(cell, str) and cell.strip() for cell in cells):
        return Column(name, "number", _spread(numbers), repeats)
    if 2 * len(dates) > len(counts):
        return Column(name, "date", _spread(dates), repeats)
    words = [text for text, _ in counts.most_common() if is_sayable(text)]
    return Column(name, "text", tuple(words[:MOST_VALUES]), repeats)


def is_sayable(value: str) -> bool:
    return len(value) <= MAX_VALUE_LENGTH and NOT_UTF8 not in value and value.isprintable()


def _spread(ordered: list[str]) -> tuple[str, ...]:
    places = (at * (len(ordered) - 1) // (QUANTILES - 1) for at in range(QUANTILES))
    return tuple(dict.fromkeys(ordered[place] for place in places))
