"""The forward pass, stage by stage: every sum shown must give the model's own number."""

import math
import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch.nn import functional as F

import core
from core.analysis.concepts.naming import Name
from core.analysis.concepts.neurons import Context, NeuronProfile
from core.analysis.walk.lens import guesses_from
from core.analysis.walk.source_lines import source_lines
from core.analysis.walk.stages import stages_of, stream_after
from core.analysis.walk.working import Walk
from tests.helpers import PROMPT, controller_on, driving, inside, screen_of, showing
from tests.plain_model import plain_pass, random_model, task_of
from tinysql_tui.drawing.palette import NO_COLOR
from tinysql_tui.panes.diagram import ForwardState, at_stage
from tinysql_tui.panes.inside.lens import Lens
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
        controller.subject = ForwardState.put(at_stage(controller.subject, stage), number=0).but(
            key=0, highlight=0
        )
        walk = Walk(prediction.lm, prediction.reading.ids, prediction.at, stage.layer or 0)
        number = signed(walk.working(stage, 0, 0).output.values[0].item())
        for size in ((80, 24), (140, 42), (40, 12)):
            shown = inside(screen_of(controller, size))
            if size[0] >= 80:
                assert all(word in shown for word in stage.purpose.split())
                assert re.search(r"core/\w+(/\w+)?\.py:\d+", shown) and "param" in shown
                assert stage.kind in ("id", "embed") or shown.count(number) >= 2, shown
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


def test_each_sentence_says_what_the_stage_did_to_this_token(run, lm):
    controller, seen = showing(controller_on(run), "forward"), lm.activations(PROMPT)
    ids, lens = lm.encode(PROMPT), core.logit_lens(lm, PROMPT).probs[:, -1]
    scores = seen["L1.attn.k"][0] @ seen["L1.attn.q"][0, -1] / math.sqrt(lm.config.head_size)
    best, share = f"“{lm.vocabulary[ids[scores.argmax()]]}”", f"{scores.softmax(0).max():.0%}"
    guesses = [f"“{lm.vocabulary[row.argmax()]}” ({row.max():.0%})" for row in lens]
    cosines = torch.cosine_similarity(lm.model.token_embedding, lm.model.token_embedding[ids[-1]])
    for kind, said in {
        "id": f"“BY” is just the number {ids[-1]}:",
        "embed": f"similar list is “{lm.vocabulary[cosines.argsort()[-2]]}”",
        "q": f"best match that of {best}",
        "scores": f"key of {best} (what that token offers), with a score of {scores.max():+.1f}",
        "softmax": f"the most, {share}, to {best}",
        "values": f"{share} of it comes from {best}",
        "attn-add": f"goes from {guesses[1]} to",
        "neurons": f"{(seen['L1.mlp.neurons'][-1] > 0).sum()} of {lm.config.neurons} neurons fire",
        "mlp-add": f"to {guesses[2]}.",
        "probs": f"“region”, with a probability of {lens[-1].max():.1%}",
    }.items():
        controller.subject = ForwardState.put(controller.subject, stage=kind).but(layer=1)
        assert said in inside(screen_of(controller))


def test_a_short_pane_keeps_a_term_of_the_score(run, lm):
    controller, seen = showing(controller_on(run), "query-key"), lm.activations(PROMPT)
    controller.subject = controller.subject.but(key=2)
    products = seen["L0.attn.q"][0, -1] * seen["L0.attn.k"][0, 2]
    largest = int(products.abs().argmax())
    for height in range(18, 25):
        shown = inside(screen_of(controller, (80, height)))
        assert f"channel {largest} " in shown and signed(products[largest].item()) in shown
        assert "÷ √16" in shown


def test_surprise_is_shown_in_the_losss_unit(run, lm):
    nats = -lm.next_probs("select")[lm.token_id("city")].log()
    screen = screen_of(controller_on(run, "select city"), (120, 36))
    assert f"surprise at city: {nats:.2f} nats" in screen and "bits" not in screen


def test_the_lens_names_the_last_layer_to_change_its_mind():
    task = task_of(["a b c"])
    width = len(task.tokenizer.vocabulary)
    lm = random_model(task, layers=4, heads=1, width=width, norm="none")
    for weights in lm.model.parameters():
        weights.zero_()
    for layer, (token, size) in enumerate([("b", 3), ("c", 9), ("b", 27), ("b", 1)]):
        lm.model.block(layer).mlp_down.bias[lm.token_id(token)] = size
    lm.model.unembedding.copy_(torch.eye(*lm.model.unembedding.shape))
    ids = tuple(lm.encode("a"))
    state = SimpleNamespace(
        here="a",
        highlight=lm.token_id("b"),
        word=lm.vocabulary.__getitem__,
        prediction=SimpleNamespace(prompt=ids),
        ask=lambda _, work, *arguments: work(lm, *arguments),
    )
    assert "layer 2 that changes the best guess from c to b" in Lens().sentence(state)


def test_the_lens_names_the_layer_from_which_the_answer_stays_the_best(run, lm):
    streams = torch.stack(plain_pass(lm, lm.encode(PROMPT)).streams)[:, -1]
    norm, bias = lm.model.final_norm, lm.model.output_bias
    normed = F.layer_norm(streams, streams.shape[1:], norm.weight, norm.bias)
    best = F.linear(normed, lm.model.unembedding, bias).argmax(-1).tolist()
    layer = next(n for n in range(len(best)) if set(best[n:]) == {lm.token_id("region")}) - 1
    controller = showing(controller_on(run), "lens")
    said = f"layer {layer} that changes the best guess from “{lm.vocabulary[best[layer]]}”"
    assert said in inside(screen_of(controller))
    controller.subject = controller.subject.but(highlight=lm.token_id("qty"))
    assert "guesses “region”, not “qty”" in inside(screen_of(controller))


@pytest.mark.parametrize(
    ("texts", "said"),
    [
        (
            ["a GROUP BY", "b GROUP BY", "c LIMIT 5"],
            "2 of its 3 strongest firings are on “GROUP BY”",
        ),
        (
            ["a GROUP BY x", "b GROUP BY y"],
            "2 of its 2 strongest firings come right after “GROUP BY”",
        ),
        ([], "never fired"),
    ],
)
def test_a_neuron_is_described_by_what_its_strongest_firings_share(run, monkeypatch, texts, said):
    profile = NeuronProfile([Context(text.split(), 1.0) for text in texts], [], [], None, 0, 0, 9)
    monkeypatch.setattr(core, "describe_neuron", lambda *_, **__: profile)
    for has_a_name in (False, True):  # which is then said instead
        monkeypatch.setattr(Name, "earned", has_a_name)
        screen = inside(screen_of(showing(controller_on(run), "neurons"), (140, 42)))
        assert (said in screen) != has_a_name
