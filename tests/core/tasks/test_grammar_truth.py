"""A grammar file's truth, draws and scores, each against a slow and plain way of finding them."""

import math
import random
from bisect import bisect
from collections import Counter, defaultdict
from fractions import Fraction
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
import pytest
import torch

import core
from core.evaluation import losses
from core.evaluation.bigram import Bigram
from core.tasks.loading import load_dataset
from core.tasks.rule_grammar import RuleGrammar
from core.tasks.source import Source
from tests.helpers import train

WEIGHTS = (1, 1, 2, 3, 0.1, 1e20, 1e-20)


def random_rules(rng):
    """Few tokens, so that it is ambiguous. A rule calls only later ones, so that it is finite."""

    def alternative(callable_):
        words, names = [], []
        for _ in range(rng.randrange(4 if len(callable_) > 1 else 3)):
            kind = rng.choice(["token", "token", "call", "named", "recall"])
            if kind == "call":
                words.append(f"{{{rng.choice(callable_)}}}")
            elif kind == "named":
                names.append(f"n{len(names)}")
                words.append(f"{{{names[-1]}={rng.choice(callable_)}}}")
            else:
                words.append(f"${rng.choice(names)}" if names else rng.choice("ab"))
        if rng.random() < 0.3:
            words += ["=>", *rng.choices(["c", *(f"${n}" for n in names)], k=rng.randrange(3))]
        return " ".join(words)

    def table(texts):
        return {text: rng.choice(WEIGHTS) for text in texts}

    return {
        "start": table(["{x=p} {q} $x ;", f"{alternative(['q', 'd']).split('=>')[0]} ;"]),
        "p": table(alternative(["q", "d"]) for _ in range(3)),
        "q": table(alternative(["d"]) for _ in range(4)),
        "d": table(["a", "a => b", "b", "c", "e"]),
    }


def derivations(rules, rule, before):
    """Every (record so far, what is remembered, chance) once `rule` is written after `before`."""
    allowed = {
        text: Fraction(weight)
        for text, weight in rules[rule].items()
        if rule != "d" or text.split()[0] not in before
    }
    if not allowed:
        raise LookupError("the distinct rule ran out")
    for text, weight in allowed.items():
        left, arrow, right = text.partition("=>")
        states = [(before, {}, weight / sum(allowed.values()))]
        for word in left.split():
            name, _, called = word.strip("{}").rpartition("=")
            if word.startswith("{"):
                states = [
                    (after, names | {f"${name}": value}, chance * p)
                    for record, names, chance in states
                    for after, value, p in derivations(rules, called, record)
                ]
            else:
                states = [(r + names.get(word, (word,)), names, p) for r, names, p in states]
        for record, names, chance in states:
            value = tuple(t for word in right.split() for t in names.get(word, (word,)))
            yield record, value if arrow else record[len(before) :], chance


def test_the_truth_of_random_grammars_matches_enumeration():
    rng, tried, ambiguous = random.Random(0), 0, 0
    ids = {token: index for index, token in enumerate("abce;")}
    while tried < 40:
        rules = random_rules(rng)
        try:
            everything = list(derivations(rules, "start", ()))
        except LookupError:
            continue
        tried += 1
        ambiguous += len({record for record, _, _ in everything}) < len(everything)
        after = defaultdict(Counter)
        for record, _, chance in everything:
            for at, token in enumerate(record):
                after[record[:at]][token] += chance
        truth = RuleGrammar({"rules": rules, "distinct": ["d"]}, 64).truth
        next_array = truth.in_arrays(ids)
        for prefix, chances in after.items():
            right = [float(chances[token] / chances.total()) for token in ids]
            found = truth.next(prefix)
            assert found.keys() == chances.keys() and not truth.is_whole(prefix)
            for ours in (
                [found.get(token, 0) for token in ids],
                [truth.probability(prefix, token) for token in ids],
                next_array(prefix),
            ):
                assert all(map(math.isclose, ours, right)), (rules, prefix)
            assert all(truth.next((*prefix, token)) is None for token in ids.keys() - chances)
        assert all(truth.is_whole(r) and truth.next(r) == {} for r, _, _ in everything)
    assert ambiguous > 20


@pytest.mark.parametrize("weights", [(1,), (1, 2, 7), (0.1, 0.7, 3), (1, 1, 1, 1, 1, 1e20)])
def test_a_distinct_rule_draws_as_if_the_used_tokens_were_struck_out(weights):
    table = {f"w{index}": weights[index % len(weights)] for index in range(12)}
    rules = {"start": ["{d} {d} {d} {d} {d} ;"], "d": table}
    rng = random.Random(3)
    for record in RuleGrammar({"rules": rules, "distinct": ["d"]}, 64).sample(200, 3):
        rng.random()  # for start's one alternative
        left = dict(table)
        for token in record[:-1]:
            ends = list(accumulate(left.values()))
            assert token == list(left)[bisect(ends, rng.random() * ends[-1])]
            del left[token]


def test_a_long_list_of_sentences_is_not_ambiguous(monkeypatch):
    monkeypatch.setattr("core.tasks.rule_truth.MOST_WAYS", 50)
    sentences = [f"the {{size}} s{a} sees o{b} ;" for a in range(60) for b in range(a + 1)]
    truth = RuleGrammar({"rules": {"start": sentences, "size": ["big", ""]}}, 64).truth
    assert truth.next(("the", "big"))["s9"] == pytest.approx(10 / 1830)
    record = ("the", "s9", "sees", "o3", ";")
    assert truth.floor([record]) == pytest.approx(math.log(2 * 1830) / 5)


@pytest.mark.parametrize(
    "text",
    [
        '[rules]\nstart = { "a b ;" = 1e99, "b a ;" = 1e-99 }',
        'distinct = ["x"]\n[rules]\nstart = ["{x} {x} ;"]\nx = { a = 1e20, b = 1 }',
    ],
)
def test_extreme_weights_give_the_scores_of_the_one_likely_record(text):
    Path("t.toml").write_text(f"records = 100\n{text}")
    lm = core.load(train("run", source=Source(task="t.toml"), steps=2, snapshots=1))
    report = core.evaluate(lm, 4).to_json()
    surprises = [
        -math.log(lm.next_probs(prompt)[lm.token_id(token)])
        for prompt, token in (("", "a"), ("a", "b"), ("a b", ";"))
    ]
    assert report["floor"] == pytest.approx(0, abs=1e-12)
    assert report["kl"] == pytest.approx(sum(surprises) / 3, abs=1e-5)


@pytest.mark.parametrize("keys", ["", 'answer = "?"'])
@pytest.mark.parametrize("wide", [0, 1000])
def test_the_kl_is_the_same_however_wide_the_vocabulary(monkeypatch, keys, wide):
    monkeypatch.setattr(losses, "WIDE_VOCABULARY", wide)
    words = {f"w{index}": index + 1 for index in range(20)}
    Path("t.toml").write_text(
        f'{keys}\nrecords = 200\ndistinct = ["n"]\n[rules]\n'
        'start = ["so {a=n} ? {n} $a ;", "so {n} {n} ? {n} ;"]\n[rules.n]\n'
        + "\n".join(f"{word} = {weight}" for word, weight in words.items())
    )
    task = load_dataset(Source(task="t.toml"), 64).task
    ids = task.tokenizer.ids
    table = torch.randn(len(ids), len(ids), generator=torch.Generator().manual_seed(0))
    log_probs = table.log_softmax(-1).tolist()
    terms = [
        sum(
            p * (math.log(p) - log_probs[ids[("<s>", *record)[at]]][ids[token]])
            for token, p in task.truth.next(record[:at]).items()
        )
        for record in task.records(60, losses.KL_SEED)
        for at in range(record.index("?") + 1 if keys else 0, len(record))
    ]
    found = losses.Divergence(task, 60).of(lambda batch: table[batch.ids[:, -batch.last :]])
    assert found == pytest.approx(sum(terms) / len(terms), abs=1e-5)


def test_the_bigram_adds_one_to_every_count():
    stream = [3, 0, 0, 2, 3, 0, 2, 3, 3, 4]  # 1 never occurs, and nothing follows 4
    counts = np.ones((5, 5))
    for pair in pairwise(stream):
        counts[pair] += 1
    ids = torch.tensor([[4, 0, 3], [1, 2, 0]])
    right = np.log(counts / counts.sum(1, keepdims=True))[ids.numpy()]
    assert Bigram(np.array(stream), 5)(ids).numpy() == pytest.approx(right)
