"""The step that is shown is the step that the trainer takes."""

import json
from pathlib import Path

import pytest
import torch
from torch.nn import functional as F

import core
from core.model.sites import Sites
from core.runs.folder import Control, RunFolder
from core.runs.next_step import next_step
from core.settings import Settings
from tests.helpers import PROMPT, controller_on, driving, inside, resume, screen_of, showing, train
from tinysql_tui.panes.training.step_history import PHASES, StepState
from tinysql_tui.screen.commands import COMMANDS


def step_of(run, step=None):
    return next_step(core.load(run, step), RunFolder(Path(run)))


def logged_step(run, number):
    points = map(json.loads, Path(run, "metrics.jsonl").read_text().splitlines())
    return next(p for p in points if (p["kind"], p["step"]) == ("step", number))


@pytest.mark.parametrize("at", [0, 3])
@pytest.mark.parametrize("kind", ["queries", "classic", "text"])
def test_it_is_the_trainers_own_and_looking_changes_nothing(kind, at, few_queries, verse):
    options = {
        "queries": {"source": few_queries, "copy_head": True},
        "classic": {"source": few_queries, "recipe": "classic", "batch": 4},
        "text": {"source": verse, "dropout": 0.2, "context": 8},
    }[kind]
    run = train("run", stop_at=3, steps=5, snapshots=30, **options)
    files = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    shown = step_of(run, at)
    assert files == {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    resume(run)
    taken, logged = core.load(run, at + 1).model.state_dict(), logged_step(run, at + 1)
    assert shown.exact and all(
        map(torch.equal, shown.after.model.state_dict().values(), taken.values())
    )
    assert (shown.report.loss, shown.report.grad_norm) == (logged["loss"], logged["grad_norm"])
    losses = [loss for example in shown.examples for loss in example.losses]
    assert sum(losses) / len(losses) == pytest.approx(logged["loss"], abs=1e-4)
    assert all(change.after == taken[change.name][change.where] for change in shown.weights)


def test_without_the_optimizers_memory_it_is_a_plain_step_on_the_real_batch(run):
    at = core.snapshots(run)[3]
    shown = step_of(run, at)
    assert not shown.exact and shown.report.loss == logged_step(run, at + 1)["loss"]
    for change in shown.weights:
        assert change.after - change.before == pytest.approx(-0.1 * change.gradient, abs=2e-7)
    assert shown.losses[1] < shown.losses[0]


def test_the_gradients_are_autograds_and_start_as_predicted_minus_target(few_queries, monkeypatch):
    monkeypatch.setattr("core.training.recipes.quickest_dtype", lambda _: torch.float32)
    run = train("run", source=few_queries)
    shown, model, sites = step_of(run), core.load(run).model.requires_grad_(), Sites(["*"])
    batch = shown.taught
    loss = batch.cross_entropy(model(batch.ids, batch.positions, batch.visible, site=sites))
    gradients = dict(
        zip(sites.seen, torch.autograd.grad(loss, [*sites.seen.values()]), strict=True)
    )
    assert shown.gradients == pytest.approx(
        {n: gradients[n].norm().item() for n in shown.gradients}, rel=1e-3
    )
    place = shown.examples[5].places[2]
    share = batch.weights[batch.places == place].sum() / batch.weights.sum()
    error = shown.probs[place] - shown.target(place)
    torch.testing.assert_close(gradients["logits"].flatten(0, 1)[place], error * share)


@pytest.mark.parametrize("model", ["copy_run", "text_run"])
def test_every_phase_shows_its_numbers(request, model):
    run = request.getfixturevalue(model)
    controller, step = showing(controller_on(run), "step"), step_of(run)
    state, (ids, places, losses, *_), weight = (
        controller.update(),
        step.examples[0],
        step.weights[0],
    )
    error = step.probs[places[1]] - step.target(places[1])
    expected = {
        "batch": [" ".join(map(state.label, ids[:3])), " ".join(map(state.label, ids[1:4]))],
        "loss": [f"{losses[0]:.1f} {losses[1]:.1f}", f"{step.report.loss:.3f}"],
        "error": [f"{error[error.abs().argmax()]:+.5f}", "draws on how often"],
        "backward": [f"{step.gradients['L0.in']:.2g}", f"{step.gradients['L0.attn.v']:.2g}"],
        "update": [f"{weight.before:+.6f} − 0.1 ×", f"= {weight.after:+.6f}", "textbook's"],
        "result": [f"{step.after.next_probs(state.prediction.prompt).max():.5f}", "textbook's"],
        "history": [
            f"largest was {max(logged_step(run, step.number - 1)['layer_grad_norms']):.3g}"
        ],
    }
    for phase in PHASES:
        controller.subject = StepState.put(controller.subject, phase=phase)
        screen_of(controller, (40, 12))
        for size in ((80, 24), (140, 42)):
            shown = inside(screen_of(controller, size))
            assert [text for text in expected[phase] if text not in shown] == [], shown


async def test_a_paused_run_shows_each_step_before_it_is_taken(few_queries):
    controller = controller_on("", background=True)
    controller.new_run(Settings(few_queries, "nano", steps=9), Control(paused=True))
    async with driving(controller=controller) as app:
        await app.until("Paused.")
        await app.press("v", "end", "up", "S")
        await app.until(lambda: "step 2 takes" in app.text and "plain" not in app.text)
        promised = app.text
        await app.press("S")
        await app.until("step 3 takes")
        assert f"{controller.update().lm.next_probs(PROMPT).max():.5f}" in promised


@pytest.mark.parametrize("kind", ["queries", "text"])
def test_the_textbook_step_is_torchs_cross_entropy_and_sgd(kind, few_queries, verse, monkeypatch):
    monkeypatch.setattr("core.training.recipes.quickest_dtype", lambda _: torch.float32)
    options = {"queries": {"source": few_queries}, "text": {"source": verse, "context": 8}}[kind]
    run = train("run", steps=2, clip=0.01, dropout=0.0, **options)
    shown = next_step(core.load(run, 0), RunFolder(run), textbook=True)
    assert [one.ids for one in shown.examples] == [one.ids for one in step_of(run, 0).examples]
    model = core.load(run, 0).model.requires_grad_()
    rows = [torch.tensor(example.ids) for example in shown.examples]
    logits = torch.cat([model(row[None, :-1])[0] for row in rows])
    targets = torch.cat([row[1:] for row in rows])
    loss = F.cross_entropy(logits, targets)
    loss.backward()
    torch.optim.SGD(model.parameters(), lr=0.1).step()
    torch.testing.assert_close(shown.after.model.state_dict(), model.state_dict())
    assert shown.losses[1] < shown.losses[0] == pytest.approx(loss.item(), abs=1e-5)
    places = [place for example in shown.examples for place in example.places]
    one_hot = F.one_hot(targets, logits.shape[1]).float()
    assert torch.equal(torch.stack([shown.target(place) for place in places]), one_hot)
    assert shown.counted and not shown.exact


def test_the_textbook_step_follows_the_highlighted_token(run):
    controller = showing(controller_on(run, "SELECT region FROM"), "step")
    lm = core.load(run, 0)
    read, token = lm.token_id("FROM"), lm.token_id("sales")
    controller.subject = StepState.put(controller.subject.at_snapshot(0), phase="error").but(
        highlight=token
    )
    assert "draws on how often" in inside(screen_of(controller))
    COMMANDS["scale"].action(controller)
    shown = inside(screen_of(controller))
    assert (
        "After “FROM” came “sales”" in shown and "target is 1, so its score is pushed up" in shown
    )

    examples = [one.ids for one in step_of(run, 0).examples]
    came = sum(ids[ids.index(read) + 1] == token for ids in examples)
    expected = sum(lm.next_probs(ids[: ids.index(read) + 1])[token] for ids in examples)
    controller.subject = StepState.put(controller.subject, phase="result")
    shown = inside(screen_of(controller, (140, 42)))
    before = lm.next_probs("SELECT region FROM")[token]
    assert f"takes “sales” from {before:.5f} up to" in shown
    assert f"followed “FROM” {came} times, where the model expected {expected:.1f}" in shown
    assert shown.index(f"sales {before:.5f}") < shown.index("customers")
