"""A database's tables, and a sample of their rows that is quick to take at any size."""

import random
import sqlite3
from typing import Any

from core.tasks.sql.lexer import quote_name

MAX_VALUE_LENGTH = 40
NOT_UTF8 = "\ufffd"  # what stands for bytes that could not be decoded
SAMPLE_ROWS = 2000
RUN_LENGTH = 10  # a large table is read in short runs of rows from random places
SECONDS_A_TABLE = 0.5
WITH_ROWID = " with its rowid"  # a view has none, so one that stands for a table has this twin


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


def sample_columns(
    connection: sqlite3.Connection, name: str, kind: str, most: int = SAMPLE_ROWS
) -> dict[str, list[Any]]:
    """Column -> values, of a table's every row if it has no more than `most`.

    Long text and BLOBs are cut short before they leave SQLite.
    """
    listed = connection.execute("SELECT name FROM pragma_table_xinfo(?)", [name])
    columns = [column for (column,) in listed]
    cells = ", ".join(
        f"CASE typeof({c}) WHEN 'blob' THEN x'' WHEN 'text'"
        f" THEN iif(instr({c}, char(0)), x'', substr({c}, 1, {MAX_VALUE_LENGTH + 1})) ELSE {c} END"
        if NOT_UTF8 not in c
        else "NULL"
        for c in map(quote_name, columns)
    )
    select, table = f"SELECT {cells or '*'} FROM", quote_name(name)
    rows = []
    if kind == "table" and has_more_rows(connection, name, most):
        rows = _spread_sample(connection, name, select)
    rows = rows or connection.execute(f"{select} {table} LIMIT {most + 1}").fetchall()
    return {column: [row[index] for row in rows] for index, column in enumerate(columns)}


def has_more_rows(connection: sqlite3.Connection, table: str, most: int) -> bool:
    query = f"SELECT 1 FROM main.{quote_name(table)} LIMIT 1 OFFSET {most}"
    return bool(connection.execute(query).fetchall())


def _spread_sample(connection: sqlite3.Connection, name: str, select: str) -> list[Any]:
    """Each probe is one seek in the table's tree, whatever the table's size."""
    table = f"main.{quote_name(name)}"
    try:
        bounds = f"SELECT (SELECT min(_rowid_) FROM {table}), (SELECT max(_rowid_) FROM {table})"
        low, high = connection.execute(bounds).fetchone()
    except sqlite3.OperationalError:  # WITHOUT ROWID: its first rows will have to do
        return []
    if connection.execute("SELECT 1 FROM temp.sqlite_master WHERE name = ?", [name]).fetchall():
        table = quote_name(name + WITH_ROWID)
    rng = random.Random(0)
    probe = f"{select} {table} WHERE _rowid_ >= ? ORDER BY _rowid_ LIMIT {RUN_LENGTH}"
    starts = [rng.randint(low, high) for _ in range(SAMPLE_ROWS // RUN_LENGTH)]
    return [row for start in starts for row in connection.execute(probe, [start])]


def some(names: list[str], most: int = 8) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
