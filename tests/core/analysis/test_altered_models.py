"""Analyses of a model with edits in force, or parts switched off; and saying what is doubtful."""

import json
import shutil
from itertools import cycle
from pathlib import Path

import pytest
import torch

import core
from core.analysis.concepts import neurons
from core.data.corpus import Example
from core.evaluation.losses import loss_on
from core.runs.metrics import MetricsReader
from tests.helpers import PROMPT, controller_on, inside, screen_of, showing, wait_for
from tinysql_tui.inference.jobs import Jobs, Pending

OTHER = PROMPT.replace("region", "segment")


@pytest.mark.parametrize("site", ["L0.mid", "L1.in", "L1.attn.out", "final.norm", "logits"])
def test_the_shares_of_a_logit_add_up_whatever_is_edited(lm, site):
    edited = lm.edited(core.Edit(site, "replace", value=lm.activations(OTHER)[site][-1] * 1.5))
    logits, region, city = edited.trace(PROMPT).logits[-1], *map(lm.token_id, ("region", "city"))
    for rival, less in ((None, logits.mean()), ("city", logits[city])):
        found = core.attribute(edited, PROMPT, "region", against=rival)
        assert sum(found.parts.values()) == pytest.approx((logits[region] - less).item(), abs=1e-3)
        assert found.logit == pytest.approx(logits[region].item(), abs=1e-4)


def test_an_edit_that_fits_nothing_is_refused(lm):
    for site, unit in (("L0.attn.heads", 4), ("L0.attn.heads", -1), ("L0.mlp.neurons", 256)):
        with pytest.raises(core.TinySQLError, match=f"no unit {unit}"):
            lm.edited(core.Edit(site, "zero", unit))
    patched = lm.edited(core.Edit("L1.in", "replace", value=lm.activations(OTHER)["L1.in"]))
    with pytest.raises(core.TinySQLError, match="only prompts of one length"):
        patched.next_probs("select city")


def test_writing_goes_on_from_a_patched_prompt(lm):
    patched = lm.edited(core.Edit("L0.in", "replace", value=lm.activations(OTHER)["L0.in"]))
    (written,) = patched.generate(PROMPT, sampling=core.Sampling(0))
    (theirs,) = lm.generate(OTHER, sampling=core.Sampling(0))
    assert written.removeprefix(PROMPT) == theirs.removeprefix(OTHER) != " segment"


def test_a_part_that_is_off_is_in_no_circuit(lm):
    for name, mode in zip(core.circuit(lm, PROMPT).parts, cycle(["zero", "mean"])):
        found = core.circuit(lm.without(name, mode=mode), PROMPT, "region")
        assert name not in (*found.parts, *found.effects) and found.against == "segment"


def test_the_app_and_core_choose_the_same_rival(run, lm):
    prompt = PROMPT.replace("region", "quarter")
    state = showing(controller_on(run, prompt), "neurons").update()
    assert state.rival != lm.next_probs(prompt).argsort()[-2]
    assert core.circuit(lm, prompt).against == lm.vocabulary[state.rival]
    assert core.neuron_effects(lm, prompt, "quarter") == core.neuron_effects(
        lm, prompt, "quarter", against=state.rival
    )


def test_another_prompt_that_no_longer_fits_is_not_quietly_replaced(run, lm):
    controller = showing(controller_on(run, PROMPT), "why")
    controller.subject = controller.subject.but(other=tuple(lm.encode(OTHER))).at(8)
    assert "has 12 tokens, and this one has 9" in inside(screen_of(controller))


def test_a_layers_neurons_are_measured_once(lm):
    core.describe_neuron(lm.without(0, 0), 1, 0)
    before = neurons._on_ordinary_input.cache_info().misses
    core.describe_neuron(lm.without(0, 1), 1, 1)
    assert neurons._on_ordinary_input.cache_info().misses == before


def test_a_near_tie_is_called_one(run, lm, cli):
    first, second = lm.next_probs("select").log().topk(2).values
    assert first - second < 0.5 and core.circuit(lm, "select").near_tie
    assert "tie" in cli("why", "--checkpoint", run, "--prompt", "select")
    assert not core.circuit(lm, PROMPT).near_tie


def test_a_token_typed_without_its_space_is_pointed_out(gpt2_folder, cli):
    lm = core.load(gpt2_folder)
    probs, ids = lm.next_probs("the"), lm.task.tokenizer.ids
    ratios = {t: probs[ids[f" {t}"]] / probs[ids[t]] for t in ids if f" {t}" in ids}
    for token, warned in (
        (max(ratios, key=ratios.get), True),
        (min(ratios, key=ratios.get), False),
    ):
        cli("explain", "--checkpoint", gpt2_folder, "--prompt", "the", "--token", token)
        assert (f"may mean ' {token}'" in cli.err) == warned


def test_a_log_that_another_tool_rewrote_is_read_whole_and_a_damaged_line_is_named(run, cli):
    log = shutil.copytree(run, Path("run")) / "metrics.jsonl"
    points = list(map(json.loads, log.read_text().splitlines()))
    rewritten = [json.dumps(point, sort_keys=True, separators=",:") for point in points]
    log.write_text("\r\n".join(rewritten))
    history = MetricsReader(log).read()
    assert history.scores == [point for point in points if point["kind"] == "score"]
    assert len(history.steps) == 160 and not history.problem
    log.write_text("\n".join([*rewritten[:6], "{oops", *rewritten[7:]]))
    assert "Line 7 of metrics.jsonl" in inside(screen_of(controller_on("run")))
    cli("compare", "run")
    assert "line 7 of metrics.jsonl" in cli.err


def test_a_fault_of_our_own_keeps_its_traceback():
    def divide(_):
        return 1 / 0

    with pytest.raises(ZeroDivisionError):
        Jobs(background=False).ask("quick", "", "question", None, divide)
    jobs = Jobs()
    with pytest.raises((Pending, core.TinySQLError)):
        jobs.ask("quick", "", "question", None, divide)
    assert "in divide" in "".join(wait_for(lambda: jobs.tracebacks))
    jobs.close()


def by_position(x):
    return x * torch.linspace(2, -1, x.shape[1])[:, None]


@pytest.mark.parametrize("site", ["L0.out", "logits"])
def test_a_function_of_the_position_gives_what_whole_passes_do(lm, site):
    edited, greedy = lm.edited(core.Edit(site, by_position)), core.Sampling(0)
    prompts = [lm.encode(text) for text in ("select city", PROMPT, "select region ,")]
    for ids, together in zip(prompts, edited.continued(prompts, 1, 5, greedy), strict=True):
        written = list(ids)
        while len(written) < len(ids) + 5 and written[-1] != lm.tokenizer.stop:
            written.append(int(edited.trace(written).logits[-1].argmax()))
        assert next(edited.sample(ids, 1, 5, greedy, 0)) == written == ids + together
    nats = [
        -edited.trace(ids[:at]).logits[-1].log_softmax(-1)[ids[at]].item()
        for ids in prompts
        for at in range(1, len(ids))
    ]
    loss = loss_on(edited, [Example(tuple(ids), 1) for ids in prompts])
    assert loss == pytest.approx(sum(nats) / len(nats), abs=1e-3)
    for ids, logits in zip(prompts, core.collect(edited, prompts, "logits"), strict=True):
        assert torch.allclose(logits, edited.trace(ids).logits, atol=1e-3)


def test_a_patch_of_the_prompt_lasts_beside_a_function(lm):
    patched = lm.edited(core.Edit("L0.in", "replace", value=lm.activations(OTHER)["L0.in"]))
    both = patched.edited(core.Edit("L1.out", lambda x: x))
    assert both.generate(PROMPT, 20) == patched.generate(PROMPT, 20)
