import copy
import math
from dataclasses import replace

import pytest
import torch

import core
from core.analysis.choices import choices
from core.analysis.circuits.contrast import Contrast
from core.analysis.circuits.patching import patch_stream
from core.errors import TinySQLError
from core.evaluation.losses import Divergence, model_logits
from core.tasks.sql.checks import groupby_agrees
from tests.helpers import PROMPT, train

OTHER = PROMPT.replace("region", "segment")


@pytest.fixture(params=["whole", "altered"])
def model(request, lm):
    return lm if request.param == "whole" else lm.without(0, 1).without(1, 2, "even")


def test_the_lenss_last_row_is_the_output(model):
    lens = core.logit_lens(model, PROMPT)
    assert lens.probs.shape == (3, 12, 155)
    torch.testing.assert_close(lens.probs[-1], model.trace(PROMPT).probs)


@pytest.mark.parametrize("token", ["region", "SELECT"])
def test_attributions_sum_to_the_logit_less_the_mean_logit(model, token):
    found, logits = core.attribute(model, PROMPT, token), model.trace(PROMPT).logits[-1]
    assert len(found.parts) == 2 + 2 * 5
    expected = logits[model.token_id(token)].item(), logits.mean().item()
    assert (found.logit, found.mean_logit) == pytest.approx(expected, abs=1e-4)
    assert sum(found.parts.values()) == pytest.approx(expected[0] - expected[1], abs=1e-4)


def test_what_changes_no_probability_changes_no_attribution(lm):
    shifted = replace(lm, model=copy.deepcopy(lm.model))
    shifted.model.output_weight += torch.linspace(-2, 3, lm.config.width)
    torch.testing.assert_close(shifted.next_probs(PROMPT), lm.next_probs(PROMPT))
    ours, theirs = (core.attribute(model, PROMPT, "region").parts for model in (lm, shifted))
    assert ours == pytest.approx(theirs, abs=1e-3)


@pytest.mark.parametrize("layer", range(3))
def test_patching_everything_gives_the_other_prompts_output(model, layer):
    contrast = Contrast(model, model.encode(PROMPT), 0, 1, model.encode(OTHER))
    places = torch.tensor([[True], [False]]).expand(2, 10)  # from the first change on
    everywhere, nowhere = patch_stream(contrast, layer, places).softmax(-1)
    torch.testing.assert_close(everywhere, model.next_probs(OTHER))
    torch.testing.assert_close(nowhere, model.next_probs(PROMPT))


def test_a_change_enters_at_its_token_and_leaves_at_the_last(lm):
    found = core.patch(lm, PROMPT, OTHER, "region")
    assert found.p > 0.9 > 0.1 > found.p_other
    assert (found.patched[0][2], found.patched[-1][-1]) == pytest.approx(
        [found.p_other] * 2, abs=1e-5
    )
    assert found.patched[-1][2] == pytest.approx(found.p, abs=1e-5)
    with pytest.raises(TinySQLError, match="differ in 0"):
        core.patch(lm, PROMPT, PROMPT, "region")


def test_a_knock_out_equals_zeroing_its_slice_and_leaves_the_model_be(lm):
    before, edited = lm.trace(PROMPT).logits, copy.deepcopy(lm.model)
    edited.blocks[0].attention.out.weight[:, 16:32] = 0
    altered = lm.without(0, 1).trace(PROMPT).logits
    torch.testing.assert_close(altered, replace(lm, model=edited).trace(PROMPT).logits)
    assert not torch.allclose(altered, before)
    assert torch.equal(lm.trace(PROMPT).logits, before)


def test_an_even_head_averages_and_generation_uses_the_altered_model(lm):
    assert lm.without(1, 3, "even").trace(PROMPT).attention[1, 3, 4].tolist() == pytest.approx(
        [0.2] * 5 + [0] * 7
    )
    blind = lm
    for layer, head in lm.heads:
        blind = blind.without(layer, head, "even" if head else "zero")
    (greedy,) = blind.generate("SELECT region", sampling=core.Sampling(0))
    trace = blind.trace(greedy)
    assert trace.probs[2:-1].argmax(-1).tolist() == trace.ids[3:]
    assert core.evaluate(blind, 100).model.scores.shares["executes"].fraction < 0.9


def test_the_sweep_ranks_every_head_by_its_own_knock_out(lm):
    effects = core.sweep_heads(lm, PROMPT, "region")
    assert sorted((effect.layer, effect.head) for effect in effects) == lm.heads
    first = effects[0]
    assert first.after == min(effect.after for effect in effects) < first.before
    assert first.after == pytest.approx(
        lm.without(first.layer, first.head).trace(PROMPT).probs[-1, lm.token_id("region")].item(),
        abs=1e-5,
    )


def test_query_key_scores_give_the_attention_row(lm):
    scores = torch.tensor([core.query_key(lm, PROMPT, 1, 2, key).score for key in range(12)])
    torch.testing.assert_close(scores.softmax(0), lm.trace(PROMPT).attention[1, 2, -1])


def test_neighbours_are_by_cosine(lm):
    (token, cosine), *rest = core.neighbours(lm, "region", 154)
    vectors = lm.model.token_embedding[[lm.token_id("region"), lm.token_id(token)]]
    assert cosine == pytest.approx(torch.cosine_similarity(*vectors, dim=0).item(), abs=1e-5)
    assert cosine >= max(other for _, other in rest) and "region" not in dict(rest)


def test_heads_are_named_only_once_they_have_learned(run, lm, copy_run):
    """Which heads form is chance, and differs between CPUs, so two models are looked at."""
    assert not any(role.label for role in core.name_heads(core.load(run, 0)))
    cases = {
        "finds the SELECT column": (PROMPT, 2),
        "finds the table": ("SELECT region FROM sales ORDER BY", 4),
    }
    weights = [
        model.trace(prompt).head(role.layer, role.head)[-1, key].item()
        for model in (lm, core.load(copy_run))
        for role in core.name_heads(model)
        for label, (prompt, key) in cases.items()
        if role.label == label
    ]
    assert weights and sum(weights) / len(weights) > 0.4


def test_tokens_that_tie_are_ranked_by_id(lm):
    logits = torch.arange(len(lm.vocabulary)) % 3.0
    found = choices(lm.task, lm.encode(""), logits, core.Sampling())
    assert found.order.tolist() == logits.sort(descending=True, stable=True).indices.tolist()
    assert found.order[found.ranks].tolist() == list(range(len(logits)))


def test_a_token_and_the_gradients_are_followed_across_training(run, lm):
    moments = core.across_training(run, PROMPT, "region")
    assert [moment.step for moment in moments] == core.snapshots(run)
    assert moments[0].p < 0.05 and moments[-1].p == pytest.approx(
        lm.next_probs(PROMPT).max().item()
    )
    assert [(norms.step, len(norms.layers)) for norms in core.gradient_norms(run)] == [
        (n, 4) for n in range(1, 161)
    ]


def test_kl_is_what_its_definition_says(lm):
    from core.evaluation.losses import KL_SEED

    terms = []
    for query in lm.task.grammar.sample(20, KL_SEED):
        probs = lm.trace(" ".join(query)).probs
        for at in range(len(query)):
            truth = lm.task.truth.next(query[:at])
            terms.append(sum(p * math.log(p / probs[at, lm.token_id(t)]) for t, p in truth.items()))
    assert Divergence(lm.task, 20).of(model_logits(lm)) == pytest.approx(
        sum(terms) / len(terms), abs=1e-5
    )


@pytest.mark.parametrize(
    ("query", "verdict"),
    [
        ("SELECT a GROUP BY a ;", True),
        ("SELECT a , b GROUP BY b ;", False),
        ("SELECT a GROUP BY", False),
        ("SELECT a ;", None),
    ],
)
def test_group_by_agreement(query, verdict):
    assert groupby_agrees(query.split()) is verdict


def test_the_copy_head_fixes_the_held_out_failure(lm):
    copy_run = train("copy", size="micro", steps=None, copy_head=True)  # on the whole corpus
    assert all(pair.predicted != pair.column for pair in core.evaluate(lm, 10).heldout)
    report = core.evaluate(core.load(copy_run), 10)
    assert [pair.p > 0.9 for pair in report.heldout] == [True] * 3
    assert report.model.kl <= 0.002


def test_the_copy_head_is_one_more_head_that_the_lens_leaves_out(copy_run, lm):
    copier, prompt = core.load(copy_run), "SELECT product , COUNT ( * ) FROM sales GROUP BY"
    trace = copier.trace(prompt)
    assert trace.attention.shape == lm.trace(prompt).attention.shape
    assert trace.copy_attention[-1].argmax() == 2 and trace.copy_gate[-1] > 0.9
    assert lm.trace(prompt).copy_gate is None
    lens = core.logit_lens(copier, prompt)
    assert (
        "copy head" in lens.note and "copy head" in core.attribute(copier, prompt, "product").note
    )
    torch.testing.assert_close(
        copier.without(*copier.heads[-1]).trace(prompt).probs, lens.probs[-1]
    )


def _label_of_a_head_that_looks(lm, monkeypatch, where):
    """`where(ids, at)` gives position -> weight."""
    honest = core.LanguageModel.trace

    def trace(self, prompt):
        found = honest(self, prompt)
        found.attention[0, 0] = 0
        for at in range(len(found.ids)):
            for key, share in where(found.ids, at).items():
                found.attention[0, 0, at, key] += share
        return found

    with monkeypatch.context() as patched:
        patched.setattr(core.LanguageModel, "trace", trace)
        return core.name_heads(lm)[0].label


def test_a_habit_outranks_resting_and_a_fixed_distance_is_no_habit(lm, monkeypatch):
    def inducting(ids, at):
        earlier = [key + 1 for key in range(1, at - 1) if ids[key] == ids[at]]
        return {earlier[0]: 0.6, 0: 0.4} if earlier else {0: 1}

    assert _label_of_a_head_that_looks(lm, monkeypatch, inducting) == "induction"
    labels = {
        back: _label_of_a_head_that_looks(
            lm, monkeypatch, lambda _, at, back=back: {at - back if at > back else at: 1}
        )
        for back in (1, 11, 12, 20)
    }
    assert labels == {1: "previous token", 11: None, 12: None, 20: None}


def test_gpt2s_published_heads_get_their_published_names(real_gpt2):
    labels = {(role.layer, role.head): role.label for role in core.name_heads(real_gpt2)}
    assert {labels[head] for head in ((5, 1), (5, 5), (6, 9), (7, 2), (7, 10))} == {"induction"}
    assert (labels[2, 2], labels[4, 11], labels[3, 0]) == (*["previous token"] * 2, "same token")
