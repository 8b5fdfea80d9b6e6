"""A schema from somebody's own SQLite database, with a note of all that was left out."""

import math
import random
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
from core.tasks.sql.schema import Schema, Table, builtin_schema, is_identifier

# These bound the vocabulary, at about a thousand tokens.
MAX_TABLES = 24
MAX_CATEGORICAL = 4
MAX_NUMERIC = 3
MAX_VALUES = 6
MAX_VALUE_LENGTH = 40
NOT_UTF8 = "\ufffd"  # what stands for bytes that could not be decoded
QUANTILES = (0.1, 0.35, 0.6, 0.85)

SAMPLE_ROWS = 2000
RUN_LENGTH = 10  # a large table is read in short runs of rows from random places
SECONDS_A_TABLE = 0.5
TRIAL_ROWS = 20_000  # enough for a sum of timestamps in microseconds to overflow
TRIAL_QUERIES = 60


def read_schema(database: Database) -> tuple[Schema, list[str]]:
    notes: list[str] = []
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


def list_tables(connection: sqlite3.Connection, notes: list[str]) -> list[tuple[str, str]]:
    rows = connection.execute(
        "SELECT name, type, sql LIKE 'CREATE VIRTUAL%' FROM sqlite_master"
        " WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*' ORDER BY type, name"
    ).fetchall()
    virtual = [name for name, _, is_virtual in rows if is_virtual]
    if virtual:
        notes.append(f"left out {some(virtual)}: virtual tables, and the tables behind them")
    shadows = "data idx content docsize config segments segdir stat node parent rowid"
    hidden = {f"{name}_{suffix}" for name in virtual for suffix in shadows.split()} | set(virtual)
    return [(name, kind) for name, kind, _ in rows if name not in hidden]


def sample_columns(connection: sqlite3.Connection, name: str, kind: str) -> dict[str, list[Any]]:
    """Column -> values. Long text and BLOBs are cut short before they leave SQLite."""
    table = quote_name(name)
    listed = connection.execute("SELECT name FROM pragma_table_xinfo(?)", [name])
    columns = [column for (column,) in listed]
    cells = ", ".join(
        f"CASE typeof({c}) WHEN 'blob' THEN x'' WHEN 'text'"
        f" THEN iif(instr({c}, char(0)), x'', substr({c}, 1, {MAX_VALUE_LENGTH + 1})) ELSE {c} END"
        if NOT_UTF8 not in c
        else "NULL"
        for c in map(quote_name, columns)
    )
    select = f"SELECT {cells or '*'} FROM {table}"
    rows = connection.execute(f"{select} LIMIT {SAMPLE_ROWS + 1}").fetchall()
    if len(rows) > SAMPLE_ROWS and kind == "table":
        rows = _spread_sample(connection, table, select) or rows
    return {column: [row[index] for row in rows] for index, column in enumerate(columns)}


def _spread_sample(connection: sqlite3.Connection, table: str, select: str) -> list[Any]:
    """Each probe is one seek in the table's tree, whatever the table's size."""
    try:
        bounds = f"SELECT (SELECT min(_rowid_) FROM {table}), (SELECT max(_rowid_) FROM {table})"
        low, high = connection.execute(bounds).fetchone()
    except sqlite3.OperationalError:  # WITHOUT ROWID: its first rows will have to do
        return []
    rng = random.Random(0)
    probe = f"{select} WHERE _rowid_ >= ? ORDER BY _rowid_ LIMIT {RUN_LENGTH}"
    starts = [rng.randint(low, high) for _ in range(SAMPLE_ROWS // RUN_LENGTH)]
    return [row for start in starts for row in connection.execute(probe, [start])]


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


def some(names: list[str], most: int = 8) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
