"""Running a model's queries: read-only, SELECT only, and bounded in time and rows."""

import os
import re
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePath
from urllib.parse import quote

from core.errors import TinySQLError
from core.tasks.sql.builtin_rows import builtin_script
from core.tasks.sql.csv_table import SUFFIXES, open_csv
from core.tasks.sql.double_quotes import strict

BUILTIN = "builtin"
TIME_LIMIT = 1.0
ROW_LIMIT = 200
CELL_LIMIT = 200  # characters of a value that are kept for display
VALUE_LIMIT = 64_000_000  # bytes that SQLite may hold in one value
# How long another program's write is waited for: by a query, and before training can begin.
LOCK_SECONDS, PATIENT_SECONDS = 0.2, 5.0
_A_SELECT = re.compile(r"\s*(EXPLAIN (QUERY PLAN )?)?(SELECT|WITH|VALUES)\b", re.IGNORECASE)
_NOT_A_SELECT = "only a SELECT may run"


@dataclass(frozen=True)
class Result:
    columns: tuple[str, ...] = ()
    rows: tuple[tuple[str, ...], ...] = ()
    error: str | None = None
    stopped: str | None = None  # the limit that cut it short; SQLite had accepted the query

    @property
    def executed(self) -> bool:
        return self.error is None


@dataclass(frozen=True)
class Database:
    location: str  # the absolute path of a SQLite or CSV file, or BUILTIN

    @property
    def unavailable(self) -> str | None:
        if self.location == BUILTIN or Path(self.location).is_file():
            return None
        return f"the database {self.location} is not there any more, so queries cannot run"

    def check(self) -> None:
        with self.connect(PATIENT_SECONDS):
            pass

    def run(self, sql: str) -> Result:
        return self.run_all([sql], TIME_LIMIT, ROW_LIMIT)[sql]

    def run_all(self, queries: Iterable[str], seconds: float, rows: int) -> dict[str, Result]:
        """Raises if the database cannot be asked just now, which is no fault of the queries."""
        with self.connect() as connection:
            return {sql: _run(connection, sql, seconds, rows) for sql in dict.fromkeys(queries)}

    @contextmanager
    def connect(self, patience: float = LOCK_SECONDS) -> Iterator[sqlite3.Connection]:
        """One through which nothing can be written, in this file or another."""
        if self.unavailable:
            raise TinySQLError(self.unavailable)
        try:
            with closing(self._open(patience)) as connection:
                connection.text_factory = lambda raw: raw.decode(errors="replace")
                connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, VALUE_LIMIT)
                connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
                # Some builds have this function, which takes the address of code to run.
                connection.create_function("fts3_tokenizer", 2, lambda *_: None)
                connection.execute("PRAGMA query_only = ON")
                connection.execute("SELECT count(*) FROM sqlite_master").close()
                yield connection
        except (sqlite3.Error, OSError) as error:
            if has_code(error, sqlite3.SQLITE_BUSY):
                raise TinySQLError(f"another program has locked {self.location}") from None
            hint = ""
            if self.location.lower().endswith(".sql"):
                hint = ". A file of queries goes to --data."
            elif has_code(error, sqlite3.SQLITE_NOTADB):
                hint = ". A table in text must be named .csv or .tsv."
            raise TinySQLError(
                f"{self.location} cannot be read as a SQLite database: {error}{hint}"
            ) from None

    def _open(self, patience: float) -> sqlite3.Connection:
        if self.location == BUILTIN:
            connection = sqlite3.connect(":memory:")
            connection.executescript(builtin_script())
            return connection
        path = Path(self.location).absolute()
        with path.open("rb") as file:
            start = file.read(20)
        if path.suffix.lower() in SUFFIXES and not start.startswith(b"SQLite format 3\0"):
            return open_csv(path)
        in_wal_mode = start[18:] == b"\2\2"
        # Even a reader makes -wal and -shm files. With no log there, nobody has the database open
        # and all of it is in the one file, so it can be read as immutable, in any folder.
        at_rest = in_wal_mode and not Path(f"{path}-wal").exists()
        address = f"{file_uri(path)}?mode=ro&immutable={int(at_rest)}"
        return sqlite3.connect(address, uri=True, timeout=patience)


def file_uri(path: PurePath) -> str:
    """`as_uri` makes a network path's server the URI's host, and SQLite takes no host."""
    name = path.as_posix()
    return "file://" + quote(os.fsencode(name if name.startswith("/") else f"/{name}"), safe="/:")


def has_code(error: BaseException, code: int) -> bool:
    """The low byte of SQLite's code is its kind. An error raised by Python itself has none."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == code


@contextmanager
def time_limit(connection: sqlite3.Connection, seconds: float) -> Iterator[None]:
    deadline = time.monotonic() + seconds
    connection.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
    try:
        yield
    except sqlite3.Error as error:
        # ctrl+c is raised inside the handler above, and SQLite reports only that it was stopped.
        if has_code(error, sqlite3.SQLITE_INTERRUPT) and time.monotonic() <= deadline:
            raise KeyboardInterrupt from None
        raise
    finally:
        connection.set_progress_handler(None, 0)


def _run(connection: sqlite3.Connection, sql: str, seconds: float, limit: int) -> Result:
    if not _A_SELECT.match(sql):
        return Result(error=_NOT_A_SELECT)
    try:
        with time_limit(connection, seconds), closing(connection.execute(strict(sql))) as cursor:
            columns = tuple(column[0] for column in cursor.description or ())
            rows = tuple(tuple(map(_cell, row)) for row in islice(cursor, limit))
            more = cursor.fetchone() is not None
    except UnicodeDecodeError:  # SQLite ran it, but Python cannot name its columns
        return Result(stopped="not shown, since a column's name is not UTF-8")
    except (sqlite3.Error, ValueError, MemoryError, TinySQLError) as error:
        if has_code(error, sqlite3.SQLITE_BUSY):
            raise
        if has_code(error, sqlite3.SQLITE_INTERRUPT):
            return Result(stopped=f"stopped at the time limit of {seconds:g} s")
        return Result(
            error=_NOT_A_SELECT if has_code(error, sqlite3.SQLITE_READONLY) else str(error)
        )
    return Result(columns, rows, stopped=f"stopped at the limit of {limit} rows" if more else None)


def _cell(value: object) -> str:
    if isinstance(value, bytes):
        return f"<{len(value):,} bytes>"
    if isinstance(value, float):
        return f"{value:.10g}"
    return "NULL" if value is None else str(value)[:CELL_LIMIT]
