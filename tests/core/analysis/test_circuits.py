"""Circuits, against hooks on `transformers`, against identities, and against published results."""

import json
import re
from dataclasses import replace

import pytest
import torch

import core
from core.analysis.circuits import search as circuits
from core.analysis.circuits.contrast import other_prompt
from core.model.transformer import Transformer
from tests.helpers import PROMPT, controller_on, downloaded, driving, inside, screen_of, showing
from tinysql_tui.inference.jobs import Pending
from tinysql_tui.panes.inside.why import EVIDENCE
from tinysql_tui.text.circuit import convinces, in_order, swapped

OTHER = PROMPT.replace("region", "segment")
IOI = "When Mary and John went to the store, John gave a drink to"


class Hooked:
    """The same measures, with nothing of ours."""

    def __init__(self, folder, ids, other, token, rival):
        import transformers

        self.model = transformers.GPT2LMHeadModel.from_pretrained(folder).requires_grad_(False)
        self.ids, self.pair, self.outputs, config = ids, (token, rival), {}, self.model.config
        self.size = config.n_embd // config.n_head
        self.parts = [
            f"L{n} {name}"
            for n in range(config.n_layer)
            for name in (*(f"H{head}" for head in range(config.n_head)), "MLP")
        ]
        self.theirs = self.score(other, [])
        self.taken, self.ours = dict(self.outputs), self.score(ids, [])

    def score(self, ids, parts):
        def heads(n, _, inputs):
            joined = self.outputs[n] = inputs[0].clone()
            for head in (int(p.split("H")[1]) for p in parts if p.startswith(f"L{n} H")):
                own = slice(head * self.size, (head + 1) * self.size)
                joined[..., own] = self.taken[n][..., own]
            return joined

        def mlp(n, _, __, output):
            self.outputs[n, "mlp"] = output
            return self.taken[n, "mlp"] if f"L{n} MLP" in parts else output

        hooks = []
        for n, block in enumerate(self.model.transformer.h):
            hooks.append(block.attn.c_proj.register_forward_pre_hook(lambda *a, n=n: heads(n, *a)))
            hooks.append(block.mlp.register_forward_hook(lambda *a, n=n: mlp(n, *a)))
        logits = self.model(torch.tensor([ids])).logits[0, -1]
        for hook in hooks:
            hook.remove()
        return (logits[self.pair[0]] - logits[self.pair[1]]).item()

    def share(self, parts):
        return (self.score(self.ids, parts) - self.theirs) / (self.ours - self.theirs)


def test_effects_and_the_proof_equal_hooks_on_transformers(gpt2_folder):
    lm, ids, other = core.load(gpt2_folder), [5, 9, 20, 31, 40, 7], [5, 9, 77, 31, 88, 7]
    found, hooked = (
        core.circuit(lm, ids, 3, against=4, other=other),
        Hooked(gpt2_folder, ids, other, 3, 4),
    )
    assert (found.score, found.other_score) == pytest.approx((hooked.ours, hooked.theirs), abs=1e-4)
    assert found.effects == pytest.approx(
        {p: 1 - hooked.share([p]) for p in hooked.parts}, abs=1e-3
    )
    outside = [part for part in hooked.parts if part not in found.parts]
    assert found.recovered == pytest.approx(hooked.share(outside), abs=1e-3)
    assert found.without == pytest.approx(hooked.share(found.parts), abs=1e-3)


def test_gpt2s_indirect_object_circuit_has_the_published_heads(real_gpt2):
    other = IOI.replace(", John", ", Mary")
    found = core.circuit(real_gpt2, IOI, " Mary", against=" John", other=other)
    assert (found.score, found.other_score) == pytest.approx((2.006, -1.789), abs=0.002)
    published = {"L0 MLP": 0.87, "L8 H10": 0.29, "L10 H7": -0.23, "L7 H9": 0.2, "L7 H3": 0.2}
    published |= {"L9 H9": 0.17, "L5 H5": 0.17}
    assert {p: found.effects[p] for p in published} == pytest.approx(published, abs=0.006)
    assert set(published) <= set(found.parts) and len(found.parts) <= 40 and found.explains
    assert found.tokens[found.gazes["L9 H9"].looks_at] == " Mary"
    pair = map(real_gpt2.token_id, (" Mary", " John"))
    hooked = Hooked(
        downloaded("openai-community/gpt2"), *map(real_gpt2.encode, (IOI, other)), *pair
    )
    outside = [part for part in hooked.parts if part not in found.parts]
    assert found.recovered == pytest.approx(hooked.share(outside), abs=0.005)


def test_group_by_has_a_small_circuit_that_holds_on_fresh_queries(lm, copy_run):
    found = core.circuit(lm, PROMPT, "region")
    assert (" ".join(found.other[1:]), found.against) == (OTHER, "segment")
    assert found.explains and 0.8 <= found.recovered <= 1.2 and found.without < 0.2
    assert found.fresh.cases == 20 and found.fresh.held >= 14
    assert any((gaze.at, gaze.looks_at) == (11, 2) for gaze in found.gazes.values())
    assert "copy head" in core.circuit(core.load(copy_run), PROMPT).parts


def test_an_edge_carries_only_what_its_target_reads(lm):
    found, ours, theirs = core.circuit(lm, PROMPT), lm.activations(PROMPT), lm.activations(OTHER)
    edges = {(edge.source, edge.target): edge.effect for edge in found.edges}

    def lost(edit):
        logits = lm.edited(edit).activations(PROMPT)["logits"][-1]
        score = logits[lm.token_id("region")] - logits[lm.token_id("segment")]
        return (found.score - score.item()) / (found.score - found.other_score)

    change, block = theirs["L0.mlp.out"] - ours["L0.mlp.out"], lm.model.blocks[1]
    assert edges["L0 MLP", "logit"] == pytest.approx(
        lost(core.Edit("L1.out", "add", value=change)), abs=1e-4
    )
    output = block.mlp_down(
        torch.nn.functional.gelu(block.mlp_up(block.mlp_norm(ours["L1.mid"] + change)))
    )
    assert edges["L0 MLP", "L1 MLP"] == pytest.approx(
        lost(core.Edit("L1.mlp.out", "replace", value=output)), abs=1e-4
    )


def test_when_no_small_circuit_exists_it_says_so(run, cli, monkeypatch):
    monkeypatch.setattr(circuits, "most_parts", lambda _: 1)
    assert "No small circuit" in cli("why", "--checkpoint", run)


def test_the_other_prompt_is_a_telling_one_or_none(lm):
    def suggested(prompt, token):
        found = other_prompt(lm, lm.encode(prompt), lm.token_id(token))
        return found and lm.task.tokenizer.decode(found)

    assert suggested("select qty from sales where", "qty") == "SELECT region FROM sales WHERE"
    assert suggested("select", "region") is None
    assert core.circuit(lm, "select", "region", against="FROM").other is None


def test_gpt2_is_never_offered_the_same_word_spelled_another_way(real_gpt2):
    for prompt in ("Mary had a little", IOI):
        ids = real_gpt2.encode(prompt)
        token = int(real_gpt2.next_probs(ids).argmax())
        other = other_prompt(real_gpt2, ids, token)
        assert other or prompt != IOI
        for ours, theirs in zip(ids, other or ids, strict=True):
            words = {real_gpt2.vocabulary[one].strip().lower() for one in (ours, theirs)}
            assert ours == theirs or len(words) == 2
        assert not other or real_gpt2.next_probs(other).argmax() != token


@pytest.mark.parametrize("mode", ["zero", "mean", "even"])
def test_the_sweep_equals_switching_off_each_part_alone(copy_run, mode):
    lm = core.load(copy_run).without("0.1")
    effects = core.sweep_heads(lm, PROMPT, "region", mode, against="segment", mlps=True)
    assert len(effects) == 11 and effects[0].difference_after == min(
        e.difference_after for e in effects
    )
    for effect in (effect for effect in effects if (effect.layer, effect.head) != (0, 1)):
        how = "mean" if (effect.head, mode) == ("mlp", "even") else mode
        logits = lm.without(effect.layer, effect.head, how).trace(PROMPT).logits[-1]
        difference = logits[lm.token_id("region")] - logits[lm.token_id("segment")]
        assert effect.difference_after == pytest.approx(difference.item(), abs=1e-3)


def test_attribution_against_a_rival_sums_to_the_logit_difference(lm):
    logits = lm.trace(PROMPT).logits[-1]
    total = sum(core.attribute(lm, PROMPT, "region", against="city").parts.values())
    assert total == pytest.approx(
        (logits[lm.token_id("region")] - logits[lm.token_id("city")]).item(), abs=1e-4
    )


def test_patching_takes_several_changes_and_goes_by_part_too(lm):
    other = "SELECT city , MAX ( age ) FROM customers GROUP BY"
    found, circuit = core.patch(lm, PROMPT, other, "region"), core.circuit(lm, PROMPT, other=other)
    assert found.against == "city" and found.differences[-1][-1] == pytest.approx(
        found.difference_other, abs=1e-4
    )
    stream, where = lm.activations(other)["L0.out"], (torch.arange(12) == 6)[:, None]
    patched = lm.edited(core.Edit("L0.out", "replace", value=stream, where=where))
    assert found.patched[1][6] == pytest.approx(
        patched.next_probs(PROMPT)[lm.token_id("region")].item(), abs=1e-5
    )
    gap = found.difference - found.difference_other
    lost = {
        part: (found.difference - value) / gap for part, value in found.part_differences.items()
    }
    assert lost == pytest.approx(circuit.effects, abs=1e-4)


def test_any_part_is_switched_off_from_python_and_by_flag(lm, run, cli, refused):
    edited = replace(lm, model=core.load(run).model)
    edited.model.blocks[1].mlp_down.weight[:, 37] = 0
    torch.testing.assert_close(lm.without("1.mlp.37").next_probs(PROMPT), edited.next_probs(PROMPT))
    assert not lm.without("L0 MLP").activations(PROMPT)["L0.mlp.out"].any()
    found = json.loads(cli("explain", "--checkpoint", run, "--off", "0.mlp.mean", "--json"))
    expected = lm.without(0, "mlp", "mean").next_probs(PROMPT).tolist()
    assert list(found["next"].values()) == pytest.approx(expected, abs=1e-5)
    for off, cause in {
        "0.mlp.999": "no neuron 999",
        "7.mlp": "no MLP",
        "0.mlp.even": "only a head",
        "x": "LAYER.HEAD",
    }.items():
        assert cause in refused("why", "--checkpoint", run, "--off", off)


def test_a_copy_head_with_its_gate_at_the_mean_still_explains_the_answer(copy_run):
    found = core.circuit(core.load(copy_run).without("2.0.mean"), PROMPT, "region", other=OTHER)
    assert "copy head" in found.parts and found.effects["copy head"] > 0.9
    assert found.gazes["copy head"].at == len(found.tokens) - 1  # its only way to the logit


@pytest.mark.parametrize("residual", [True, False])
def test_the_neurons_of_an_mlp_that_is_switched_off_have_no_effect(lm, residual):
    model = Transformer(replace(lm.config, residual=residual)).eval().requires_grad_(False)
    model.load_state_dict(lm.model.state_dict())
    found = core.neuron_effects(replace(lm, model=model).without("1.mlp"), PROMPT, "region")
    assert max(abs(one.effect) for one in found if one.layer == 1) < 1e-4
    # With no residual stream, the first layer's only way out is through the second.
    assert any(abs(one.effect) > 1e-4 for one in found if one.layer == 0) == residual


def test_a_neurons_effect_contexts_and_tokens_are_measured(lm):
    def difference(model):
        logits = model.trace(PROMPT).logits[-1]
        return (logits[lm.token_id("region")] - logits[lm.token_id("city")]).item()

    top = core.neuron_effects(lm, PROMPT, "region", against="city")[0]
    site = f"L{top.layer}.mlp.neurons"
    assert top.effect == pytest.approx(
        difference(lm) - difference(lm.without(top.layer, "mlp", neuron=top.neuron)), abs=1e-4
    )
    assert top.activation == pytest.approx(
        lm.activations(PROMPT)[site][-1, top.neuron].item(), abs=1e-5
    )
    profile = core.describe_neuron(lm, 1, 5)
    context = next(one for one in profile.contexts if one.tokens[0] == "<s>")
    assert context.activation == pytest.approx(
        lm.activations(" ".join(context.tokens))["L1.mlp.neurons"][-1, 5].item(), abs=1e-4
    )
    loud = lm.edited(core.Edit("L1.mlp.neurons", "add", 5, torch.tensor(1e6)))
    logits = loud.trace(PROMPT).logits[-1] - lm.model.unembed(lm.model.final_norm.bias)
    assert (profile.promotes[0][0], profile.suppresses[0][0]) == tuple(
        lm.vocabulary[i] for i in (logits.argmax(), logits.argmin())
    )


def test_a_neuron_is_named_only_if_it_earns_it(run):
    untrained, built = core.load(run, 0), core.load(run, 0)
    block = built.model.blocks[0]
    block.attention.out.weight.zero_()
    pattern = block.mlp_norm(built.model.token_embedding[built.token_id("WHERE")])
    block.mlp_up.weight[3], block.mlp_up.bias[3] = pattern / 8, -4
    assert core.describe_neuron(built, 0, 3).label == "fires on WHERE"
    profiles = [core.describe_neuron(untrained, 1, neuron) for neuron in range(12)]
    assert all((p.label is None) == (min(p.precision, p.recall) < 0.8) for p in profiles)
    assert sum(p.label is None for p in profiles) >= 9


async def test_one_key_asks_why_and_enter_goes_to_the_part(run, lm, cli):
    found = core.circuit(lm, PROMPT)
    assert json.loads(cli("why", "--checkpoint", run, "--json"))["parts"] == found.parts
    async with driving(run) as app:
        await app.press("y")
        head = max((part for part in found.parts if "H" in part), key=found.effects.get)
        assert f"▸ {head} {found.effects[head]:.0%}" in inside(app.text)
        for key, page in zip("]]]][", [*EVIDENCE, "story", "attribution"], strict=True):
            await app.press({"]": "right_square_bracket", "[": "left_square_bracket"}[key])
            assert f"▸{page}" in app.text
        await app.press("escape")
        await app.press("enter")
        assert app.controller.subject.view == "tokens" and app.controller.update().head_name == head
        order = in_order(found)
        mlp = next(part for part in order if "MLP" in part)
        down = ["down"] * order.index(mlp)
        await app.press("Z", "y", *down, "x")
        assert f"{mlp} switched off" in app.text
        await app.press("X", "y", *down, "enter", "x")
        assert re.search(rf"ALTERED.*{mlp} \d+ switched off", app.text)
        await app.press("X", "y", "R", *"city", "enter")
        assert "to “city” (" in app.text


async def test_long_work_is_cancelled_by_escape(run, monkeypatch):
    def endless(*_, progress):
        while True:
            progress(0.5)

    monkeypatch.setattr(circuits, "find_circuit", endless)
    async with driving(run) as app:
        await app.pilot.press("y")
        await app.until("circuit… 50%")
        await app.press("escape")
        assert "Cancelled" in app.text


@pytest.mark.parametrize(("view", "helps"), [("sweep", True), ("about", False)])
def test_a_shorter_prompt_is_suggested_only_where_it_helps(run, monkeypatch, view, helps):
    def halfway(lane, doing, *rest):
        if lane == "slow":
            raise Pending(doing, 0.5)
        return ask(lane, doing, *rest)

    controller = controller_on(run)
    ask = controller.jobs.ask
    monkeypatch.setattr(controller.jobs, "ask", halfway)
    monkeypatch.setattr("tinysql_tui.screen.pane.LONG_PROMPT", 1)
    showing(controller, view).show(lambda subject: subject.but(unfolded=True))
    text = screen_of(controller, (200, 50))
    assert "esc cancels" in text and ("shorter prompt" in text) == helps


def test_a_swap_says_which_of_several_it_is():
    assert swapped([*"abcb"], [*"abca"]) == "“a” in place of “b” no. 2"
    assert swapped([*"abcb"], [*"axcx"]) == "“x” in place of “b”"
    assert swapped([*"abc"], [*"xyz"]) == "3 words changed, from “a” on"


def test_a_proof_convinces_only_if_it_is_clear_and_general(lm):
    general = circuits.Generality(20, 16, 1.0)
    sound = replace(
        core.circuit(lm, PROMPT), explains=True, score=1.0, other_score=0.0, fresh=general
    )
    assert convinces(sound) and convinces(replace(sound, fresh=None))
    for doubt in ({"explains": False}, {"fresh": replace(general, held=15)}):
        assert not convinces(replace(sound, **doubt))
