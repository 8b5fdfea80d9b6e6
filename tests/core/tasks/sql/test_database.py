import _thread
import hashlib
import signal
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest

import core
from core.errors import TinySQLError
from core.tasks.source import Source
from core.tasks.sql import introspect
from core.tasks.sql.database import ROW_LIMIT, Database
from core.tasks.sql.grammar import SQLGrammar
from core.tasks.sql.introspect import read_schema
from core.tasks.task import builtin_task
from tests.helpers import HOSTILE, controller_on, resume, screen_of, train

AWKWARD = """
PRAGMA journal_mode = WAL;
CREATE TABLE "order items" ("select" TEXT, "naïve [x]" TEXT, "a`b" TEXT,
    day DATE, price REAL, photo BLOB, mixed, void);
CREATE TABLE empty (a TEXT);
CREATE TABLE numbers (n INTEGER, "Count" REAL);
CREATE TABLE words (w TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE VIEW cheap AS SELECT "select", price FROM "order items" WHERE price < 5;
CREATE TABLE gone (a); CREATE VIEW broken AS SELECT a FROM gone; DROP TABLE gone;
INSERT INTO numbers VALUES (-3, 1e300), (7, 1e-9), (NULL, 9e999);
INSERT INTO words VALUES ('a;b'), (''), ('two' || char(10) || 'lines');
"""


@pytest.fixture
def database(tmp_path):
    path = tmp_path / "my shop #1?.db"
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.executescript(AWKWARD)
        rows = [
            (
                ["O'Brien", HOSTILE, None][i % 3],
                f'say "{i % 2}"',
                "é",
                f"2024-01-0{i % 4}",
                i / 2,
                b"\0\1",
                [i, "x"][i % 2],
                None,
            )
            for i in range(30)
        ]
        connection.executemany('INSERT INTO "order items" VALUES (?, ?, ?, ?, ?, ?, ?, ?)', rows)
    return Database(str(path))


def test_every_query_from_an_awkward_schema_runs_and_reads_back(database):
    from core.tasks.task import Task

    schema, notes = read_schema(database)
    assert [table.name for table in schema.tables] == ["numbers", "`order items`", "words", "cheap"]
    assert len(schema.held_out) == 1
    for expected in ("photo, void: only NULLs or BLOBs", "empty: no rows", "the view broken"):
        assert expected in "\n".join(notes)
    queries = SQLGrammar(schema).sample(2000, 0)
    results = database.run_all(map(" ".join, queries), 1, 1)
    assert [result.error for result in results.values() if result.error] == []
    tokenizer = Task.of_grammar(schema, database, Source()).tokenizer
    for query in set(queries):
        assert tokenizer.decode(tokenizer.encode(" ".join(query))) == " ".join(query)


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM numbers",
        "SELECT 1; DROP TABLE numbers",
        "WITH a AS (SELECT 1) INSERT INTO words SELECT * FROM a",
        "ATTACH 'other.db' AS other",
        "VACUUM INTO 'other.db'",
        "PRAGMA user_version = 3",
        "CREATE TEMP TABLE t (a)",
        "SELECT load_extension('x')",
        "SELECT `no such column` FROM numbers",
        "SELECT zeroblob(1000000000)",
        "SELECT '\0'",
        ";",
    ],
)
def test_only_a_select_runs_and_nothing_is_written(database, sql):
    path = Path(database.location)
    before = path.read_bytes()
    assert not database.run(sql).executed
    assert path.read_bytes() == before and list(Path().iterdir()) == [Path(path.name)]


def test_time_and_rows_are_limited(database):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"
    assert len(database.run(endless.format("i")).rows) == ROW_LIMIT
    (result,) = database.run_all([endless.format("max(i)")], 0.05, 1).values()
    assert "time limit" in result.stopped


def test_rows_still_in_a_live_write_ahead_log_are_seen(database):
    with closing(sqlite3.connect(database.location)) as writer:
        writer.executescript("INSERT INTO empty VALUES ('new')")
        assert database.run("SELECT a FROM empty").rows == (("new",),)


def test_a_large_table_is_sampled_from_end_to_end_without_a_scan(monkeypatch):
    with closing(sqlite3.connect("big.db")) as connection:
        connection.executescript(
            "CREATE TABLE t AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n"
            " LIMIT 400000) SELECT i FROM n"
        )
    work = []

    def count_instructions(connection, seconds):
        connection.set_progress_handler(lambda: work.append(1000), 1000)
        return closing(connection.cursor())

    monkeypatch.setattr(introspect, "time_limit", count_instructions)
    schema, _ = read_schema(Database(str(Path("big.db").resolve())))
    assert int(schema.tables[0].thresholds["i"][-1]) > 300_000
    assert 0 < sum(work) < 400_000


def test_a_run_opens_when_its_database_has_moved(database, refused):
    run = train("run", source=Source(db=database.location))
    assert "runs in SQLite: 3 rows" in _finished_query(run)
    Path(database.location).rename("moved.db")
    assert "not there any more" in _finished_query(run)
    report = core.evaluate(core.load(run), 10).to_json()
    assert report["executes"] is None and report["kl"] > 0
    assert "not there any more" in refused("generate", "--checkpoint", run, "--run")


def _finished_query(run):
    controller = controller_on(run, "select * from numbers limit 5;")
    controller.show(lambda subject: subject.focused(1))
    return screen_of(controller, (200, 30))


def test_a_file_of_queries_runs_against_a_database(database):
    Path("q.sql").write_text("select n from numbers\nselect w from words\n" * 10)
    lm = core.load(train("run", source=Source(("q.sql",), database.location), steps=60))
    assert core.evaluate(lm, 20).to_json()["executes"] == 1


def test_what_is_not_a_database_is_refused():
    Path("notes.db").write_text("just some words " * 100)
    with pytest.raises(TinySQLError, match="cannot be read as a SQLite database"):
        train("run", source=Source(db="notes.db"))


def test_the_built_in_database_has_200_rows_a_table():
    assert builtin_task().database.run("SELECT COUNT ( * ) FROM sales ;").rows == (("200",),)


def test_chinooks_grammar_runs(reference):
    database = Database(str(reference / "chinook.sqlite"))
    schema, _ = read_schema(database)
    results = database.run_all(map(" ".join, SQLGrammar(schema).sample(500, 0)), 1, 0)
    assert len(schema.tables) == 11 and all(result.executed for result in results.values())


def made(script, path="made.db"):
    with closing(sqlite3.connect(path)) as connection:
        connection.create_collation("mine", lambda a, b: (a > b) - (a < b))
        connection.executescript(script)
    return Database(str(Path(path).resolve()))


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT value FROM json_each('[1]')",
        "SELECT w FROM search WHERE search MATCH 'kale'",
        "SELECT id FROM boxes WHERE low < 5",
        "SELECT name FROM pragma_table_info('a')",
        'SELECT "x" FROM a WHERE "x" IN ("kale", "pea") AND x <> "leek" AND x BETWEEN "a" AND "z"',
        'SELECT strftime("%Y", "now"), replace(x, "k", "p") || " " FROM a ORDER BY "x"',
    ],
)
def test_any_select_that_sqlite_accepts_runs(sql):
    database = made(
        """CREATE TABLE a (x); INSERT INTO a VALUES ('kale');
        CREATE VIRTUAL TABLE search USING fts5(w);
        INSERT INTO search VALUES ('kale');
        CREATE VIRTUAL TABLE boxes USING rtree(id, low, high);
        INSERT INTO boxes VALUES (1, 0, 1);"""
    )
    result = database.run(sql)
    assert (result.error, len(result.rows)) == (None, 1)


@pytest.mark.parametrize(
    "rest",
    [
        '"y" FROM a',
        'x, max("y") FROM a',
        'upper("y") FROM a',
        'x FROM a WHERE "y" = 1',
        'x FROM a GROUP BY x, "y"',
    ],
)
def test_an_unknown_name_in_double_quotes_is_not_a_string(rest):
    assert made("CREATE TABLE a (x)").run(f"SELECT {rest}").error == "no such column: y"


def test_what_the_grammar_could_not_run_is_left_out_with_a_note():
    database = made(
        """CREATE TABLE t (kind TEXT, odd TEXT COLLATE mine,
            nanoseconds INT, julian REAL, café TEXT);
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 100) INSERT INTO t
        SELECT 'k' || i % 3, 'o' || i % 2,
            1700000000000000000 + i, 2460001 + i / 50.0, 'c' FROM n"""
    )
    path = Path(database.location)
    path.write_bytes(path.read_bytes().replace("café".encode(), b"caf\xe9x"))
    schema, notes = read_schema(database)
    (table,) = schema.tables
    assert (list(table.values), list(table.thresholds)) == (["kind"], ["julian"])
    for note in (
        "odd: no such collation",
        "nanoseconds: integer overflow",
        "x: a name that is not",
    ):
        assert note in "\n".join(notes)
    results = database.run_all(map(" ".join, SQLGrammar(schema).sample(300, 0)), 1, 1)
    assert all(result.executed for result in results.values())
    counting = "SELECT count(*) FROM t WHERE julian > {}"
    above = [int(database.run(counting.format(t)).rows[0][0]) for t in table.thresholds["julian"]]
    assert above == pytest.approx([90, 65, 40, 15], abs=2)


def test_another_programs_lock_pauses_only_execution():
    database = made("CREATE TABLE a (x); INSERT INTO a VALUES ('kale')")
    run = train("run", stop_at=1, source=Source(db=database.location), steps=2)
    with closing(sqlite3.connect(database.location)) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert resume(run) == "finished"
        report = core.evaluate(core.load(run), 5).to_json()
    assert report["executes"] is None and "another program has locked" in report["notes"][0]
    assert core.evaluate(core.load(run), 5).model.scores.shares["executes"].total == 5


def test_ctrl_c_in_a_query_is_not_the_time_limit(database):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n"
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        database.run_all([endless], 60, 1)


def test_a_result_keeps_its_digits_and_says_which_limit_stopped_it(database):
    result = database.run("SELECT 12345678901.25, 0.1 + 0.2, hex(zeroblob(150)), NULL")
    assert result.rows[0][:2] == ("12345678901.25", "0.3")
    assert result.values == ((12345678901.25, 0.1 + 0.2, "0" * 300, None),)
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"
    many = database.run(endless.format("i"), rows=2)
    assert many.values == ((1,), (2,)) and many.stopped and not many.timed_out
    assert database.run(endless.format("max(i)"), seconds=0.01).timed_out


@pytest.mark.parametrize("name", ["mine.db", "mine.csv"])
@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_reading_leaves_this_programs_own_lock_in_place(name, journal):
    database = made(f"PRAGMA journal_mode = {journal}; CREATE TABLE a (x)", name)
    other = f"import sqlite3; sqlite3.connect({name!r}, timeout=0).execute('BEGIN IMMEDIATE')"
    with closing(sqlite3.connect(name)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        assert database.run("SELECT x FROM a").executed and database.digest()
        tried = subprocess.run([sys.executable, "-c", other], capture_output=True, check=False)
    assert b"database is locked" in tried.stderr


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_the_digest_is_of_the_content_with_its_latest_changes(journal):
    database = made(f"PRAGMA journal_mode = {journal}; CREATE TABLE a (x)")
    before = database.digest()
    assert before == hashlib.sha256(Path("made.db").read_bytes()).hexdigest()
    assert list(Path().iterdir()) == [Path("made.db")]
    with closing(sqlite3.connect("made.db")) as writer:
        writer.executescript("INSERT INTO a VALUES (1)")
        assert database.digest() != before
