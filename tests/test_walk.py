"""The forward pass, stage by stage: every sum shown must give the model's own number."""

import math
import re
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import core
from core.analysis.lens import guesses_from
from core.analysis.source_lines import source_lines
from core.analysis.stages import stages_of, stream_after
from core.analysis.walk import Walk
from tests.helpers import PROMPT, controller_on, driving, inside, screen_of, showing
from tinysql_tui.drawing.palette import NO_COLOR
from tinysql_tui.panes.inside.forward import at_stage
from tinysql_tui.text.wording import signed

MODELS = ["run", "copy_run", "text_run", "gpt2_folder"]


def check_every_sum(lm, ids, at):
    parameters, seen = 0, lm.activations(ids)
    for stage in stages_of(lm.config):
        working = Walk(lm, ids, at, stage.layer or 0).working(stage, head=1)
        parameters += working.parameters
        values = working.output.values
        if stage.kind not in ("id", "scores", "copy-scores"):
            own = (
                seen[stage.site][1 * stage.by_head, at]
                if seen[stage.site].ndim == 3
                else seen[stage.site][at]
            )
            own = own.softmax(-1) if stage.kind == "probs" else own
            torch.testing.assert_close(values, own[: len(values)], atol=1e-4, rtol=1e-4)
        for index in {0, 1 % len(values), len(values) - 1, int(values.argmax())}:
            sum_ = working.arithmetic(index)
            assert sum_.result == pytest.approx(values[index].item(), abs=2e-4), stage
            assert sum(term.value for term in sum_.terms(3)) == pytest.approx(sum_.total)
            assert all(
                t.value == pytest.approx(math.prod(t.factors)) for t in sum_.terms(5) if t.factors
            )
            assert lm.knockouts or "switched off" not in dict(sum_.then)
    assert parameters == lm.config.parameters


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("altered", [False, True])
def test_every_sum_gives_the_models_own_number(request, model, altered):
    lm = core.load(request.getfixturevalue(model))
    if altered:
        lm = lm.without("0.1.even").without("0.0").without("0.mlp.1").without(*lm.heads[-1])
        lm = lm.without(lm.config.layers - 1, "mlp", "mean")
    ids = lm.window(lm.task.examples[0])
    for at in (2, len(ids) - 1):
        check_every_sum(lm, ids, at)


def test_the_guess_at_each_point_is_the_lenss(lm):
    ids, lens = lm.encode(PROMPT)[:6], core.logit_lens(lm, PROMPT).probs[:, 5]
    for stage in stages_of(lm.config):
        row = {("position", None): 0, ("q", 1): 1, ("mlp-add", 1): 2, ("probs", None): 2}
        if (at := row.get((stage.kind, stage.layer))) is not None:
            site = stream_after(stage, lm.config)
            guess = guesses_from(lm, ids, ("L0.in", site))[site]
            torch.testing.assert_close(guess, lens[at], atol=1e-5, rtol=0)


def test_the_source_shown_is_the_source(copy_run):
    plain = core.load(copy_run).config
    other = replace(
        plain, copy_head=False, positions="rotary", mlp="gated", parallel=True, residual=False
    )
    for stage, config in ((s, one) for one in (plain, other) for s in stages_of(one)):
        lines = source_lines(stage.kind, config)
        assert lines
        for file, number, text in lines:
            written = (Path(core.__file__).parents[1] / file).read_text("utf-8").splitlines()
            assert written[number - 1].strip() == text


@pytest.mark.parametrize("model", MODELS)
def test_every_stage_shows_its_purpose_its_sum_and_its_source(request, model):
    controller = showing(controller_on(request.getfixturevalue(model)), "forward")
    prediction = controller.update().prediction
    for stage in stages_of(prediction.lm.config):
        controller.subject = at_stage(controller.subject, stage).but(number=0, key=0, highlight=0)
        walk = Walk(prediction.lm, prediction.reading.ids, prediction.at, stage.layer or 0)
        number = signed(walk.working(stage, 0, 0).output.values[0].item())
        for size in ((80, 24), (140, 42), (40, 12)):
            shown = inside(screen_of(controller, size))
            if size[0] >= 80:
                assert all(word in shown for word in stage.purpose.split())
                assert re.search(r"core/\w+(/\w+)?\.py:\d+", shown) and "param" in shown
                assert stage.kind == "id" or shown.count(number) >= 2, shown
    assert re.search("[+*█]{2}|[-=#]{2}", screen_of(controller, palette=NO_COLOR))


async def test_keys_walk_the_stages_pick_a_number_and_list_its_terms(run, lm):
    async with driving(run) as app:
        await app.press("4", *["down"] * 4, "l", "h")
        query = lm.activations(PROMPT)["L1.attn.q"][1, -1]
        index = (int(query.abs().argmax()) + 1) % 16
        await app.press("right_square_bracket")
        assert "L1 H1 q" in app.text and f"channel {index} = {query[index]:+.3f}" in app.text
        await app.press("enter", "end")
        assert "channel 63" in app.text and f"{query[index]:+.3f}" in app.text
        await app.press("enter", "3", "v", "left", "enter")
        assert "L1 H1 scores" in app.text
