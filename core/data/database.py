"""Running a model's queries: read-only, SELECT only, and bounded in time and rows."""

import random
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path

from core.data.lexer import unquote
from core.data.schema import builtin_schema
from core.errors import TinySQLError

BUILTIN = "builtin"
TIME_LIMIT = 1.0
ROW_LIMIT = 200
CELL_LIMIT = 200  # characters of a value that are kept for display
VALUE_LIMIT = 64_000_000  # bytes that SQLite may hold in one value
_READING = {
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
}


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
    location: str  # a file's absolute path, or BUILTIN

    @property
    def unavailable(self) -> str | None:
        if self.location == BUILTIN or Path(self.location).is_file():
            return None
        return f"the database {self.location} is not there any more, so queries cannot run"

    def run(self, sql: str) -> Result:
        return self.run_all([sql], TIME_LIMIT, ROW_LIMIT)[sql]

    def run_all(self, queries: Iterable[str], seconds: float, rows: int) -> dict[str, Result]:
        with closing(self.connect()) as connection:
            connection.set_authorizer(_allow_only_reading)
            return {sql: _run(connection, sql, seconds, rows) for sql in dict.fromkeys(queries)}

    def connect(self) -> sqlite3.Connection:
        if self.unavailable:
            raise TinySQLError(self.unavailable)
        if self.location == BUILTIN:
            connection = sqlite3.connect(":memory:")
            connection.executescript(_builtin_script())
        else:
            connection = _open_read_only(Path(self.location))
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, VALUE_LIMIT)
        connection.text_factory = lambda raw: raw.decode(errors="replace")
        return connection


@contextmanager
def time_limit(connection: sqlite3.Connection, seconds: float) -> Iterator[None]:
    deadline = time.monotonic() + seconds
    connection.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
    try:
        yield
    finally:
        connection.set_progress_handler(None, 0)


def _open_read_only(path: Path) -> sqlite3.Connection:
    with path.open("rb") as file:
        in_wal_mode = file.read(20)[18:] == b"\2\2"
    # Even a reader makes -wal and -shm files. With no log there, nobody has the database open and
    # all of it is in the one file, so it can be read as immutable, from a read-only folder too.
    at_rest = in_wal_mode and not Path(f"{path}-wal").exists()
    connection = None
    try:
        address = f"{path.as_uri()}?mode=ro&immutable={int(at_rest)}"
        connection = sqlite3.connect(address, uri=True, timeout=TIME_LIMIT)
        connection.execute("SELECT count(*) FROM sqlite_master")
    except sqlite3.Error as error:
        if connection:
            connection.close()
        hint = ". A file of queries goes to --data." * (path.suffix.lower() == ".sql")
        raise TinySQLError(f"{path} cannot be read as a SQLite database: {error}{hint}") from None
    return connection


def _allow_only_reading(action: int, *_: str | None) -> int:
    return sqlite3.SQLITE_OK if action in _READING else sqlite3.SQLITE_DENY


def _run(connection: sqlite3.Connection, sql: str, seconds: float, limit: int) -> Result:
    try:
        with time_limit(connection, seconds), closing(connection.execute(sql)) as cursor:
            if cursor.description is None:
                return Result(error="no result columns: this is not a SELECT")
            columns = tuple(column[0] for column in cursor.description)
            rows = tuple(tuple(map(_cell, row)) for row in islice(cursor, limit))
            more = cursor.fetchone() is not None
    except (sqlite3.Error, ValueError, MemoryError) as error:
        code = getattr(error, "sqlite_errorcode", None)
        if code == sqlite3.SQLITE_INTERRUPT:
            return Result(stopped=f"stopped at the time limit of {seconds:g} s")
        return Result(error="only a SELECT may run" if code == sqlite3.SQLITE_AUTH else str(error))
    return Result(columns, rows, stopped=f"stopped at the limit of {limit} rows" if more else None)


def _cell(value: object) -> str:
    if isinstance(value, bytes):
        return f"<{len(value):,} bytes>"
    if isinstance(value, float):
        return f"{value:.10g}"
    return "NULL" if value is None else str(value)[:CELL_LIMIT]


@cache
def _builtin_script() -> str:
    """200 seeded rows a table, with numbers from 1 to 2,000."""
    rng = random.Random(0)
    statements = []
    for table in builtin_schema().tables:
        columns = [f"`{unquote(name)}` TEXT" for name in table.values]
        columns += [f"`{unquote(name)}` INTEGER" for name in table.thresholds]
        rows = (
            [rng.choice(values) for values in table.values.values()]
            + [str(rng.randint(1, 2000)) for _ in table.thresholds]
            for _ in range(200)
        )
        values = ", ".join(f"({', '.join(row)})" for row in rows)
        statements.append(f"CREATE TABLE `{table.name}` ({', '.join(columns)});")
        statements.append(f"INSERT INTO `{table.name}` VALUES {values};")
    return "\n".join(statements)
