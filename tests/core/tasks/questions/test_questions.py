"""Questions in free wording: what the model reads, what it is taught, and what is said of it."""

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


def reply_to(task, question, answer, confidence=1.0):
    read = task.tokenizer.read(question)
    return explained(Reply((), "", confidence), answer.split(), read, task.catalog)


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
    [("2.5k", "2500"), ("twenty one", "21"), ("-3", "-3"), ("March 4, 2010", "2010-03-04")],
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
        reply_to(task, a.question, " ".join(a.record[a.record.index("?") + 1 :])).sql == a.answer
        for a in answered
    ]
    assert sum(back) / len(back) > 0.98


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
    assert task.database.run(reply.sql) == Result(("Age",)) and "not found" in reply.doubt


@pytest.mark.parametrize(
    ("question", "answer", "confidence", "doubt", "runs"),
    [
        ("halls", "SELECT * FROM hall ;", 0.5, "a chance of only 50%", True),
        ("zany halls", "SELECT * FROM hall ;", 0.8, "a chance of only 80%", True),
        ("halls in Lima", "SELECT * FROM hall ;", 1, "no use of “Lima”", True),
        ("halls", "SELECT Age FROM hall ;", 1, "no query that fits", False),
        ("halls", "SELECT town , MAX ( seats ) FROM hall ;", 1, "no query that fits", False),
        ("halls", "SELECT * FROM hall WHERE seats > <number1> ;", 1, "no query that fits", False),
        ("age of ann", "SELECT Age FROM Singer ;", 1, "“ann” means “Ann Lee”", True),
        ("total town", "SELECT SUM ( town ) FROM hall ;", 1, "town holds no numbers", True),
        ("halls of Cy", "<needs-join> ;", 1, "two tables", False),
    ],
)
def test_a_doubtful_answer_says_so(task, question, answer, confidence, doubt, runs):
    reply = reply_to(task, question, answer, confidence)
    assert doubt in reply.doubt and bool(reply.sql) == runs


def test_an_open_models_value_is_spelled_as_the_database_has_it(task):
    tokens = sql_tokens("SELECT seats FROM hall WHERE town = 'lima';")
    assert "'Lima'" in explained(Reply((), "", 1), tokens, None, task.catalog).sql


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
    assert tally(lm, asked) == Tally(answerable=2, right=1, wrong_and_sure=1, unanswerable=1)
    lines = cli("ask", "How many halls are in Lima?", "--checkpoint", trained).splitlines()
    assert lines[:3] == [
        "SELECT COUNT ( * ) FROM hall WHERE town = 'Lima' ;",
        "-- Shows the number of rows in hall where town is “Lima”.",
        "-- It read: how many hall in <town> ?",
    ]
    assert lines[4].strip() == "2"
    assert "It ignored: zorble" in refused("ask", "why zorble?", "--checkpoint", trained)


async def test_enter_on_a_question_shows_its_rows(trained):
    async with driving(trained) as app:
        await app.pilot.press("e")
        assert "town (Lima, Paris)" in str(app.app.screen.query_one("#tables").content)
        await app.press(*"how many halls in lima", "enter")
        await app.until("Shows the number of rows in hall where town is “Lima”")
        assert "<town> stands for" in app.text
