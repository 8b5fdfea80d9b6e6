"""A CSV or TSV file as a database of one table, named for the file."""

import csv
import io
import re
import sqlite3
import threading
from collections import Counter
from functools import lru_cache
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

from core.data.files import MAX_PAIRS_BYTES, check_files, read_text
from core.errors import TinySQLError
from core.tasks.sql.csv_cells import Cell, is_number, typed
from core.tasks.sql.lexer import quote_name

SUFFIXES = ".csv", ".tsv", ".tab"
MAX_CSV_BYTES = 20_000_000
MAX_COLUMNS = 500
FIRST_ROWS = 50  # enough to tell the delimiter, and to get past any title
_YEAR = re.compile(r"(19|20)\d\d")
_TOTAL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)
_ONE_AT_A_TIME = threading.Lock()


class _Row(NamedTuple):
    line: int
    cells: list[str]  # without the empty ones at its end
    after_a_gap: bool


def open_csv(path: Path) -> sqlite3.Connection:
    """A private copy in memory. The file is read again only once it has changed."""
    check_files([path], MAX_CSV_BYTES)
    found = path.stat()
    with _ONE_AT_A_TIME:
        original = _loaded(path, (found.st_mtime_ns, found.st_size))
        original.backup(copy := sqlite3.connect(":memory:"))
    return copy


@lru_cache(maxsize=2)
def _loaded(path: Path, version: tuple[int, int]) -> sqlite3.Connection:
    text = read_text(path, "utf-8", advice="Save it as “CSV UTF-8”.")
    try:
        columns = _columns(text)
    except TinySQLError as error:
        raise TinySQLError(f"{path} cannot be read as a table: {error}") from None
    table = quote_name(re.sub(r"(?i)^sqlite_", "", path.stem) or "data")  # SQLite's own prefix
    declared = ", ".join(f"{quote_name(name)} {_type(cells)}" for name, cells in columns.items())
    connection = sqlite3.connect(":memory:", check_same_thread=False)
    with connection:
        connection.execute(f"CREATE TABLE {table} ({declared})")
        insert = f"INSERT INTO {table} VALUES ({', '.join('?' for _ in columns)})"
        connection.executemany(insert, zip(*columns.values(), strict=True))
    return connection


def _type(cells: list[Cell]) -> str:
    kinds = set(map(type, cells))
    return "REAL" if float in kinds else "INTEGER" if int in kinds else "TEXT"


def _columns(text: str) -> dict[str, list[Cell]]:
    csv.field_size_limit(MAX_PAIRS_BYTES)
    delimiter = _delimiter(text)
    header, *rows = _table_among(_rows(text, delimiter))
    width = max(len(header.cells), _usual_width(rows))
    if width > MAX_COLUMNS:
        raise TinySQLError(f"its {width:,} columns are past the limit of {MAX_COLUMNS}")
    if wide := next((row for row in rows if len(row.cells) > width), None):
        raise TinySQLError(
            f"line {wide.line} has {len(wide.cells)} cells, and the table has {width} columns."
            f" A cell with {delimiter!r} in it needs double quotes around it."
        )
    if not rows:
        raise TinySQLError("it has no rows under the names of the columns")
    padded = (row.cells + [""] * (width - len(row.cells)) for row in (header, *rows))
    kept = [column for column in zip(*padded, strict=True) if any(column)]
    names = _names([column[0] for column in kept])
    columns = {name: column[1:] for name, column in zip(names, kept, strict=True)}
    return typed(columns, semicolons=delimiter == ";")


def _delimiter(text: str) -> str:
    """The one that cuts most of the first rows alike. Commas come last: they occur in numbers."""

    def rows_cut_alike(delimiter: str) -> int:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        widths = [len(cells) for cells in islice(filter(None, reader), FIRST_ROWS)]
        return max(Counter(width for width in widths if width > 1).values(), default=0)

    return max("\t;|,", key=rows_cut_alike)


def _rows(text: str, delimiter: str) -> list[_Row]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, strict=True, skipinitialspace=True)
    rows, line, gap = [], 1, False
    try:
        for written in reader:
            cells = [cell.strip() for cell in written]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                rows.append(_Row(line, cells, gap))
            line, gap = reader.line_num + 1, not cells
    except csv.Error:
        raise TinySQLError(
            f"the row on line {line} has a double quote that is not closed, or not doubled"
        ) from None
    if not rows:
        raise TinySQLError("all of its cells are empty")
    return rows


def _usual_width(rows: list[_Row]) -> int:
    widths = Counter(len(row.cells) for row in rows)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _table_among(rows: list[_Row]) -> list[_Row]:
    """The names, then the data: with no title, names again, last totals or a footnote."""
    usual = _usual_width(rows)
    start = next(at for at, row in enumerate(rows) if 2 * len(row.cells) > usual)
    header, *body = rows[start:]
    named = list(filter(None, header.cells))
    if number := next((c for c in named if is_number(c) and not _YEAR.fullmatch(c)), None):
        raise TinySQLError(
            f"line {header.line} should name the columns, but it holds the number {number}."
            " Put a line of names above it."
        )
    body = [row for row in body if row.cells != header.cells]
    last_gap = max((at for at, row in enumerate(body) if row.after_a_gap), default=0)
    if last_gap and usual > 2 and all(len(row.cells) == 1 for row in body[last_gap:]):
        del body[last_gap:]
    totals = [row for row in body if _TOTAL.fullmatch(next(filter(None, row.cells)))]
    return [header, *(body[:-1] if totals == body[-1:] else body)]


def _names(written: list[str]) -> list[str]:
    """SQLite needs each to have one, and takes no notice of capitals."""
    names: dict[str, str] = {}
    for place, cell in enumerate(written, 1):
        name = base = " ".join(cell.split()) or f"column_{place}"
        numbers = count(2)
        while name.lower() in names:
            name = f"{base}_{next(numbers)}"
        names[name.lower()] = name
    return list(names.values())
