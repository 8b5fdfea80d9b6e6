import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import torch

import core
from core.data.batches import answers
from core.tasks.loading import load_dataset
from core.tasks.source import Source
from core.tasks.sql.checks import Fetched, rows_match
from core.tasks.sql.database import Database
from tests.helpers import (
    PAIRS,
    controller_on,
    inside,
    lines,
    screen_of,
    showing,
    table,
)
from tinysql_tui.panes import VIEWS
from tinysql_tui.state import actions


def test_every_format_gives_the_same_corpus():
    Path("list.json").write_text(json.dumps(PAIRS, indent=2))
    Path("wrapped.json").write_text(json.dumps({"version": 1, "data": PAIRS}))
    sources = [
        Source(pairs=name)
        for name in (
            *(lines("a.jsonl"), "list.json", "wrapped.json"),
            *(table("a.csv", ",", "utf-8-sig"), table("b.csv", ";"), table("a.tsv", "\t")),
        )
    ]
    fields = {"question_field": "x", "context_field": "y", "answer_field": "z"}
    sources.append(Source(pairs=table("c.csv", ",", names="xyz"), **fields))
    assert len({load_dataset(source, 64).task.sha256 for source in sources}) == 1


def test_no_question_is_both_seen_and_unseen():
    twice = [*PAIRS, *({**p, "question": p["question"].upper(), "context": "x"} for p in PAIRS)]
    dataset = load_dataset(Source(pairs=lines("a.jsonl", twice)), 64)
    decode, corpus = dataset.task.tokenizer.decode, dataset.corpus
    seen, unseen = (
        {decode(record).split("<q>")[1].split("<a>")[0].lower() for record in part}
        for part in (corpus.train, corpus.val)
    )
    assert len(unseen) == 19 and not seen & unseen


def test_data_reads_such_a_file_by_character_and_mentions_pairs():
    dataset = load_dataset(Source((lines("a.jsonl"),)), 64)
    assert dataset.task.tokenizer.kind == "characters" and "--pairs" in dataset.notes[0]


def test_the_loss_is_on_the_answer_alone():
    records = [(0, 3, 4, 1, 5, 2), (0, 3, 3, 3, 1, 4, 5, 2)]
    batch, logits = answers(records, mark=(1,)), torch.randn(2, 7, 6)
    nats = -logits.log_softmax(-1)[[0, 0, 1, 1, 1], [3, 4, 4, 5, 6], [5, 2, 4, 5, 2]]
    for some in (logits, logits[:, -batch.last :]):
        assert batch.cross_entropy(some).item() == pytest.approx(nats.mean().item())


@pytest.mark.parametrize(
    ("wanted", "written", "verdict"),
    [
        ("SELECT n FROM t", "SELECT n FROM t ORDER BY n DESC", True),
        ("SELECT n FROM t ORDER BY n", "SELECT n FROM t ORDER BY n DESC", False),
        ("select n from(t)order\nby n", "SELECT n FROM t ORDER BY n DESC", False),
        ("SELECT n FROM ( SELECT n FROM t ORDER BY n )", "SELECT n FROM t ORDER BY -n", True),
        ("SELECT n FROM t WHERE 'an ORDER BY' > '' -- ORDER", "SELECT n FROM t ORDER BY -n", True),
        ("SELECT n FROM t", "SELECT n + 1 FROM t", False),
        ("SELECT n FROM t WHERE n > 9", "SELECT n FROM t WHERE n < 0", False),
        ("SELECT MAX(n) FROM t WHERE n > 9", "SELECT MIN(n) FROM t WHERE n < 0", False),
        ("SELECT COUNT(*) FROM t WHERE n > 9", "SELECT COUNT(*) FROM t WHERE n < 0", False),
        ("SELECT n FROM t WHERE n > 9", "SELECT n FROM t WHERE n > 9", True),
        ("SELECT n FROM t", "SELECT m FROM t", False),
        ("SELECT m FROM t", "SELECT n FROM t", None),
    ],
)
def test_rows_match_only_where_that_shows_the_answer_to_be_right(wanted, written, verdict):
    with closing(sqlite3.connect("t.db")) as db:
        db.executescript("CREATE TABLE t (n); INSERT INTO t VALUES (1), (2)")
    results = Database("t.db").run_all([wanted, written], 5, 10)
    fetched = {sql: Fetched.of(result) for sql, result in results.items()}
    assert rows_match(wanted, written, fetched) is verdict


def test_exact_is_what_answering_each_question_gives(asked):
    fractions = set()
    for step in core.snapshots(asked):
        lm = core.load(asked, step)
        questions = ["{} {}{} {}".format(*record[2:6]) for record in lm.task.specimens]
        wanted = {pair["question"]: pair["answer"] for pair in PAIRS}
        right = [lm.answer(question, "pets") == wanted[question] for question in questions]
        report = core.evaluate(lm).to_json()
        assert report["exact"] == sum(right) / len(right) <= report["rows_match"]
        fractions.add(report["exact"])
    assert min(fractions) == 0 and max(fractions) > 0.9


def test_ask_prints_the_answer_and_its_rows_and_names_an_unknown_word(asked, run, cli, refused):
    out = cli("ask", "show Owner, age", "--context", "pets", "--checkpoint", asked)
    assert out.startswith("SELECT owner, age FROM pets\n") and "5      2" in out
    assert "Did you mean owner" in refused("ask", "show ownr", "--checkpoint", asked)
    assert "answers no questions" in refused("ask", "anything", "--checkpoint", run)


@pytest.mark.parametrize("view", VIEWS)
def test_every_view_works_on_questions(asked, view):
    controller = showing(controller_on(asked), view)
    assert VIEWS[view].numbers(controller.update())
    assert inside(screen_of(controller))


def test_the_screen_says_that_a_question_is_not_predicted(asked):
    controller = showing(controller_on(asked, "pets <q> Show"), "bars")
    assert "taught only answers" in inside(screen := screen_of(controller))
    assert "surprise" not in screen


def test_sampling_ends_an_open_question_and_never_writes_one(asked):
    controller = controller_on(asked, "pets <q> Show age , name")
    controller.act(actions.sample)
    assert controller.update().labels[-2:] == ["name", "<a>"]
