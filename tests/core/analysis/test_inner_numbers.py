"""Attribution, the lens, heads and neurons, against a plain pass or a model wired by hand."""

import math
from collections import defaultdict
from statistics import fmean

import pytest
import torch
from torch.nn import functional as F

import core
from core.analysis.choices import choices
from core.analysis.concepts.heads import best_at
from core.analysis.reading import read_on
from core.tasks.grammar import Standing
from core.tasks.habits import GENERAL_HABITS
from core.tasks.sql.checks import HABITS
from core.tasks.task import builtin_task
from tests.helpers import PROMPT
from tests.plain_model import lead, one_hot_model, plain_pass, random_model, task_of

LETTERS = "a b c d e f g h i j k l"


def direct_push(lm, vector, stream):
    """What one term of the final stream adds to each logit."""
    scaled = (vector - vector.mean()) / (stream.var(unbiased=False) + 1e-5).sqrt()
    return lm.model.output_weight @ (scaled * lm.model.final_norm.weight)


@pytest.mark.parametrize("rival", [None, "segment"])
@pytest.mark.parametrize(
    "shape",
    [{}, {"residual": False}, {"mlp": "none"}, {"residual": False, "mlp": "none"}],
    ids=str,
)
def test_each_part_is_credited_with_what_it_wrote(shape, rival):
    lm = random_model(output_bias=True, **shape)
    seen, region = plain_pass(lm, lm.encode(PROMPT)), lm.token_id("region")
    found = core.attribute(lm, PROMPT, "region", against=rival)

    def margin(logits):
        return (logits[region] - (logits[lm.token_id(rival)] if rival else logits.mean())).item()

    last = ["L1 MLP"] if lm.config.neurons else ["L1 H0", "L1 H1"]
    expected = {}
    for part, written in seen.written.items():
        push = margin(direct_push(lm, written[-1], seen.streams[-1][-1]))
        reaches = lm.config.residual or part in last
        expected[part.replace("tokens", "embedding")] = push if reaches else 0
    logits = seen.logits[-1]
    expected["biases"] = margin(logits) - sum(expected.values())
    assert found.parts == pytest.approx(expected, abs=1e-4)
    assert [found.logit, found.mean_logit] == pytest.approx(
        [logits[region].item(), logits.mean().item()], abs=1e-4
    )
    if rival:
        assert found.against_logit == pytest.approx(logits[lm.token_id(rival)].item(), abs=1e-4)


@pytest.mark.parametrize("last", [None, 1, 3])
def test_the_lens_reads_each_layers_stream_through_the_last_norm(last):
    lm = random_model()
    norm, shown = lm.model.final_norm, slice(-(last or 12), None)
    streams = torch.stack(plain_pass(lm, lm.encode(PROMPT)).streams)[:, shown]
    logits = F.layer_norm(streams, (12,), norm.weight, norm.bias) @ lm.model.output_weight.T
    lens = core.logit_lens(lm, PROMPT, last)
    torch.testing.assert_close(lens.probs, logits.softmax(-1))
    assert (lens.tokens, lens.note) == (["<s>", *PROMPT.split()][shown], None)


def test_reading_on_after_any_change_of_prompt_gives_what_a_whole_pass_does():
    lm = random_model(copy_head=True)
    long = list(range(60))
    for ids in (long[:1], long[:5], long, long[:50], [*long[:3], 9, 9], [7, 7]):
        reading, seen = read_on(lm, ids), plain_pass(lm, ids)
        bits = [
            -math.log2(row.softmax(-1)[i]) for row, i in zip(seen.logits, ids[1:], strict=False)
        ]
        assert reading.surprise == pytest.approx(bits, abs=1e-3)
        assert reading.gates == pytest.approx(seen.written["copy head"][0][:, 0].tolist(), abs=1e-5)
        for part, layer, head in (("L1 H0", 1, 0), ("copy head", 2, 0)):
            row = seen.attention[part][-1]
            torch.testing.assert_close(reading.attention[-1][layer, head], row)
            cell = core.query_key(lm, ids, layer, head, 0)
            products = [q * k for q, k in zip(cell.query, cell.key, strict=True)]
            assert cell.products == pytest.approx(products, abs=1e-5)
            assert cell.weight == pytest.approx(row[0].item(), abs=1e-5)
    for key in (-1, 2):
        with pytest.raises(core.TinySQLError, match="positions 0 to 1,"):
            core.query_key(lm, [7, 7], 0, 0, key)


def test_neighbours_are_the_nearest_by_cosine_in_order():
    lm = random_model()
    table = lm.model.token_embedding
    cosines = torch.cosine_similarity(table, table[lm.token_id("qty")], dim=1).tolist()
    ranked = sorted(zip(lm.vocabulary, cosines, strict=True), key=lambda pair: -pair[1])[1:]
    assert core.neighbours(lm, "qty") == [(t, pytest.approx(c, abs=1e-5)) for t, c in ranked[:10]]
    assert len(core.neighbours(lm, "qty", 1000)) == len(ranked)


def test_the_choices_give_entropy_in_bits_and_each_tokens_standing():
    task = builtin_task()
    ids, encode = task.tokenizer.ids, task.tokenizer.encode
    logits = torch.full((len(ids),), -math.inf)
    logits[[3, 5, 9]] = torch.tensor([0.25, 0.5, 0.25]).log()
    found = choices(task, encode("SELECT product ,"), logits, core.Sampling(0.5))
    assert found.nats == pytest.approx(1.5 * math.log(2))
    assert found.sampled[[3, 5, 9]] == pytest.approx([1 / 6, 4 / 6, 1 / 6])
    assert [found.standing_of(ids[token]) for token in ("qty", "COUNT", "FROM")] == [
        Standing.IN_GRAMMAR,
        Standing.HELD_OUT,
        Standing.NEVER,
    ]
    astray = choices(task, encode("FROM"), logits, core.Sampling())
    assert (astray.standing, astray.standing_of(3)) == (Standing.NEVER, None)


@pytest.mark.parametrize(
    ("habit", "text", "expected"),
    [
        ("previous token", "a b c", {2: [1], 3: [2]}),
        ("first token", "a b c", {2: [0], 3: [0]}),
        ("same token", "a b a a <s>", {3: [1], 4: [1, 3]}),
        ("induction", "a b a a b", {3: [2], 4: [2], 5: [3]}),
        ("finds the SELECT column", "SELECT a FROM t GROUP BY a ORDER BY b", {6: [2]}),
        ("finds the table", "SELECT a FROM t WHERE b AND c ORDER BY d", {7: [4], 10: [4]}),
        ("finds the table", "SELECT a FROM t GROUP BY a ORDER BY b", {}),
    ],
)
def test_where_each_habit_looks(habit, text, expected):
    tokens, looks = ["<s>", *text.split()], (GENERAL_HABITS | HABITS)[habit]
    assert {at: keys for at in range(len(tokens)) if (keys := looks(tokens, at))} == expected


def test_a_heads_score_is_its_mean_weight_where_the_habit_points():
    sentences = [LETTERS, "c a b b a d", "l k j"]
    lm, weights = random_model(task_of(sentences), copy_head=True), defaultdict(list)
    for ids in map(lm.encode, sentences):
        for part, rows in plain_pass(lm, ids).attention.items():
            for at in range(2, len(ids)):
                weights[part, "previous token"].append(rows[at, at - 1].item())
                weights[part, "first token"].append(rows[at, 0].item())
    parts = {"L0 H0": (0, 0), "L0 H1": (0, 1), "L1 H0": (1, 0), "L1 H1": (1, 1)}
    parts["copy head"] = (2, 0)
    roles = {(role.layer, role.head): role for role in core.name_heads(lm)}
    for (part, habit), values in weights.items():
        assert roles[parts[part]].scores[habit] == pytest.approx(fmean(values), abs=1e-5)
    score, best = max((fmean(weights[part, "previous token"]), part) for part in parts)
    found = best_at(lm, "previous token")
    assert (found["head"], found["score"]) == (best, pytest.approx(score, abs=1e-5))


@pytest.mark.parametrize(
    ("sentences", "needed"),
    [
        ([LETTERS], 0.45),  # even attention would give 0.15, so the least score decides
        (["a b"] * 10, 1 / 3 + 0.25),  # here the margin over even attention does
        (["a b"] * 9, None),  # too few cases
    ],
)
def test_a_head_is_named_only_past_the_threshold(sentences, needed, monkeypatch):
    lm, honest = random_model(task_of(sentences), layers=1), core.LanguageModel.trace

    def trace(self, prompt):
        found = honest(self, prompt)
        itself = torch.eye(len(found.ids))
        for head, share in enumerate([(needed or 0.9) - 0.01, (needed or 0.9) + 0.01]):
            found.attention[0, head] = share * itself.roll(-1, 1) + (1 - share) * itself
        return found

    monkeypatch.setattr(core.LanguageModel, "trace", trace)
    labels = [role.label for role in core.name_heads(lm)]
    assert labels == [None, "previous token" if needed else None]
    assert best_at(lm, "previous token")["formed"] is bool(needed)


@pytest.mark.parametrize("layer", [None, 1])
def test_a_neurons_effect_is_the_lead_lost_without_it(layer):
    lm = random_model(hidden=40)
    lm.model.block(1).mlp_up.bias[:8] = -30  # silent, so never worth a place on the list
    ids = lm.encode(PROMPT)
    seen = plain_pass(lm, ids)
    found = core.neuron_effects(lm, PROMPT, "region", against="segment", layer=layer)
    assert found == sorted(found, key=lambda one: -abs(one.effect))
    every = [(at, n) for at in (0, 1) for n in range(40) if layer in (None, at)]
    fired = {(at, n): seen.neurons[at][-1, n].item() for at, n in every}
    lost = {
        neuron: lead(
            seen.logits - plain_pass(lm, ids, silenced=neuron).logits, lm, "region", "segment"
        )
        for neuron in every
    }
    for one in found:
        expected = fired[one.layer, one.neuron], lost[one.layer, one.neuron]
        assert (one.activation, one.effect) == pytest.approx(expected, abs=1e-4)
    listed = {(one.layer, one.neuron) for one in found}
    assert listed >= set(sorted(every, key=lambda neuron: -abs(fired[neuron]))[:24])
    assert listed >= set(sorted(every, key=lambda neuron: -abs(lost[neuron]))[:10])
    assert not listed & {(1, n) for n in range(8)}


def test_a_neurons_contexts_are_its_strongest_and_its_tokens_follow_from_its_weights():
    sentences = [f"{LETTERS} a c e", "l k j i h g f e d c b a l j h"]
    lm, contexts = random_model(task_of(sentences)), []
    for sentence in sentences:
        tokens, values = ["<s>", *sentence.split()], plain_pass(lm, lm.encode(sentence)).neurons[1]
        contexts += [(tokens[: at + 1][-12:], values[at, 3].item()) for at in range(1, 16)]
    found = core.describe_neuron(lm, 1, 3)
    strongest = sorted(contexts, key=lambda pair: -abs(pair[1]))[:24]
    assert found.positions == 30
    assert [(one.tokens, one.activation) for one in found.contexts] == [
        (tokens, pytest.approx(value, abs=1e-5)) for tokens, value in strongest
    ]
    stream = plain_pass(lm, lm.encode(sentences[0])).streams[-1][-1]
    pushes = direct_push(lm, lm.model.block(1).mlp_down.weight[:, 3], stream)
    ranked = sorted(zip((pushes - pushes.mean()).tolist(), lm.vocabulary, strict=True))
    ranked = [(token, pytest.approx(push, abs=1e-5)) for push, token in ranked]
    assert (found.suppresses, found.promotes) == (ranked[:12], ranked[::-1][:12])


@pytest.mark.parametrize(
    ("times", "other", "label", "precision"),
    [
        (12, 0.49, "fires on a", 1),  # below half of the strongest is no firing
        (12, 0.51, "fires on a", 12 / 15),
        (11, 0.51, None, 11 / 14),
        (10, 0.0, "fires on a", 1),
        (9, 0.0, None, 1),
    ],
)
def test_a_neuron_wired_to_a_token_is_named_if_it_fires_there_enough(
    times, other, label, precision
):
    sentences = [f"{before} a" for before in ("cdef" * 3)[:times]] + ["c b", "d b", "e b"]
    lm = one_hot_model(task_of([*sentences, *["c d e f"] * 4]), activation="relu")
    lm.model.block(0).mlp_up.weight[0, lm.token_id("a")] = 1
    lm.model.block(0).mlp_up.weight[0, lm.token_id("b")] = other
    found = core.describe_neuron(lm, 0, 0)
    assert (found.label, found.precision, found.recall) == (label, pytest.approx(precision), 1)
    silent = core.describe_neuron(lm, 0, 1)
    assert (silent.label, silent.precision, silent.recall) == (None, 0, 0)


def test_a_head_that_looks_just_past_the_last_copy_is_an_induction_head(monkeypatch):
    lm, honest = random_model(task_of([LETTERS]), layers=1), core.LanguageModel.trace

    def trace(self, prompt):
        found = honest(self, prompt)
        found.attention.zero_()
        for at, token in enumerate(found.ids):
            first = found.ids.index(token)
            found.attention[0, 0, at, min(at, first + 1)] = found.attention[0, 1, at, first] = 1
        return found

    monkeypatch.setattr(core.LanguageModel, "trace", trace)
    roles = core.name_heads(lm)
    assert [(role.label, role.scores[role.label]) for role in roles] == [
        ("induction", 1),
        ("same token", 1),
    ]
