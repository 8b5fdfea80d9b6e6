"""A schema from somebody's own SQLite database, with a note of all that was left out."""

import math
import sqlite3
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from core.errors import TinySQLError
from core.tasks.sql.database import PATIENT_SECONDS, Database, has_code, time_limit
from core.tasks.sql.grammar import SQLGrammar
from core.tasks.sql.lexer import quote_name, quote_value
from core.tasks.sql.sampling import (
    MAX_VALUE_LENGTH,
    NOT_UTF8,
    SECONDS_A_TABLE,
    list_tables,
    sample_columns,
    some,
)
from core.tasks.sql.schema import Schema, Table, builtin_schema, is_identifier

# These bound the vocabulary, at about a thousand tokens.
MAX_TABLES = 24
MAX_CATEGORICAL = 4
MAX_NUMERIC = 3
MAX_VALUES = 6
QUANTILES = (0.1, 0.35, 0.6, 0.85)

TRIAL_ROWS = 20_000  # enough for a sum of timestamps in microseconds to overflow
TRIAL_QUERIES = 60


def read_schema(database: Database) -> tuple[Schema, list[str]]:
    notes = database.notes()
    tables: list[Table] = []
    empty: list[Table] = []
    with database.connect(PATIENT_SECONDS) as connection:
        listed = list_tables(connection, notes)
        for index, (name, kind) in enumerate(listed):
            if len(tables) == MAX_TABLES:
                rest = some([name for name, _ in listed[index:]])
                notes.append(f"left out {rest}: past the limit of {MAX_TABLES} tables")
                break
            try:
                with time_limit(connection, SECONDS_A_TABLE):
                    columns = sample_columns(connection, name, kind)
                table = _describe(name, columns, partial(_failure, connection, name), notes)
                for query in SQLGrammar(_schema([table])).sample(TRIAL_QUERIES, seed=0):
                    connection.execute("EXPLAIN " + " ".join(query))
            except sqlite3.Error as error:
                if has_code(error, sqlite3.SQLITE_BUSY):
                    raise
                slow = has_code(error, sqlite3.SQLITE_INTERRUPT)
                notes.append(f"left out the {kind} {name}: {'too slow to read' if slow else error}")
                continue
            (tables if any(columns.values()) else empty).append(table)
    if empty:
        outcome = "left out" if tables else "only SELECT * is written for"
        notes.append(f"{outcome} {some([table.name for table in empty])}: no rows")
    if not (tables or empty):
        why = "".join(f"; {note}" for note in notes)
        raise TinySQLError(f"{database.location} has no tables to learn from{why}")
    return _schema(tables or empty[:MAX_TABLES]), notes


def _schema(tables: list[Table]) -> Schema:
    return replace(builtin_schema(), tables=tables)


def _failure(connection: sqlite3.Connection, table: str, column: str, numeric: bool) -> str | None:
    """Why the grammar cannot compare, group or sum this column, if it cannot."""
    name = quote_name(column)
    rows = f"(SELECT {name} FROM {quote_name(table)} LIMIT {TRIAL_ROWS if numeric else 1})"
    try:
        with time_limit(connection, SECONDS_A_TABLE):
            connection.execute(f"SELECT MAX({name}){f', SUM({name})' * numeric} FROM {rows}")
    except sqlite3.Error as error:
        if has_code(error, sqlite3.SQLITE_BUSY):
            raise
        return None if has_code(error, sqlite3.SQLITE_INTERRUPT) else str(error)
    return None


def _describe(
    name: str,
    columns: dict[str, list[Any]],
    failure: Callable[[str, bool], str | None],
    notes: list[str],
) -> Table:
    words: dict[str, Counter[str]] = {}
    numbers: dict[str, list[float]] = {}
    left_out: dict[str, list[str]] = defaultdict(list)
    for column, values in columns.items():
        texts = [value for value in values if isinstance(value, str)]
        figures = [v for v in values if isinstance(v, int | float) and math.isfinite(v)]
        short = [t for t in texts if len(t) <= MAX_VALUE_LENGTH and NOT_UTF8 not in t]
        numeric = bool(figures) and len(figures) >= len(texts)
        if NOT_UTF8 in column:
            left_out["a name that is not UTF-8"].append(column)
        elif (numeric or short) and (why := failure(column, numeric)):
            left_out[why].append(column)
        elif numeric:
            numbers[column] = sorted(figures)
        elif short:
            words[column] = Counter(short)
        elif texts:
            left_out["text too long, or not UTF-8"].append(column)
        elif values:
            left_out["only NULLs or BLOBs"].append(column)

    # Columns whose values repeat are the ones worth grouping by; identifiers are not worth summing.
    by_repetition = sorted(
        words, key=lambda c: (len(words[c]) == 1, len(words[c]) / words[c].total())
    )
    by_meaning = sorted(numbers, key=is_identifier)
    left_out[f"past {MAX_CATEGORICAL} text columns a table"] = by_repetition[MAX_CATEGORICAL:]
    left_out[f"past {MAX_NUMERIC} numeric columns a table"] = by_meaning[MAX_NUMERIC:]
    notes += [f"{name}: left out {some(names)}: {why}" for why, names in left_out.items() if names]

    common = {
        quote_name(column): [quote_value(text) for text, _ in words[column].most_common(MAX_VALUES)]
        for column in by_repetition[:MAX_CATEGORICAL]
    }
    thresholds = {quote_name(c): _thresholds(numbers[c]) for c in by_meaning[:MAX_NUMERIC]}
    held_out = list(common)[-1:] if len(common) >= 3 else []
    return Table(quote_name(name), common, thresholds, held_out)


def _thresholds(ordered: list[float]) -> list[str]:
    picks = [ordered[int(quantile * len(ordered))] for quantile in QUANTILES]
    return [str(pick) if isinstance(pick, int) else _rounded(pick, ordered) for pick in picks]


def _rounded(pick: float, ordered: list[float]) -> str:
    """Six digits, or as many more as it takes to cut the data where `pick` does."""
    for digits in range(6, 18):
        rounded = float(f"{pick:.{digits}g}")
        moved = abs(bisect_right(ordered, rounded) - bisect_right(ordered, pick))
        if ordered[0] <= rounded <= ordered[-1] and moved <= len(ordered) / 100:
            break
    return repr(rounded).removesuffix(".0")
