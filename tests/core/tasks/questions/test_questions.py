"""Questions in free wording: what the model reads, what it is taught, and what is said of it."""

import json
import re
import sqlite3
from contextlib import closing
from itertools import islice, product

import pytest

import core
from core.checkpoints.language import task_of, whole
from core.evaluation.free_wording import Question, Tally, same_rows, tally
from core.settings import Settings
from core.tasks.loading import load_dataset
from core.tasks.questions import english
from core.tasks.questions import source as questions
from core.tasks.questions.grammar import typical_sql
from core.tasks.questions.meaning import meaning
from core.tasks.questions.query import parse, sql_tokens
from core.tasks.questions.reader import NUMBERS
from core.tasks.questions.reply import Reply, explained
from core.tasks.source import Source
from core.tasks.sql.catalog import read_catalog
from core.tasks.sql.database import Database, Result
from tests.helpers import driving, train
from tinysql_tui.cli.main import run as run_command

SCRIPT = """
CREATE TABLE Singer (Singer_ID, Name, Country, Age, Net_Worth_Millions, Joined);
INSERT INTO Singer VALUES (1, 'Ann Lee', 'France', 30, 5.5, '2010-03-04'),
    (2, 'Bo O''Day', 'France', 52, 20, '2015-07-01'), (3, 'Cy', 'Peru', 41, 1, '2015-12-30');
CREATE TABLE hall (sev, town, seats);
INSERT INTO hall VALUES (1, 'Lima', 500), (3, 'Lima', 80), (2, 'Paris', 2000);
"""


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    path = tmp_path_factory.mktemp("questions") / "music.sqlite"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(SCRIPT)
    return str(path)


@pytest.fixture(scope="module")
def task(database):
    return questions.Questions(Source(task="ask", db=database))._task(64)[0]


@pytest.fixture(scope="module")
def trained(database, tmp_path_factory):
    source = Source(task="ask", db=database, tables="hall")
    settings = Settings.suited_to(source, steps=260, threads=1, snapshots=2, sample_every=999)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(questions, "RECORDS", 4000)
        return train(tmp_path_factory.mktemp("asked") / "run", **vars(settings))


def reply_to(task, question, answer):
    read = task.tokenizer.read(question)
    return explained(
        Reply((), "", 1),
        re.findall(r"'[^']*'|\S+", answer),
        read,
        task.tokenizer.book,
        task.database,
    )


@pytest.mark.parametrize(
    ("question", "tokens", "ignored"),
    [
        ("How many Singers are there?", "how many singer", []),
        ("singers from FRANCE, over 1,200", "singer from <Country> over <number1>", []),
        ("Net_Worth_Millions of Bo O'Day", "net worth million of <Name>", []),
        ("averge age of french singers", "average age of <Country> singer", []),
        ("the severity of flibbertigibbet halls", "sev of <word> hall", ["flibbertigibbet"]),
        ("twon of bo oday", "town of <Name>", []),
        ("top five halls in 'Oslo'", "top <number1> hall in <text>", []),
    ],
)
def test_what_the_model_reads(task, question, tokens, ignored):
    read = task.tokenizer.read(question)
    assert (" ".join(read.tokens), read.ignored) == (tokens, ignored)


@pytest.mark.parametrize(
    ("said", "number"),
    [
        *[("2.5k", "2500"), ("twenty one", "21"), ("-3", "-3"), ("March 4, 2010", "2010-03-04")],
        *[
            ("thirteen", "13"),
            ("nineteen", "19"),
            ("two hundred fifty", "250"),
            ("a hundred", "100"),
        ],
        *[("two thousand three hundred and five", "2305"), ("one thousand", "1000")],
    ],
)
def test_numbers_as_people_write_them(task, said, number):
    assert task.tokenizer.read(f"seats over {said}").numbers == [number]


def test_a_word_and_its_plural_are_one_token():
    for word in ("city", "box", "address", "status", "movie", "match", "price"):
        assert english.words(english.plural(word)) == (word,)


def test_every_taught_answer_runs_and_comes_back_from_its_placeholders(task):
    taught = list(islice(task.grammar.asked(5), 1500))
    answered = [asked for asked in taught if asked.answer.startswith("SELECT")]
    assert 0.8 < len(answered) / len(taught) < 0.97
    results = task.database.run_all((asked.answer for asked in answered), 1, 10)
    assert [sql for sql, result in results.items() if result.error] == []
    back = [
        reply_to(task, a.question, " ".join(a.record[a.record.index("?") + 1 :])) for a in answered
    ]
    assert all(reply.sql in (None, a.answer) for reply, a in zip(back, answered, strict=True))
    assert sum(bool(reply.sql) for reply in back) / len(back) > 0.5  # some have stray words


def test_the_same_seed_gives_the_same_questions_after_the_tokenizer_is_stored(task):
    assert task_of(whole(task, False), None).records(200, 3) == task.records(200, 3)


def test_any_placeholder_has_a_typical_value(task):
    for column, literal in product(("Age", "Name", "Joined"), (*NUMBERS, "<value>")):
        words = ["SELECT", "*", "FROM", "Singer", "WHERE", column, "=", literal, ";"]
        assert task.database.run(typical_sql(words, task.catalog)).executed


@pytest.mark.parametrize(
    ("sql", "english"),
    [
        (
            "SELECT Name FROM Singer WHERE Country != 'Peru' ORDER BY Age DESC LIMIT 1 ;",
            "Shows Name for the rows of Singer where Country is not “Peru”, sorted by Age from"
            " highest to lowest, keeping the first.",
        ),
        (
            "SELECT town , AVG ( seats ) FROM hall GROUP BY town ;",
            "Shows each town in hall, with the average seats.",
        ),
        (
            "SELECT COUNT ( * ) FROM hall WHERE seats <= 80 OR sev > 2 ;",
            "Shows the number of rows in hall where seats is at most 80 or sev is over 2.",
        ),
    ],
)
def test_a_query_is_said_in_english(task, sql, english):
    query = parse(sql_tokens(sql), task.catalog)
    assert (query.sql, meaning(query)) == (sql, english)


def test_what_was_typed_is_put_back_and_stays_text(task):
    answer = "SELECT Age FROM Singer WHERE Name = <value> AND Joined > <number1> ;"
    reply = reply_to(task, "age of bo o'day if he joined after 2014", answer)
    assert task.database.run(reply.sql).rows == (("52",),) and not reply.doubt
    reply = reply_to(task, 'age of "x\'; DROP TABLE hall; --" after 2014', answer)
    assert not reply.sql and "is not among the values of Name" in reply.doubt


# A question; its query; and queries that a model might write instead, each with the reason given.
AUDITED = [
    ("halls in Lima", "* FROM hall WHERE town = 'Lima'", {
        "* FROM hall": "no use of “Lima”",
        "* FROM hall WHERE town != 'Lima'": "how to compare",
        "* FROM hall WHERE town = 'Paris'": "does not give",
        "* FROM hall WHERE town = 'Lima' LIMIT 1": "only some rows",
        "COUNT ( * ) FROM hall WHERE town = 'Lima'": "a COUNT, which was not asked",
        "seats FROM hall WHERE town = 'Lima'": "would use seats",
    }),
    ("halls not in Lima", "* FROM hall WHERE town != 'Lima'", {
        "* FROM hall WHERE town = 'Lima'": "how to compare",
    }),
    ("all halls but Lima", "* FROM hall WHERE town != 'Lima'", {
        "* FROM hall WHERE town = 'Lima'": "how to compare",
    }),
    ("singers with age at least 41", "* FROM Singer WHERE Age >= 41", {
        "* FROM Singer WHERE Age > 41": "how to compare",
        "* FROM Singer WHERE Age <= 41": "how to compare",
        "* FROM Singer WHERE Singer_ID >= 41": "Singer_ID",
    }),
    ("halls with seats over 90 and severity under 3", "* FROM hall WHERE seats > 90 AND sev < 3", {
        "* FROM hall WHERE sev > 90 AND seats < 3": "which column",
        "* FROM hall WHERE seats > 90 OR sev < 3": "must all hold",
        "* FROM hall WHERE seats > 90": "no use of",
    }),
    ("name of the youngest singer", "Name FROM Singer ORDER BY Age ASC LIMIT 1", {
        "Name FROM Singer ORDER BY Age DESC LIMIT 1": "which end",
        "Name FROM Singer ORDER BY Age ASC": "sort all the rows",
        "Name FROM Singer": "no use of “youngest”",
        "MIN ( Age ) FROM Singer": "no use of “name”",
    }),
    ("which singer joined most recently", "Name FROM Singer ORDER BY Joined DESC LIMIT 1", {
        "Name FROM Singer ORDER BY Joined ASC LIMIT 1": "which end",
        "Name FROM Singer ORDER BY Age DESC LIMIT 1": "would use Age",
        "MAX ( Joined ) FROM Singer": "a row was asked for",
    }),
    ("mean seats by town and sev", "town , sev , AVG ( seats ) FROM hall GROUP BY town , sev", {
        "town , AVG ( seats ) FROM hall GROUP BY town": "no use of “sev”",
        "town , sev , SUM ( seats ) FROM hall GROUP BY town , sev": "a SUM, which was not asked",
    }),
    ("how many countries are singers from", "COUNT ( DISTINCT Country ) FROM Singer", {
        "COUNT ( * ) FROM Singer": "no use of “countries”",
        "SUM ( Country ) FROM Singer": "holds no numbers",
    }),
    ("how many seats in Lima", "SUM ( seats ) FROM hall WHERE town = 'Lima'", {
        "seats FROM hall WHERE town = 'Lima'": "a number for each row",
    }),
    ("how many seats has each hall", "seats FROM hall", {}),
    ("how many seats has the hall with sev 3", "seats FROM hall WHERE sev = 3", {}),
    ("the singers' names sorted alphabetically", "Name FROM Singer ORDER BY Name ASC", {
        "* FROM Singer ORDER BY Name ASC": "only Name was asked for",
    }),
    ("list the ages from high to low", "Age FROM Singer ORDER BY Age DESC", {
        "* FROM Singer ORDER BY Age DESC": "only Age was asked for",
    }),
    ("singers by age, ascending", "* FROM Singer ORDER BY Age ASC", {}),
    ("singers in order of age", "* FROM Singer ORDER BY Age ASC", {}),
    ("sort singers, highest age first", "* FROM Singer ORDER BY Age DESC", {}),
    ("all singers, age descending", "* FROM Singer ORDER BY Age DESC", {}),
    ("seats ordered", None, {"seats FROM hall ORDER BY seats ASC": "sort all the rows"}),
    ("seats in order of sev", "seats FROM hall ORDER BY sev ASC", {
        "seats , sev FROM hall": "would not sort",
    }),
    ("halls by seats in 2007", None, {"* FROM hall WHERE seats = 2007": "not among the values"}),
    ("halls by seats in 2000", None, {"* FROM hall WHERE seats = 2000": "which column"}),
    ("halls per town", None, {"town FROM hall": "no use of “per”"}),
    ("how old is the oldest hall", None, {"* FROM hall": "no use of “how”"}),
    ("how many singers retired", None, {"COUNT ( * ) FROM Singer": "no use of “retired”"}),
    ("how many halls were returned", None, {"COUNT ( * ) FROM hall": "no use of “returned”"}),
    ("the oldest singer in 2007", None, {("* FROM Singer ORDER BY Age DESC LIMIT"
    " <number1>"): "take 2007 for the number of rows"}),
    ("how many halls per state", None, {"COUNT ( * ) FROM hall": "no use of “per”, “state”"}),
    ("halls in Oslo", None, {"* FROM hall WHERE town = 'Oslo'": "not among the values of town"}),
    ("age of ann", None, {"Age FROM Singer": "“ann” means “Ann Lee”"}),
    ("the longest name", None, {"* FROM Singer ORDER BY Name DESC LIMIT 1": "holds text"}),
    ("halls", None, {"Age FROM hall": "no query that", "town , MAX ( seats ) FROM hall": "fits"}),
]  # fmt: skip


@pytest.mark.parametrize(("question", "right", "others"), AUDITED, ids=[a[0] for a in AUDITED])
def test_only_a_query_that_accounts_for_the_question_is_given(task, question, right, others):
    if right:
        assert reply_to(task, question, f"SELECT {right} ;").sql == f"SELECT {right} ;"
    for wrong, reason in others.items():
        reply = reply_to(task, question, f"SELECT {wrong} ;")
        assert not reply.sql and reason in reply.doubt, wrong


@pytest.mark.parametrize(
    ("question", "answer", "reason"),
    [
        ("the total of all orders", "total FROM orders", "a number for each row"),
        ("totals of all orders", "total FROM orders", None),
        ("how many days had sales", "SUM ( day ) FROM sales", "add up day"),
        ("total sales", "COUNT ( * ) FROM sales", "count the rows, or add up"),
        ("total number of sales", "COUNT ( * ) FROM sales", None),
        ("total customers", "COUNT ( * ) FROM customers", None),
        ("top 3 cities by spend", "city FROM customers ORDER BY spend DESC LIMIT 3", "each city"),
        (
            "city of top 3 customers by spend",
            "city FROM customers ORDER BY spend DESC LIMIT 3",
            None,
        ),
    ],
)
def test_a_sum_a_count_and_a_list_are_not_taken_for_each_other(question, answer, reason):
    task = questions.Questions(Source(task="ask"))._task(64)[0]
    reply = reply_to(task, question, f"SELECT {answer} ;")
    assert reason in reply.doubt if reason else reply.sql


def test_an_open_models_value_is_spelled_as_the_database_has_it(task):
    reply = reply_to(task, "seats in lima", "SELECT seats FROM hall WHERE town = 'lima' ;")
    assert "'Lima'" in reply.sql


@pytest.mark.parametrize(
    ("question", "answer", "rows"),
    [
        (
            "which runner has the lowest minutes",
            "runner FROM race ORDER BY minutes ASC LIMIT 1",
            "Cy",
        ),
        (
            "which club has the most runners",
            "club FROM race GROUP BY club ORDER BY COUNT ( * ) DESC LIMIT 1",
            "North",
        ),
        ("how many runners have build 3.10", "COUNT ( * ) FROM race WHERE build = <number1>", "2"),
        ("total Q2 sales", "SUM ( `Q2 sales` ) FROM race", "60"),
    ],
)
def test_blanks_versions_and_numbered_names(question, answer, rows, tmp_path):
    (tmp_path / "race.csv").write_text(
        "runner,club,minutes,build,Q1 sales,Q2 sales\nAda,North,52,3.1,1,10\nBo,,,3.10,2,10\n"
        "Cy,North,47,3.10,3,10\nDi,,61,3.9,4,10\nEd,,55,3.9,5,20\n"
    )
    task = questions.Questions(Source(task="ask", db=str(tmp_path / "race.csv")))._task(64)[0]
    tokens = re.findall(r"`[^`]*`|\S+", f"SELECT {answer} ;")
    read, book = task.tokenizer.read(question), task.tokenizer.book
    reply = explained(Reply((), "", 1), tokens, read, book, task.database)
    assert reply.sql and task.database.run(reply.sql).rows == ((rows,),), reply.doubt


def test_a_wide_database_is_told_what_was_left_out():
    with closing(sqlite3.connect("wide.db")) as connection:
        for table in "abc":
            connection.execute(f"CREATE TABLE {table} ({', '.join(f'c{n}' for n in range(35))})")
    catalog, notes = read_catalog(Database("wide.db"))
    assert [table.name for table in catalog.tables] == ["a", "b"]
    assert "tables c:" in notes[0] and "--tables" in notes[0]
    assert [table.name for table in read_catalog(Database("wide.db"), "C, a")[0].tables] == [*"ca"]
    with pytest.raises(core.TinySQLError, match="--tables names z"):
        read_catalog(Database("wide.db"), "z")


def test_no_unseen_question_is_trained_on(database, monkeypatch):
    monkeypatch.setattr(questions, "RECORDS", 500)
    corpus = load_dataset(Source(task="ask", db=database, tables="hall"), 64).corpus
    seen, unseen = ({r[: r.index(*corpus.mark)] for r in rs} for rs in (corpus.train, corpus.val))
    assert unseen and not seen & unseen


def test_rows_are_the_same_in_any_order_of_rows_and_columns():
    wanted = Result(("a", "b"), (("1", "x"), ("2", "y")))
    assert same_rows(wanted, Result(("b", "a"), (("y", "2"), ("x", "1"))))
    assert not same_rows(wanted, Result(("a", "b"), (("1", "y"), ("2", "x"))))
    assert not same_rows(wanted, Result(("a", "b"), (*wanted.rows, wanted.rows[0])))


def test_a_trained_model_answers_from_python_and_the_command_line(trained, cli, refused):
    lm = core.load(trained)
    assert lm.answer("How many halls are there?") == "SELECT COUNT ( * ) FROM hall ;"
    asked = [Question("how many halls?", sql) for sql in ("SELECT 3", "SELECT 4", None)]
    assert tally(lm, asked) == Tally(answerable=2, right=1, wrong=2, unanswerable=1)
    lines = cli("ask", "How many halls are in Lima?", "--checkpoint", trained).splitlines()
    assert lines[:3] == [
        "SELECT COUNT ( * ) FROM hall WHERE town = 'Lima' ;",
        "-- Shows the number of rows in hall where town is “Lima”.",
        "-- It read: how many hall in <town> ?",
    ]
    assert lines[4].strip() == "2"
    assert "“zorble”" in refused("ask", "how many halls zorble?", "--checkpoint", trained)
    with pytest.raises(core.TinySQLError, match=r"“zorble”.*one table at a time"):
        lm.answer("how many halls zorble?")


def test_json_has_the_rows_or_the_reason(trained, cli, capsys):
    found = json.loads(cli("ask", "how many halls?", "--checkpoint", trained, "--json"))
    assert found == {
        "sql": "SELECT COUNT ( * ) FROM hall ;",
        "columns": ["COUNT ( * )"],
        "rows": [[3]],
    }
    assert run_command(["ask", "halls in Oslo", "--checkpoint", str(trained), "--json"]) == 1
    ((name, why),) = json.loads(capsys.readouterr().out).items()
    assert name == "declined" and "“Oslo”" in why and "hall: sev, town, seats" in why


def test_a_query_that_fails_is_no_answer(trained, refused, monkeypatch):
    monkeypatch.setattr(Database, "run", lambda *_: Result(stopped="out of time", timed_out=True))
    assert "out of time" in refused("ask", "how many halls?", "--checkpoint", trained)


def test_a_time_limit_grows_with_the_database(database):
    with closing(sqlite3.connect("large.db")) as db, db:
        db.execute("CREATE TABLE t AS SELECT zeroblob(5100000)")
    assert (Database(database).scaled(0.2), Database("large.db").scaled(0.2)) == (0.2, 1.0)


async def test_enter_on_a_question_shows_its_rows(trained):
    async with driving(trained) as app:
        await app.pilot.press("e")
        assert "town (Lima, Paris)" in str(app.app.screen.query_one("#tables").content)
        await app.press(*"how many halls in lima", "enter")
        await app.until("Shows the number of rows in hall where town is “Lima”")
        assert "<town> stands for" in app.text
