"""Small rules by which a corpus is read, and what is said about it, each worked out by hand."""

import re
from pathlib import Path

import pytest

from core.errors import TinySQLError
from core.tasks.loading import load_dataset, write_corpus
from core.tasks.source import Source
from core.tasks.sql.database import BUILTIN, Database
from core.tasks.sql.script import split_queries
from core.tasks.task import builtin_task
from core.upgrade import _statements
from tests.helpers import lines


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT a -- not; the end\nFROM t",
        "SELECT a FROM (\n\nSELECT 1\n)",
        "SELECT ( 1 +\nSELECT 2 )",
        "SELECT 1 UNION\nSELECT 2",
        "WITH a AS ( SELECT 1 )\nSELECT 2",
        "INSERT INTO t ( a )\nSELECT 1",
        "INSERT INTO t VALUES ( 1 )",
        "SELECT a WITH ROLLUP",
        "SELECT 1 ) SELECT 2",
    ],
)
def test_version_1_0s_runs_still_get_their_files_split_as_they_were(statement):
    tokens = (*re.sub("--.*", "", statement).split(), ";")
    for between in ("\n", ";", ";;\n"):
        assert list(_statements(statement + between + statement)) == [tokens, tokens]


@pytest.mark.parametrize(
    ("sql", "value"),
    [
        ('SELECT "qty" > 0 FROM sales', "1"),
        ("SELECT 'x' = \"x\"", "1"),
        ('SELECT \'b\' BETWEEN "a" AND "c"', "1"),
        ('SELECT \'b\' IN ("a", "b")', "1"),
        ('SELECT CASE \'a\' WHEN "a" THEN "yes" END', "yes"),
        ('SELECT replace(\'ab\', "a", "c")', "cb"),
        ("SELECT instr('ab', \"b\")", "2"),
        ('SELECT length(date("now"))', "10"),
        ('SELECT length("nothing")', None),
        ('SELECT CASE WHEN "nothing" > 1 THEN 2 END', None),
        ('SELECT 1 IN (SELECT "nothing")', None),
        ('SELECT 1 IN (1), "nothing"', None),
        ("SELECT 1 IN (abs(1)), MAX(\"nothing\", 'a')", None),
    ],
)
def test_double_quotes_hold_a_value_only_where_people_write_one(sql, value):
    result = Database(BUILTIN).run(sql)
    assert (result.rows[0][0] if result.executed else None) == value


def test_an_unknown_number_is_offered_the_three_nearest():
    with pytest.raises(TinySQLError, match=r"Did you mean 250 or 200 or 100\?"):
        builtin_task().tokenizer.encode("SELECT * FROM sales LIMIT 240")


def test_a_text_that_is_too_short_is_told_a_length_that_is_enough():
    Path("a.txt").write_text("ab" * 40)
    with pytest.raises(TinySQLError, match="80 characters, and a context of 8 needs 81"):
        load_dataset(Source(("a.txt",)), 8)
    Path("a.txt").write_text("ab" * 40 + "c")
    dataset = load_dataset(Source(("a.txt",)), 8)
    assert [len(stream) for stream in dataset.corpus.streams] == [72, 9]
    assert dataset.task.tokenizer.vocabulary == ("a", "b", "c")


def test_a_texts_examples_open_it_and_then_a_line_from_each_later_quarter():
    rows = [f"{number:02} {'x' * 26}\n" for number in range(40)]
    Path("a.txt").write_text("".join(rows))
    examples = load_dataset(Source(("a.txt",)), 8).task.examples
    assert examples == [rows[number][:24] for number in (0, 11, 21, 31)]


def test_a_folder_of_queries_is_read_in_order_and_each_example_stops_short():
    Path("sql/deep").mkdir(parents=True)
    Path("sql/a.sql").write_text("SELECT a FROM t; SELECT A, b FROM t")
    Path("sql/deep/b.SQL").write_text("SELECT 1")
    assert load_dataset(Source(("sql",)), 16).task.examples == [
        "SELECT a FROM",
        "SELECT a , b",
        "SELECT 1",
    ]


def test_a_line_that_is_not_the_grammars_is_named_by_its_number():
    manifest = write_corpus(Path("corpus"), 300, 1)
    queries = Path("corpus/queries.txt").read_text().splitlines()
    assert (manifest["count"], manifest["distinct"]) == (len(queries), len(set(queries)))
    Path("corpus/queries.txt").write_text("\n".join([*queries[:2], "SELECT region FROM sales"]))
    with pytest.raises(TinySQLError, match="line 3 of"):
        load_dataset(Source(("corpus",)), 64)


def test_pairs_that_are_too_long_are_told_the_context_that_holds_them():
    pairs = [{"question": f"say {n}", "answer": "yes"} for n in range(30)]
    pairs.insert(5, {"question": "say more", "answer": " ".join(["yes"] * 20)})
    source = Source(pairs=lines("pairs.jsonl", pairs))
    longest = 1 + 2 + 1 + 20 + 1  # the start, the question, its mark, the answer and the stop
    assert not any("too long" in note for note in load_dataset(source, longest).notes)
    dataset = load_dataset(source, longest - 1)
    assert any(
        re.search(rf"left out 1 too long.* {longest}\): line 6$", note) for note in dataset.notes
    )
    assert (len(dataset.corpus.train), len(dataset.corpus.val)) == (27, 3)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (Source(("a.txt",), task="ask"), "choose one"),
        (Source(("a.txt", "b.sql")), "not both"),
        (Source(("a.txt",), db="c.db"), "--db goes"),
        (Source(task="modular", db="c.db"), "cannot run against"),
        (Source(db="gone.db"), "does not exist"),
        (Source(task="gone.toml"), "there is no file"),
        (Source(("a.txt",), dialect="mysql"), "names none"),
        (Source(("b.sql",), dialect="oracle"), "must be one of"),
        (Source(("a.txt",), answer_field="sql"), "with --pairs"),
        (Source(("a.txt",), encoding="morse"), "not a known"),
    ],
)
def test_flags_that_cannot_go_together_are_refused_for_that_reason(source, cause):
    for name in ("a.txt", "b.sql", "c.db"):
        Path(name).write_text("SELECT 1;")
    with pytest.raises(TinySQLError, match=cause):
        source.check()


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ('start = ["{a} ;"]\na = ["{b} x", "x"]\nb = ["{c} y"]\nc = ["{a} z"]', "a → b → c → a"),
        ('start = ["x {a ;"]', "{a is not"),
    ],
)
def test_a_mistake_in_a_grammar_is_spelled_out(rules, cause):
    Path("g.toml").write_text(f"[rules]\n{rules}")
    with pytest.raises(TinySQLError, match=re.escape(cause)):
        load_dataset(Source(task="g.toml"), 16)


def test_version_1_0_knew_no_combining_marks_in_a_name():
    assert list(_statements("SELECT [नाम]")) == [("SELECT", "`नाम`", ";")]
    assert split_queries("SELECT [नाम]", "sqlite") == [("SELECT", "नाम", ";")]
