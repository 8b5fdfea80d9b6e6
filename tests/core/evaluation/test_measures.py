"""The evaluation's figures, and a comparison's, against counting by hand."""

import math
import re
import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest
import torch

import core
from core.checkpoints.language import task_of, whole
from core.evaluation import bigram
from core.evaluation.answers import score_model
from core.evaluation.losses import Divergence, model_logits
from core.evaluation.scores import judge
from core.runs.comparison import compare
from core.runs.metrics import History
from core.runs.planning import Sizes, plan_for
from core.runs.record import Record
from core.settings import Settings
from core.tasks.loading import load_dataset, write_corpus
from core.tasks.source import Source
from core.tasks.task import builtin_task
from tests.helpers import lines
from tests.plain_model import one_hot_model, plain_pass, random_model

# What each kind of question wants; and whether `SELECT name FROM pets` is that, or has its rows.
WANTED = {
    "same": ("SELECT name FROM pets", True, True),
    "alike": ("SELECT name FROM pets WHERE age > 0", False, True),
    "fewer": ("SELECT name FROM pets WHERE age > 2", False, False),
    "other": ("SELECT age FROM pets", False, False),
    "reversed": ("SELECT name FROM pets ORDER BY name DESC", False, False),
    "broken": ("SELECT colour FROM pets", False, None),
}


def nats(lm, ids, first=0):
    log_probs = plain_pass(lm, ids[:-1]).logits.log_softmax(-1)
    return [-log_probs[at, ids[at + 1]].item() for at in range(first, len(ids) - 1)]


def trained_on(dataset, **shape):
    return replace(random_model(dataset.task, **shape), read_data=lambda: dataset)


def bigram_nats(train, pairs, size):
    counts, totals = Counter(pairwise(train)), Counter(train[:-1])
    return fmean(-math.log((counts[pair] + 1) / (totals[pair[0]] + size)) for pair in pairs)


@pytest.fixture
def pets():
    with closing(sqlite3.connect("pets.db")) as db:
        db.executescript(
            "CREATE TABLE pets (name, age); INSERT INTO pets VALUES ('Ace', 1), ('Bo', 3)"
        )
    pairs = [
        {"question": f"{kind} {number}", "answer": sql}
        for kind, (sql, _, _) in WANTED.items()
        for number in range(70)
    ]
    return load_dataset(
        Source(pairs=lines("pets.jsonl", pairs), db=str(Path.cwd() / "pets.db")), 32
    )


def test_right_rows_sets_the_models_own_answer_against_the_wanted_one(pets):
    lm, tokenizer = replace(one_hot_model(pets.task), read_data=lambda: pets), pets.task.tokenizer
    same = next(r for r in pets.corpus.train if tokenizer.answer_in(r) == WANTED["same"][0])
    for token, following in pairwise(same[same.index(*tokenizer.mark) :]):
        lm.model.output_weight[following, token] = 10  # so it gives one answer to everything
    scores = core.evaluate(lm).model.scores
    kinds = [sample.text.split()[0] for sample in scores.samples]
    assert len(kinds) == 42 and set(kinds) == set(WANTED)
    for kind, sample in zip(kinds, scores.samples, strict=True):
        assert re.fullmatch(r"\w+ +\d+ +→ +SELECT name FROM pets", sample.text)
        assert (sample.verdicts["exact"], sample.verdicts["rows_match"]) == WANTED[kind][1:], kind
    asked = Counter(kinds)
    assert scores.shares["exact"] == (asked["same"], 42)
    assert scores.shares["exact_seen"] == (70 - asked["same"], 420 - 42)
    assert scores.shares["rows_match"] == (asked["same"] + asked["alike"], 42 - asked["broken"])
    assert len(score_model(lm, corpus=pets.corpus, written=5).samples) == 5

    # An answer that is right but for its first token, or its last, is wrong.
    for token in (*tokenizer.mark, same[-2]):
        lm.model.output_weight[:, token] *= -1
        astray = score_model(lm, corpus=pets.corpus)
        assert astray.shares["exact"] == (0, 42) and astray.shares["rows_match"].passed == 0
        lm.model.output_weight[:, token] *= -1


def test_where_there_are_questions_the_loss_is_on_the_answers_alone(pets):
    lm, mark = trained_on(pets), pets.task.tokenizer.mark
    expected = fmean(x for ids in pets.corpus.val for x in nats(lm, ids, ids.index(*mark)))
    report = core.evaluate(lm, 1)
    assert report.model.val_loss == pytest.approx(expected, abs=1e-4)
    assert (report.floor, report.model.kl, report.heldout) == (None, None, [])


def test_a_stored_task_of_pairs_keeps_the_unseen_ones_that_it_is_measured_on(pets):
    stored = task_of(whole(pets.task, False), None)
    ids = stored.tokenizer.ids
    kept = [tuple(ids[token] for token in record) for record in stored.records(100, 0)]
    assert kept == [record[1:] for record in pets.corpus.val]


@pytest.fixture(scope="module")
def evaluated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    write_corpus(folder, 200, 5)
    lm = replace(trained_on(load_dataset(Source((str(folder),)), 64)), recipe="classic")
    queries = (folder / "queries.txt").read_text().splitlines()
    return lm, [lm.encode(query) for query in queries], core.evaluate(lm, 4)


def test_the_losses_and_the_floor_are_means_over_the_last_tenth(evaluated):
    lm, queries, report = evaluated
    train, val = [token for ids in queries[:180] for token in ids], queries[180:]
    loss = fmean(x for ids in val for x in nats(lm, ids))
    baseline = bigram_nats(train, [pair for ids in val for pair in pairwise(ids)], 155)
    floor = fmean(
        -math.log(lm.task.true_next(ids[:at])[ids[at]]) for ids in val for at in range(1, len(ids))
    )
    shown = report.to_json()
    assert [shown["val_loss"], shown["bigram"]["val_loss"], shown["floor"]] == pytest.approx(
        [loss, baseline, floor], abs=1e-4
    )
    assert shown["perplexity"] == pytest.approx(math.exp(loss), rel=1e-3)
    assert shown["parameters"] == sum(weights.numel() for weights in lm.model.parameters())
    assert shown["notes"] == [] and shown["bigram"]["counts"]["executes"]["total"] == 4
    assert report.window_loss == pytest.approx(loss, rel=0.1) and report.window_loss != loss


def test_a_held_out_columns_lift_is_over_its_chance_after_another_column(evaluated):
    lm, _, report = evaluated
    controls = {"sales": "region", "customers": "city", "orders": "status"}
    assert [pair.column for pair in report.heldout] == ["product", "tier", "channel"]
    for pair in report.heldout:
        own, control = (
            plain_pass(lm, lm.encode(f"SELECT {column}, COUNT(*) FROM {pair.table} GROUP BY"))
            .logits[-1]
            .softmax(-1)
            .tolist()
            for column in (pair.column, controls[pair.table])
        )
        p, otherwise = own[lm.token_id(pair.column)], control[lm.token_id(pair.column)]
        assert (pair.p, pair.lift) == pytest.approx((p, p / otherwise), rel=1e-4)
        assert pair.rank == sorted(own, reverse=True).index(p) + 1
        assert pair.predicted == lm.vocabulary[own.index(max(own))]


def test_on_text_the_loss_is_over_windows_that_do_not_overlap():
    text = "".join(chr(97 + at * at % 7) for at in range(250))  # its last tenth is three windows
    Path("text.txt").write_text(text)
    lm = trained_on(load_dataset(Source(("text.txt",)), 8), context=8)
    ids, report = lm.encode(text), core.evaluate(lm)
    expected = fmean(x for start in (225, 233, 241) for x in nats(lm, ids[start : start + 9]))
    assert report.model.val_loss == pytest.approx(expected, abs=1e-5)
    baseline = bigram_nats(ids[:225], pairwise(ids[225:]), len(set(text)))
    assert report.bigram.val_loss == pytest.approx(baseline, abs=1e-5)
    assert (report.model.scores.samples, report.window_loss) == ([], None)


def test_kl_from_a_grammar_file_counts_only_the_answer_and_any_allowed_answer_is_right():
    questions = ", ".join(f'"q{number}"' for number in range(30))
    Path("coin.toml").write_text(
        'answer = "?"\nrecords = 300\n[rules]\nstart = ["{question} ? {side} ;"]\n'
        f"question = [{questions}]\nside = {{ heads = 3, tails = 1 }}\n"
    )
    dataset = load_dataset(Source(task="coin.toml"), 16)
    lm, unseen = one_hot_model(dataset.task), dataset.corpus.val
    chances = [0.75 if lm.token_id("heads") in ids else 0.25 for ids in unseen]
    floor = fmean(-math.log(chance) for chance in chances) / 2  # the `;` is certain
    assert core.evaluate(lm, 1).floor == pytest.approx(floor)
    assert (Divergence(lm.task).count, Divergence(builtin_task(), 401).count) == (400, 401)
    size = len(lm.vocabulary)  # with no weights, every token is as likely as any other
    side = 0.75 * math.log(0.75 * size) + 0.25 * math.log(0.25 * size)
    assert Divergence(lm.task).of(model_logits(lm)) == pytest.approx((side + math.log(size)) / 2)
    assert score_model(lm, 3).shares["exact"].fraction == 0
    for token, following in pairwise(map(lm.token_id, ["?", "tails", ";"])):
        lm.model.output_weight[following, token] = 10
    lm.model.output_weight[lm.token_id(";"), lm.token_id("heads")] = 10
    assert score_model(lm, 3).shares["exact"].fraction == 1


@pytest.mark.parametrize("chunk", [2, 3, 100])
def test_the_bigram_counts_every_pair_once_and_adds_one(chunk, monkeypatch):
    monkeypatch.setattr(bigram, "CHUNK", chunk)
    model = bigram.Bigram(np.array([0, 1, 0, 1, 1, 0, 2], np.uint8), 3)
    expected = [[1 / 3, 1 / 3, 1 / 3], [1 / 6, 3 / 6, 2 / 6], [3 / 6, 2 / 6, 1 / 6]]
    torch.testing.assert_close(model(torch.tensor([2, 0, 1])).exp(), torch.tensor(expected))


def test_samples_are_judged_one_by_one_and_counted_where_a_check_applies():
    task = builtin_task()
    verdicts = {  # it runs, its GROUP BY agrees, it is new
        "SELECT region FROM sales ;": (True, None, False),
        "SELECT city FROM sales ;": (False, None, True),
        "SELECT region FROM sales GROUP BY region ;": (True, True, True),
        "SELECT region FROM sales GROUP BY segment ;": (True, False, True),
        "region GROUP BY": (False, False, True),
    }
    samples = [task.tokenizer.encode(text) for text in verdicts]
    scores = judge(task, samples, {tuple(samples[0])})
    assert {s.text: tuple(s.verdicts.values()) for s in scores.samples} == verdicts
    assert (scores.shares["executes"], scores.shares["groupby_agrees"], scores.shares["novel"]) == (
        (3, 5),
        (1, 3),
        (4, 5),
    )
    assert scores.shares["executes"].fraction == 0.6
    assert judge(task, samples, None).shares["novel"].fraction is None


def made_up_run(name, losses, executes=(0, 0), floor=0.5, **settings):
    scores = [
        {"step": step, "kl": kl, "val_loss": kl + 1, "executes": list(executes), "samples": []}
        for step, kl in losses.items()
    ]
    chosen = Settings(steps=10, **settings)
    plan = plan_for(chosen, Sizes(9, 99, 99, False))
    return name, Record(chosen, plan, 99, "f00", 2.0, floor), History([], scores)


def test_a_comparison_gives_the_mean_and_range_of_the_seeds_that_finished():
    runs = [
        made_up_run("a", {0: 4, 5: 2, 10: 0.1}, (1, 4), seed=0),
        made_up_run("b", {0: 9, 10: 3}, seed=0, residual=False),
        made_up_run("c", {0: 5, 5: 3, 10: 0.9}, (8, 8), seed=1),
        made_up_run("d", {0: 6, 5: 7, 10: 0.2}, (1, 4), seed=2),
        made_up_run("e", {0: 13, 2: 8}, (0, 4), seed=3),
    ]
    found = compare(runs)
    usual, without = found.groups
    assert (found.differing, found.measure) == (["residual"], "kl")
    assert (usual.label, usual.runs, usual.unfinished) == ("residual=yes", [*"acde"], 1)
    assert usual.results["kl"][:3] == pytest.approx((0.4, 0.1, 0.9))
    assert usual.results["val_loss"][:3] == pytest.approx((1.4, 1.1, 1.9))
    assert usual.results["executes"][:3] == pytest.approx((0.5, 0.25, 1))
    assert usual.curve == [(0, 7), (2, 8), (5, 4), (10, pytest.approx(0.4))]
    assert (without.label, without.unfinished) == ("residual=no", 0)
    assert set(without.results) == {"kl", "val_loss"}  # it had no samples to count
    floorless = compare([runs[0], made_up_run("f", {0: 6, 10: 0.5}, floor=None, seed=1)])
    assert floorless.measure == "val_loss"
    assert floorless.groups[0].curve == [(0, 6), (5, 3), (10, pytest.approx(1.3))]
