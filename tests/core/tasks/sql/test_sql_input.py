from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import core
from core.errors import TinySQLError
from core.tasks.loading import load_dataset
from core.tasks.query_files import read_queries
from core.tasks.source import Source
from core.tasks.sql.lexer import lex, quote_name, quote_value, unquote
from core.tasks.sql.script import split_queries
from core.tasks.task import builtin_task
from tests.helpers import PROMPT, ROOT, controller_on, screen_of, train

TOKENIZER = builtin_task().tokenizer
EXAMPLES = ROOT / "data"


@pytest.mark.parametrize(
    "typed",
    [
        "select region, sum(qty) from sales group by",
        "<s> SELECT Region,SUM( QTY )\r\nFROM [sales] -- why\n GROUP /* ; */ BY",
        'SELECT "region", SUM(`qty`)\u00a0FROM sales GROUP BY',
    ],
)
def test_a_prompt_can_be_typed_as_people_type_sql(typed):
    assert TOKENIZER.decode(TOKENIZER.encode(typed)) == PROMPT


def test_an_unknown_word_is_named_with_near_matches():
    with pytest.raises(TinySQLError, match=r"regoin is not in .* Did you mean region"):
        TOKENIZER.encode("select regoin")
    with pytest.raises(TinySQLError, match="Did you mean 'north'"):
        TOKENIZER.encode("select region from sales where region = north")


@pytest.mark.parametrize(
    ("text", "queries"),
    [
        ("select 1; SELECT 2;;", ["SELECT 1 ;", "SELECT 2 ;"]),
        ("select 1\nselect 2", ["SELECT 1 ;", "SELECT 2 ;"]),
        (
            "select a\n  from t -- it's; fine\nwhere b = 'x;y'",
            ["SELECT a FROM t WHERE b = 'x;y' ;"],
        ),
        ("select 1\nunion\nselect 2", ["SELECT 1 UNION SELECT 2 ;"]),
        ("select (\nselect 1)", ["SELECT ( SELECT 1 ) ;"]),
        (
            "with a as (select 1)\nselect 2\nselect 3",
            ["WITH a AS ( SELECT 1 ) SELECT 2 ;", "SELECT 3 ;"],
        ),
        ("select a where b>=-1.5", ["SELECT a WHERE b >= -1.5 ;"]),
    ],
)
def test_queries_are_split_with_or_without_semicolons(text, queries):
    assert [" ".join(query) for query in split_queries(text)] == queries


@given(
    st.text(st.sampled_from("selct aX1.'\"`[]();-/*<>=\n\\é‘’"), max_size=40) | st.text(max_size=40)
)
def test_the_lexer_reads_its_own_output_the_same_or_names_the_fault(text):
    try:
        tokens = lex(text)
    except TinySQLError as error:
        assert "never closed" in str(error)
    else:
        if "[" not in tokens:  # a lone bracket would pair with a later one across the new spacing
            assert lex(" ".join(tokens)) == tokens


@given(st.text(min_size=1))
def test_any_name_or_value_is_one_token(text):
    for token in (quote_value(text), quote_name(text)):
        assert lex(token) == [token] and unquote(token) == text


def test_a_file_reads_the_same_however_it_was_saved():
    clean = "SELECT name FROM café;\nSELECT 2 FROM café;\n"
    Path("clean.sql").write_text(clean, "utf-8")
    messy = "\ufeff-- mine\nselect name\nfrom cafe\u0301\n\nSelect 2 from CAFÉ".replace(
        "\n", "\r\n"
    )
    Path("messy.SQL").write_bytes(messy.encode())
    assert list(read_queries(Source(("messy.SQL",)))) == list(read_queries(Source(("clean.sql",))))


def test_an_unclosed_string_is_placed():
    Path("q.sql").write_text("select 1;\nselect 'oops;\n")
    with pytest.raises(TinySQLError, match=r"q\.sql: the ' opened on line 2"):
        load_dataset(Source(("q.sql",)), 64)


def test_long_queries_are_counted():
    Path("q.sql").write_text("select 1;\nselect 2;\nselect " + "1, " * 50 + "1;")
    notes = load_dataset(Source(("q.sql",)), 16).notes
    assert notes[0] == "read 3 queries" and notes[1].startswith("left out 1 too long")


def test_spider_has_its_1034_queries(reference):
    assert len(list(read_queries(Source((str(reference / "spider-dev.sql"),))))) == 1034


def test_a_small_file_overfits_and_the_best_snapshot_is_marked():
    run = train("run", source=Source((str(EXAMPLES / "library.sql"),)), steps=150, batch=12)
    controller = controller_on(run)
    best = controller.run.overfitted_after
    assert best in core.snapshots(run)[1:-1]
    screen = screen_of(controller)
    assert "best snapshot" in screen and f"best at step {best}" in screen
