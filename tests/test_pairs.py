import json
from pathlib import Path

import pytest
import torch

import core
from core.data.batches import answers
from core.data.words import WORD, WordTokenizer, tight_joints
from core.tasks.loading import load_dataset
from core.tasks.source import Source
from core.tasks.sql.checks import rows_match
from core.tasks.sql.database import Result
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


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"question": "a", "answer": "b"}\n{"question": ', "line 2 is not JSON"),
        ("x,y\n1,2\n", "--question-field: it has x, y"),
        ("question,answer\na,SELECT b, c\n", "line 2 has 3 cells"),
        ('question,answer\na,"b\nc,d\n', "not closed"),
        ('[{"question": ["a"], "answer": "b"}]', "question is not text"),
        ("question,answer\na,b\nA,c\n", "at least 2 different questions"),
    ],
)
def test_a_bad_file_is_refused_by_its_cause(refused, text, message):
    Path("bad.csv").write_text(text)
    assert message in refused("train", "--pairs", "bad.csv")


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
    batch, logits = answers(records, mark=1), torch.randn(2, 7, 6)
    nats = -logits.log_softmax(-1)[[0, 0, 1, 1, 1], [3, 4, 4, 5, 6], [5, 2, 4, 5, 2]]
    for some in (logits, logits[:, -batch.last :]):
        assert batch.cross_entropy(some).item() == pytest.approx(nats.mean().item())


def test_an_answer_is_spaced_as_the_file_spaces_it():
    text = "SELECT t.a, COUNT(*) FROM t WHERE b >= 1.5 AND c = 'New York' OR c = 'x'"
    words = WORD.findall(text)
    tokenizer = WordTokenizer(
        ["<s>", "<a>", "</s>", *set(words)], "</s>", "<a>", tight_joints([text])
    )
    assert (
        tokenizer.answer_in([tokenizer.ids[w] for w in ("<s>", "a", "<a>", *words, "</s>")]) == text
    )


def test_rows_match_in_order_only_where_an_order_was_asked_for():
    one, other = Result(rows=(("1",), ("2",))), Result(rows=(("2",), ("1",)))
    results = {"a": one, "a ORDER BY": one, "b": other, "bad": Result(error="no")}
    cases = ("a", "b"), ("a ORDER BY", "b"), ("a", "bad"), ("bad", "a")
    assert [rows_match(*case, results) for case in cases] == [True, False, False, None]


def test_exact_is_what_answering_each_question_gives(asked):
    fractions = set()
    for step in core.snapshots(asked):
        lm = core.load(asked, step)
        questions = [" ".join(r[2 : r.index("<a>")]) for r in lm.task.specimens]
        wanted = {" ".join(WORD.findall(p["question"])): p["answer"] for p in PAIRS}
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
