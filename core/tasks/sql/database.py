"""Running a model's queries: read-only, SELECT only, and bounded in time and rows."""

import hashlib
import math
import os
import re
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from pathlib import Path, PurePath
from urllib.parse import quote

from core.data.files import check_files, read_text
from core.errors import TinySQLError
from core.tasks.sql.builtin_rows import builtin_script
from core.tasks.sql.double_quotes import strict
from core.tasks.sql.sampling import SECONDS_A_TABLE, list_tables
from core.tasks.sql.typed_tables import Reading, add_collations
from core.tasks.tables.table import read_table

BUILTIN = "builtin"
CSV_SUFFIXES = ".csv", ".tsv", ".tab"
MAX_CSV_BYTES = 20_000_000
LARGEST_HASHED = 300_000_000  # bytes
TIME_LIMIT = 1.0
BYTES_IN_TIME = 1_000_000  # a limit is for a database of this size, and grows with a larger one
ROW_LIMIT = 200
CELL_LIMIT = 200  # characters of a value that are kept for display
VALUE_LIMIT = 64_000_000  # bytes that SQLite may hold in one value
# How long another program's write is waited for: by a query, and before training can begin.
LOCK_SECONDS, PATIENT_SECONDS = 0.2, 5.0
_A_SELECT = re.compile(r"\s*(EXPLAIN (QUERY PLAN )?)?(SELECT|WITH|VALUES)\b", re.IGNORECASE)
_NOT_A_SELECT = "only a SELECT may run"
_ONE_AT_A_TIME = threading.Lock()
Value = str | int | float | bytes | None


@dataclass(frozen=True)
class Result:
    columns: tuple[str, ...] = ()
    rows: tuple[tuple[str, ...], ...] = ()
    error: str | None = None
    stopped: str | None = None  # the limit that cut it short; SQLite had accepted the query
    timed_out: bool = False  # then it has no rows, whatever the query would find
    # The cells as SQLite gave them. `rows` has them as they are shown.
    values: tuple[tuple[Value, ...], ...] = field(default=(), compare=False, repr=False)

    @property
    def executed(self) -> bool:
        return self.error is None


@dataclass(frozen=True)
class Database:
    location: str  # the absolute path of a SQLite or CSV file, or BUILTIN
    encoding: str = "utf-8"  # of a CSV file

    @property
    def unavailable(self) -> str | None:
        if self.location == BUILTIN or Path(self.location).is_file():
            return None
        return (
            f"the database {Path(self.location).name} is not there any more, so queries cannot run"
        )

    def check(self) -> None:
        with self.connect(PATIENT_SECONDS):
            pass

    def notes(self) -> list[str]:
        """What was left out of its tables, or read as something else than was written."""
        with self._connect(PATIENT_SECONDS) as (_, reading):
            return list(reading.notes)

    def unusable(self) -> dict[tuple[str, str], str]:
        """(table, column) -> why it was left out."""
        with self._connect(PATIENT_SECONDS) as (_, reading):
            return {place: c.unusable for place, c in reading.columns.items() if c.unusable}

    def units(self) -> dict[tuple[str, str], str]:
        """(table, column) -> the unit in which its numbers were written."""
        with self._connect(PATIENT_SECONDS) as (_, reading):
            return {place: c.unit for place, c in reading.columns.items() if c.unit}

    def digest(self) -> str:
        """Of its content. A very large database is known by its size and date, which is quick."""
        if self.location == BUILTIN:
            return BUILTIN
        path = Path(self.location).absolute()
        with self._explained():
            if _is_csv(path):
                return hashlib.sha256(path.read_bytes()).hexdigest()
            if path.stat().st_size > LARGEST_HASHED:
                return " ".join(f"{size}@{changed}" for size, changed in _version(path))
            # Through SQLite: closing the file ourselves would drop this program's locks on it.
            with closing(_open_sqlite(path, PATIENT_SECONDS)) as connection:
                connection.execute("BEGIN")  # `serialize` would hide why it cannot read
                (pages,) = connection.execute("PRAGMA page_count").fetchone()
                return hashlib.sha256(connection.serialize() if pages else b"").hexdigest()

    def run(self, sql: str, seconds: float | None = None, rows: int = ROW_LIMIT) -> Result:
        return self.run_all([sql], seconds or self.scaled(TIME_LIMIT), rows)[sql]

    def scaled(self, seconds: float) -> float:
        """A time limit that lets an ordinary query finish, however large the database is."""
        size = 0 if self.location == BUILTIN else sum(n for n, _ in _version(Path(self.location)))
        return seconds * max(1, size // BYTES_IN_TIME)

    def run_all(self, queries: Iterable[str], seconds: float, rows: int) -> dict[str, Result]:
        """Raises if the database cannot be asked just now, which is no fault of the queries."""
        with self._connect(LOCK_SECONDS) as (connection, reading):
            return {
                sql: _run(connection, reading, sql, seconds, rows) for sql in dict.fromkeys(queries)
            }

    @contextmanager
    def connect(self, patience: float = LOCK_SECONDS) -> Iterator[sqlite3.Connection]:
        """One through which nothing can be written, in this file or another."""
        with self._connect(patience) as (connection, _):
            yield connection

    @contextmanager
    def _connect(self, patience: float) -> Iterator[tuple[sqlite3.Connection, Reading]]:
        with self._explained():
            connection, reading = self._open(patience)
            with closing(connection):
                reading.add_views(connection)
                connection.execute("PRAGMA query_only = ON")
                connection.execute("SELECT count(*) FROM sqlite_master").close()
                yield connection, reading

    def _open(self, patience: float) -> tuple[sqlite3.Connection, Reading]:
        """A file is read again only once it has changed. A CSV's copy in memory is private."""
        if self.location == BUILTIN:
            connection = _guarded(sqlite3.connect(":memory:"))
            connection.executescript(builtin_script())
            return connection, Reading()
        path = Path(self.location).absolute()
        if not _is_csv(path):
            reading = _surveyed(path, _version(path), _Patience(patience))
            return _open_sqlite(path, patience), reading
        check_files([path], MAX_CSV_BYTES)
        with _ONE_AT_A_TIME:
            original, reading = _loaded(path, _version(path), self.encoding)
            original.backup(copy := sqlite3.connect(":memory:"))
        return _guarded(copy), reading

    @contextmanager
    def _explained(self) -> Iterator[None]:
        if self.unavailable:
            raise TinySQLError(self.unavailable)
        try:
            yield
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


@dataclass(frozen=True)
class _Patience:
    """Seconds that are no part of a cache's key."""

    seconds: float = field(compare=False)


def _version(path: Path) -> tuple[tuple[int, int], ...]:
    """The size and date of the file, and of the log that holds SQLite's latest changes."""
    found = [file.stat() for file in (path, Path(f"{path}-wal")) if file.exists()]
    return tuple((one.st_size, one.st_mtime_ns) for one in found if one.st_size)


@lru_cache(maxsize=2)
def _loaded(path: Path, version: object, encoding: str) -> tuple[sqlite3.Connection, Reading]:
    text = read_text(path, encoding)
    name = re.sub(r"(?i)^sqlite_", "", path.stem) or "data"  # SQLite's own prefix
    connection, reading = sqlite3.connect(":memory:", check_same_thread=False), Reading()
    try:
        reading.store(_guarded(connection), name, read_table(text))
    except TinySQLError as error:
        raise TinySQLError(f"{path} cannot be read as a table: {error}") from None
    return connection, reading


@lru_cache(maxsize=8)
def _surveyed(path: Path, version: object, patience: _Patience) -> Reading:
    reading = Reading()
    with closing(_open_sqlite(path, patience.seconds)) as connection:
        for name, kind in list_tables(connection, []):
            try:
                with time_limit(connection, SECONDS_A_TABLE if kind == "view" else math.inf):
                    reading.survey(connection, name, kind)
            except sqlite3.Error as error:  # whatever else reads that table will meet it too
                if has_code(error, sqlite3.SQLITE_BUSY):
                    raise
    return reading


def _is_csv(path: Path) -> bool:
    """Only SQLite may open a database: closing one elsewhere drops this process's locks on it."""
    if path.suffix.lower() not in CSV_SUFFIXES:
        return False
    try:
        with closing(sqlite3.connect(f"{file_uri(path)}?mode=ro&immutable=1", uri=True)) as probe:
            return not probe.execute("PRAGMA page_count").fetchone()[0]
    except sqlite3.Error:
        return True


def _open_sqlite(path: Path, patience: float) -> sqlite3.Connection:
    # In WAL mode even a reader makes -wal and -shm files. With no log there, nobody has the
    # database open and all of it is in the one file, so it can be read as immutable, in any folder.
    at_rest = not Path(f"{path}-wal").exists() and _is_in_wal_mode(path)
    address = f"{file_uri(path)}?mode=ro&immutable={int(at_rest)}"
    return _guarded(sqlite3.connect(address, uri=True, timeout=patience))


def _is_in_wal_mode(path: Path) -> bool:
    """Without locks SQLite cannot open such a database, and says so before it makes any file."""
    with closing(sqlite3.connect(f"{file_uri(path)}?mode=ro&nolock=1", uri=True)) as probe:
        try:
            probe.execute("PRAGMA schema_version")
        except sqlite3.Error as error:
            return has_code(error, sqlite3.SQLITE_CANTOPEN)
    return False


def _guarded(connection: sqlite3.Connection) -> sqlite3.Connection:
    connection.text_factory = lambda raw: raw.decode(errors="replace")
    connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, VALUE_LIMIT)
    connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
    # Some builds have this function, which takes the address of code to run.
    connection.create_function("fts3_tokenizer", 2, lambda *_: None)
    add_collations(connection)
    return connection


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


def _run(
    connection: sqlite3.Connection, reading: Reading, sql: str, seconds: float, limit: int
) -> Result:
    if not _A_SELECT.match(sql):
        return Result(error=_NOT_A_SELECT)
    try:
        with time_limit(connection, seconds), closing(connection.execute(strict(sql))) as cursor:
            columns = tuple(column[0] for column in cursor.description or ())
            values = tuple(islice(cursor, limit))
            more = cursor.fetchone() is not None
    except UnicodeDecodeError:  # SQLite ran it, but Python cannot name its columns
        return Result(stopped="not shown, since a column's name is not UTF-8")
    except (sqlite3.Error, ValueError, MemoryError, TinySQLError) as error:
        if has_code(error, sqlite3.SQLITE_BUSY):
            raise
        if has_code(error, sqlite3.SQLITE_INTERRUPT):
            return Result(stopped=f"stopped at the time limit of {seconds:g} s", timed_out=True)
        if has_code(error, sqlite3.SQLITE_READONLY):
            return Result(error=_NOT_A_SELECT)
        return Result(error=reading.explain(str(error)))
    rows = tuple(tuple(map(_cell, row)) for row in values)
    stopped = f"stopped at the limit of {limit} rows" if more else None
    return Result(columns, rows, stopped=stopped, values=values)


def _cell(value: object) -> str:
    if isinstance(value, bytes):
        return f"<{len(value):,} bytes>"
    if isinstance(value, float):
        # Fifteen digits are all that a float is sure of, so 0.1 + 0.2 is shown as 0.3.
        return f"{value:.0f}" if 1e15 <= abs(value) < 1e17 else f"{value:.15g}"
    return "NULL" if value is None else str(value)[:CELL_LIMIT]
