"""Every number of a circuit, and of a patching grid, against one plain pass for each."""

from statistics import fmean

import pytest
import torch

import core
from core.analysis.circuits import search as circuits
from core.analysis.circuits.contrast import other_prompt
from tests.helpers import PROMPT
from tests.plain_model import lead, one_hot_model, plain_pass, random_model, task_of

OTHER = PROMPT.replace("region", "segment")
SHAPES = {
    "plain": {},
    "deep": {"layers": 3, "heads": 3},
    "parallel": {"parallel": True},
    "no residual": {"residual": False},
    "no MLP": {"mlp": "none", "layers": 3},
    "copy head": {"copy_head": True},
}


class Pair:
    """Two prompts, and the share of the gap between them that a change leaves."""

    def __init__(self, lm, ids, other, token, rival):
        self.lm, self.ids, self.tokens = lm, ids, (token, rival)
        self.ours, self.theirs = plain_pass(lm, ids), plain_pass(lm, other)
        self.scores = [lead(one.logits, lm, token, rival) for one in (self.ours, self.theirs)]
        self.parts = [name for name in self.ours.written if name != "tokens"]

    def share(self, **changes):
        score = lead(plain_pass(self.lm, self.ids, **changes).logits, self.lm, *self.tokens)
        return (score - self.scores[1]) / (self.scores[0] - self.scores[1])

    def swapping(self, parts):
        return self.share(outputs={part: self.theirs.written[part] for part in parts})

    def keeping(self, parts):
        return self.swapping(set(self.parts) - set(parts))


@pytest.fixture(scope="module", params=SHAPES)
def explained(request):
    lm = random_model(**SHAPES[request.param])
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(circuits, "FRESH_CASES", 1)
        found = core.circuit(lm, PROMPT, "region", against="segment", other=OTHER)
    return found, Pair(lm, lm.encode(PROMPT), lm.encode(OTHER), "region", "segment")


def test_effects_and_the_proof_are_what_swapping_outputs_gives(explained):
    found, pair = explained
    assert [found.score, found.other_score] == pytest.approx(pair.scores, abs=1e-4)
    alone = {part: 1 - pair.swapping([part]) for part in pair.parts}
    assert found.effects == pytest.approx(alone, abs=2e-3)
    assert found.parts == [part for part in pair.parts if part in found.parts]
    assert found.recovered == pytest.approx(pair.keeping(found.parts), abs=2e-3)
    assert found.without == pytest.approx(pair.swapping(found.parts), abs=2e-3)
    assert found.explains == (0.8 <= pair.keeping(found.parts) <= 1.2)


def test_an_edge_is_what_is_lost_when_its_target_alone_reads_the_other_source(explained):
    found, pair = explained
    assert found.edges
    for edge in found.edges:
        if edge.source == "copy head":
            left = pair.swapping(["copy head"])
        else:
            change = pair.theirs.written[edge.source] - pair.ours.written[edge.source]
            left = pair.share(nudges={edge.target: change})
        assert edge.effect == pytest.approx(1 - left, abs=2e-3), edge


def test_there_is_an_edge_just_where_one_part_can_read_another(explained):
    found, pair = explained
    config, stages = pair.lm.config, [["tokens"]]
    for layer in range(config.layers):
        heads, mlp = [f"L{layer} H{head}" for head in range(config.heads)], [f"L{layer} MLP"]
        stages += [heads + mlp] if config.parallel or config.mlp == "none" else [heads, mlp]
    stages.append(["copy head", "logit"])
    present = {"tokens", "logit", *found.parts}
    for at, stage in enumerate(stages[1:], 1):
        earlier = stages[:at] if config.residual else [stages[at - 1]]
        for target in present.intersection(stage):
            readable = present & set().union(*earlier)
            sources = {edge.source for edge in found.edges if edge.target == target}
            if target == "logit":
                assert sources == readable | (present & {"copy head"})
            else:
                assert sources <= readable and len(sources) == min(6, len(readable))


def test_a_part_acts_where_its_change_matters_most_and_looks_where_it_attends(explained):
    found, pair = explained
    lm, tokens = pair.lm, [pair.lm.token_id(token) for token in pair.tokens]
    for part in set(found.parts) - {"copy head"}:
        ours, theirs = pair.ours.written[part], pair.theirs.written[part]
        amounts = torch.zeros(len(ours), 1, requires_grad=True)
        logits = plain_pass(lm, pair.ids, {part: ours + amounts * (theirs - ours)}).logits[-1]
        (slopes,) = torch.autograd.grad(logits[tokens[0]] - logits[tokens[1]], amounts)
        gaze = found.gazes[part]
        assert gaze.at == slopes.abs().argmax()
        if part.endswith("MLP"):
            assert (gaze.looks_at, gaze.weight) == (None, None)
            continue
        row = pair.ours.attention[part][gaze.at].tolist()
        weight = max(row[1:]) if max(row[1:]) >= 0.1 else max(row)
        assert (gaze.looks_at, gaze.weight) == (row.index(weight), pytest.approx(weight, abs=1e-5))


def test_a_small_circuit_is_about_a_quarter_of_the_parts():
    assert [circuits.most_parts(count) for count in (3, 10, 28, 29, 156)] == [3, 8, 8, 9, 40]


def test_the_proof_on_fresh_queries_counts_only_those_on_which_it_holds():
    lm, shares = random_model(), []
    found = core.circuit(lm, PROMPT, "region", against="segment", other=OTHER)
    queries = map(" ".join, lm.task.grammar.sample(circuits.FRESH_RECORDS, circuits.FRESH_SEED))
    prompts = dict.fromkeys(q.split("GROUP BY")[0] + "GROUP BY" for q in queries if "GROUP" in q)
    prompts.pop(PROMPT, None)
    for ids in map(lm.encode, list(prompts)[:20]):
        other = other_prompt(lm, ids, ids[2])
        assert other[2] != ids[2] and lm.task.true_next(other) == {other[2]: pytest.approx(1)}
        shares.append(Pair(lm, ids, other, ids[2], other[2]).keeping(found.parts))
    held = sum(0.8 <= share <= 1.2 for share in shares)
    assert 0 < held < 20
    assert (found.fresh.cases, found.fresh.held) == (20, held)
    assert found.fresh.recovered == pytest.approx(fmean(shares), abs=5e-3)


def test_with_no_other_prompt_parts_are_held_at_their_means_and_the_rival_is_the_runner_up():
    lm = random_model()
    ids = lm.encode("SELECT")
    inputs = lm.ordinary_inputs()
    passes = [plain_pass(lm, one).written for one in inputs]
    parts = [part for part in passes[0] if part != "tokens"]
    means = {part: torch.cat([one[part][1:] for one in passes]).mean(0) for part in parts}
    best, second = plain_pass(lm, ids).logits[-1].topk(2).indices.tolist()
    found = core.circuit(lm, ids)
    assert (found.other, found.fresh) == (None, None)
    assert [found.token, found.against] == [lm.vocabulary[best], lm.vocabulary[second]]
    held = lead(plain_pass(lm, ids, means).logits, lm, best, second)
    assert found.other_score == pytest.approx(held, abs=1e-4)


def test_without_a_grammar_the_other_prompt_is_a_swap_that_changes_the_answer():
    lm = one_hot_model(task_of(["ant bee cow dog elk fox gnu hen owl pig rat yak"]))
    ant, bee, cow, dog, elk = map(lm.token_id, ["ant", "bee", "cow", "dog", "elk"])
    attention, size = lm.model.block(0).attention, len(lm.vocabulary)
    # One even head, which passes on the animals that it sees: ant says dog, and bee says elk.
    attention.qkv.weight[2 * size :] = attention.out.weight[:] = torch.eye(size)
    lm.model.output_weight[dog, ant] = lm.model.output_weight[elk, bee] = 12
    lm.model.token_embedding[bee, ant] = 0.01
    ids = lm.encode("ant cow")
    assert other_prompt(lm, ids, dog) == lm.encode("bee cow")
    assert other_prompt(lm, ids, dog, elk) == lm.encode("bee cow")
    assert other_prompt(lm, ids, dog, cow) is None
    lm.model.output_weight[elk, bee] = 0.5  # now elk gains too little to tell
    assert other_prompt(lm, ids, dog) is None


@pytest.mark.parametrize("shape", ["plain", "parallel", "no residual"])
def test_each_cell_of_the_patching_grid_is_one_vector_taken_from_the_other_prompt(shape):
    lm = random_model(**SHAPES[shape])
    other = OTHER.replace("qty", "price")
    found = core.patch(lm, PROMPT, other, "region")
    ids, theirs = lm.encode(PROMPT), plain_pass(lm, lm.encode(other))

    def measured(seen):
        p = seen.logits[-1].softmax(-1)[lm.token_id("region")].item()
        return pytest.approx((p, lead(seen.logits, lm, "region", "segment")), abs=2e-5)

    assert (found.tokens[1:], found.other[1:]) == (PROMPT.split(), other.split())
    assert (found.token, found.against) == ("region", "segment")
    assert (found.p, found.difference) == measured(plain_pass(lm, ids))
    assert (found.p_other, found.difference_other) == measured(theirs)
    for layer, stream in enumerate(theirs.streams):
        for at, vector in enumerate(stream):
            cell = found.patched[layer][at], found.differences[layer][at]
            assert cell == measured(plain_pass(lm, ids, streams={(layer, at): vector}))
    for part in set(theirs.written) - {"tokens"}:
        swapped = plain_pass(lm, ids, {part: theirs.written[part]})
        assert (found.parts[part], found.part_differences[part]) == measured(swapped)


def test_the_sweep_is_each_part_writing_nothing_and_the_most_needed_comes_first():
    lm = random_model()
    ids, region = lm.encode(PROMPT), lm.token_id("region")
    effects = core.sweep_heads(lm, PROMPT, "region", against="segment", mlps=True)
    assert len(effects) == 6 and len(core.sweep_heads(lm, PROMPT, "region")) == 4
    assert effects == sorted(effects, key=lambda effect: effect.difference_after)
    for one in effects:
        part = f"L{one.layer} " + ("MLP" if one.head == "mlp" else f"H{one.head}")
        logits = [plain_pass(lm, ids, off).logits for off in ({}, {part: 0})]
        probs = [rows[-1].softmax(-1)[region].item() for rows in logits]
        leads = [lead(rows, lm, "region", "segment") for rows in logits]
        assert [one.before, one.after] == pytest.approx(probs, rel=1e-3)
        assert [one.difference_before, one.difference_after] == pytest.approx(leads, abs=1e-4)


@pytest.mark.parametrize("seed", range(3))  # those on which some first few parts suffice
def test_the_search_finds_a_circuit_that_explains_and_keeps_every_essential_part(seed, monkeypatch):
    monkeypatch.setattr(circuits, "FRESH_CASES", 1)
    lm = random_model(seed=seed, layers=3, heads=3)
    for block in lm.model.blocks[1:]:  # these matter little, so that a small circuit exists
        block.attention.out.weight *= 0.2
        block.mlp_down.weight *= 0.2
    found = core.circuit(lm, PROMPT, "region", against="segment", other=OTHER)
    pair = Pair(lm, lm.encode(PROMPT), lm.encode(OTHER), "region", "segment")
    ranked = sorted(pair.parts, key=lambda part: -abs(1 - pair.swapping([part])))
    essential = {part for part in ranked if abs(1 - pair.swapping([part])) >= 0.1}
    enough = next(
        ranked[:size]
        for size in range(max(1, len(essential)), 9)
        if abs(1 - pair.keeping(ranked[:size])) <= 0.15
    )
    assert found.explains and essential <= set(found.parts) <= set(enough)
    assert abs(1 - pair.keeping(found.parts)) <= 0.15


def test_progress_only_rises_from_nothing_towards_the_whole():
    lm = random_model()
    for analyse in (
        lambda progress: core.circuit(lm, PROMPT, other=OTHER, progress=progress),
        lambda progress: core.patch(lm, PROMPT, OTHER, "region", progress=progress),
    ):
        done = []
        analyse(done.append)
        assert done == sorted(done) and done[0] >= 0 and 0.5 < done[-1] <= 1
