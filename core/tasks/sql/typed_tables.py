"""Tables as queries see them: numbers as numbers, blanks as NULL, and text without regard to case.

A CSV file's table is stored in memory. A SQLite file is never written to or copied: where a table
must be read otherwise than it is stored, a temporary view of the same name stands for it.
"""

import re
import sqlite3
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from core.errors import TinySQLError
from core.tasks.sql.lexer import quote_name
from core.tasks.sql.sampling import (
    NOT_UTF8,
    SAMPLE_ROWS,
    WITH_ROWID,
    has_more_rows,
    sample_columns,
)
from core.tasks.tables.columns import Column, Value, read_columns
from core.tasks.tables.table import Table
from core.tasks.tables.totals import total_rows, totals_note, without_rows

WHOLE_ROWS = 20_000  # a larger table of a SQLite file is judged by a sample
Place = tuple[str, str]  # a table's name and a column's


@dataclass
class Reading:
    """How one database's tables are read."""

    notes: list[str] = field(default_factory=list)
    columns: dict[Place, Column] = field(default_factory=dict)
    _views: list[str] = field(default_factory=list)
    _misfit: str = ""  # why a cell last failed: SQLite drops the message

    def store(self, connection: sqlite3.Connection, name: str, table: Table) -> None:
        self.notes += table.notes
        self._record(name, table.columns, "")
        declared, stored = [], []
        for title, column in table.columns.items():
            if not column.unusable:
                values = {cell: column.value(cell) for cell in set(table.cells[title])}
                kinds = set(map(type, values.values()))
                text = f"TEXT COLLATE {_collation(column, values)}"
                kind = "REAL" if float in kinds else "INTEGER" if int in kinds else text
                declared.append(f"{quote_name(title)} {kind}")
                stored.append(map(values.get, table.cells[title]))
        if not stored:
            raise TinySQLError("; ".join(self.notes))
        with connection:
            connection.execute(f"CREATE TABLE {quote_name(name)} ({', '.join(declared)})")
            insert = f"INSERT INTO {quote_name(name)} VALUES ({', '.join('?' for _ in stored)})"
            connection.executemany(insert, zip(*stored, strict=True))

    def survey(self, connection: sqlite3.Connection, name: str, kind: str) -> None:
        """Plans a view for one table of a SQLite file, if it needs one."""
        most = WHOLE_ROWS if kind == "table" else SAMPLE_ROWS
        sampled = sample_columns(connection, name, kind, most)
        if NOT_UTF8 in name + "".join(sampled):
            return
        is_whole = not has_more_rows(connection, name, most)
        table, indexed = f"main.{quote_name(name)}", _indexed(connection, name)
        for title in indexed.keys() & sampled.keys() if not is_whole else ():
            # Text sorts after numbers, so an index shows at once whether there is any.
            sampled[title] += connection.execute(
                f"SELECT max({quote_name(title)}) FROM {table}"
            ).fetchone()
        cells = {
            title: tuple("" if v is None else str(v).strip() for v in values)
            for title, values in sampled.items()
            if str in map(type, values)
        }
        columns, where = read_columns(cells), ""
        is_imported = kind == "table" and not indexed and len(cells) == len(sampled)
        if is_imported and is_whole and (totals := total_rows(cells, columns)):
            ids = [row for (row,) in connection.execute(f"SELECT _rowid_ FROM {table}")]
            labels = {ids[at]: label for at, label in totals.items()}
            self.notes.append(f"{name}: {totals_note(labels, 'row')}")
            where = f" WHERE _rowid_ NOT IN ({', '.join(map(str, labels))})"
            columns = read_columns(without_rows(cells, totals))
        shown = {}
        for title, values in sampled.items():
            column = columns.get(title, Column("number"))
            self._record(name, {title: column}, f"{name}: ")
            is_known = is_whole or indexed.get(title) or (title in indexed and title not in cells)
            if is_known and _is_as_stored(column, values, indexed.get(title, False)):
                shown[title] = quote_name(title)
            elif not column.unusable:
                shown[title] = _expression(len(self.columns) - 1, quote_name(title), column, values)
        if where or list(shown.values()) != list(map(quote_name, sampled)):
            listed = ", ".join(f"{sql} AS {quote_name(title)}" for title, sql in shown.items())
            source = f"{listed or 'NULL'} FROM {table}{where}"
            self._views += [
                f"{quote_name(name)} AS SELECT {source}",
                f"{quote_name(name + WITH_ROWID)} AS SELECT _rowid_ AS _rowid_, {source}",
            ]

    def add_views(self, connection: sqlite3.Connection) -> None:
        columns = list(self.columns.items())

        def value(index: int, cell: Any) -> Value | None:
            (_, title), column = columns[index]
            try:
                return column.value(cell.strip()) if isinstance(cell, str) else cell
            except ValueError as error:
                self._misfit = f"in {title}, {error}. Correct it, or empty it"
                raise

        connection.create_function("read_cell", 2, value, deterministic=True)
        for view in self._views:
            connection.execute(f"CREATE TEMP VIEW {view}")

    def explain(self, error: str) -> str:
        """SQLite's message, or its cause if that lies in how a column was read."""
        if error == "user-defined function raised exception":
            return self._misfit or error
        missing = error.removeprefix("no such column: ").casefold()
        for (_, title), column in self.columns.items():
            if column.unusable and f".{missing}".endswith(f".{title.casefold()}"):
                return column.notes(title)[0]
        return error

    def _record(self, table: str, columns: dict[str, Column], prefix: str) -> None:
        for title, column in columns.items():
            self.columns[table, title] = column
            self.notes += [prefix + note for note in column.notes(title)]


def _indexed(connection: sqlite3.Connection, table: str) -> dict[str, bool]:
    """Each column that leads an index, and whether it is a key, whose capitals then count."""
    query = """
        SELECT c.name, i.`unique` AND (SELECT count(*) FROM pragma_index_info(i.name)) = 1
        FROM pragma_index_list(?1) i, pragma_index_info(i.name) c
        WHERE c.seqno = 0 AND NOT i.partial
        UNION SELECT name, 1 FROM pragma_table_info(?1) WHERE pk GROUP BY 2 HAVING count(*) = 1
        ORDER BY 2
    """
    return {name: bool(is_key) for name, is_key in connection.execute(query, [table])}


def _is_as_stored(column: Column, values: list[Any], is_key: bool) -> bool:
    texts = {value for value in values if isinstance(value, str)}
    if column.unusable or column.kind == "version":
        return False
    if column.kind != "text":
        return all(column.value(text.strip()) == text for text in texts)
    return is_key or len({text.casefold() for text in texts if text.strip()}) == len(texts)


def _expression(index: int, name: str, column: Column, values: list[Any]) -> str:
    """SQLite reads the cells that are plain, many times quicker than Python would."""
    if column.kind == "date":
        is_iso = f"{name} GLOB '[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]'"
        return f"iif({is_iso}, {name}, read_cell({index}, {name}))"
    texts = {value for value in values if isinstance(value, str)}
    if not texts:
        read = f"iif(typeof({name}) = 'text', read_cell({index}, {name}), {name})"
        is_numeric = {int, float} & set(map(type, values))
        return f"CAST({read} AS NUMERIC)" if is_numeric and bytes not in map(type, values) else name
    if column.kind == "number":
        is_plain = f"CAST({name} AS NUMERIC) = {name}" if column.way == "." else "0"
        return f"CAST(iif({is_plain}, {name}, read_cell({index}, {name})) AS NUMERIC)"
    filled = f"iif(trim({name}) = '', NULL, {name})"
    if {type(value) for value in values} <= {str, type(None)}:
        filled = f"CAST({filled} AS TEXT)"  # so that zip = 10115 finds '10115', as in the table
    return f"{filled} COLLATE {_collation(column, texts)}"


def _collation(column: Column, texts: Collection[str]) -> str:
    """SQLite's own NOCASE is far quicker than one in Python, and knows only A to Z."""
    if column.kind == "version":
        return "version"
    if all(map(str.isascii, texts)):
        return "NOCASE"
    splits = len({text.casefold() for text in texts}) < len({t.encode().lower() for t in texts})
    return "any_case" if splits else "NOCASE"


def add_collations(connection: sqlite3.Connection) -> None:
    def parts(version: str) -> tuple[list[int], str]:
        return [int(part) for part in re.findall(r"\d{1,18}", version)], version

    def order(first: Any, second: Any) -> int:
        return int(first > second) - int(first < second)

    connection.create_collation("any_case", lambda a, b: order(a.casefold(), b.casefold()))
    connection.create_collation("version", lambda a, b: order(parts(a), parts(b)))
