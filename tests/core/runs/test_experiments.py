"""Taking the transformer apart, and comparing what is left."""

import json
from pathlib import Path

import pytest
import torch

import core
from core.runs.folder import RunFolder
from tests.core.analysis.test_walk import check_every_sum
from tests.helpers import PROMPT, controller_on, driving, resume, same_weights, screen_of, train
from tests.tinysql_tui.panes.test_every_view import Expected, check

PIECES = [
    {"positions": "rotary", "norm": "rms", "mlp": "gated"},
    {"positions": "none", "norm": "none", "mlp": "none", "copy_head": True},
    {"residual": False},
    {"residual": False, "mlp": "none", "positions": "rotary"},
]


@pytest.mark.parametrize("pieces", PIECES, ids=str)
def test_each_variant_resumes_and_every_view_is_true_of_it(pieces, few_queries):
    options = {"source": few_queries, "layers": 2, "steps": 4, "snapshots": 2, **pieces}
    run = train("run", stop_at=2, **options)
    assert resume(run) == "finished" and same_weights(run, train("whole", **options))
    lm, ids = core.load(run), core.load(run).encode(PROMPT)
    check_every_sum(lm, ids, 9)
    found, logits = (
        core.attribute(lm, PROMPT, "region"),
        core.logit_lens(lm, PROMPT).probs[-1, -1].log(),
    )
    assert sum(found.parts.values()) == pytest.approx(
        (logits[lm.token_id("region")] - logits.mean()).item(), abs=1e-4
    )
    check(controller_on(run), Expected(run, ids, 11), [(80, 24)])


def test_one_layer_with_no_positions_cannot_tell_order(cli):
    for positions in ("none", "rotary"):
        cli(
            "train",
            "--size",
            "nano",
            "--steps",
            1,
            "--positions",
            positions,
            "--checkpoint",
            positions,
        )
        one, other = (
            core.load(positions).next_probs(p) for p in ("select city , age", ", city select age")
        )
        assert torch.allclose(one, other, atol=1e-7) == (positions == "none")
        assert "embed.position" not in core.load(positions).activations(PROMPT)


def test_compare_trains_what_is_missing_and_holds_all_else_equal(cli, few_queries):
    flags = "compare", "--data", few_queries.data[0], "--size", "nano", "--steps", 3, "--seeds", 2
    found = json.loads(cli(*flags, "--vary", "copy-head=no,yes", "--json"))
    assert found["differing"] == ["copy_head"] and "reused" not in cli.err
    for group, copies in zip(found["groups"], (False, True), strict=True):
        records = [RunFolder(Path(run)).read_record().settings for run in group["runs"]]
        assert [(s.seed, s.steps, s.copy_head) for s in records] == [(0, 3, copies), (1, 3, copies)]
        kl = sorted(core.evaluate(core.load(run), 1).model.kl for run in group["runs"])
        assert group["results"]["kl"] == pytest.approx([sum(kl) / 2, *kl], abs=1e-4)
    out = cli(*flags, "--vary", "residual=yes,no")
    assert cli.err.count("reused") == 2 and "has the smallest gap to perfect" in out
    assert "● residual: yes" in out and "▲ residual: no" in out
    assert f"{found['groups'][0]['results']['kl'][0]:.3f}" in out


def test_a_default_that_would_change_the_steps_is_held_too():
    from core.runs.comparison import experiment
    from core.settings import Settings

    for vary in ("size=nano,tiny", "copy-head=no,yes", "recipe=fast,classic"):
        assert {settings.steps for settings in experiment(Settings(), vary, 1).values()} == {110}


def test_existing_runs_are_compared_by_exactly_what_differs(cli, refused, few_queries):
    train("a", source=few_queries, steps=2)
    train("b", source=few_queries, steps=3, norm="rms", seed=4, context=64)
    assert json.loads(cli("compare", "a", "b", "--json"))["differing"] == ["steps", "norm"]
    for arguments, cause in {
        "--vary colour=a,b": "positions",
        "--vary norm=layer,big": "--norm must",
        "--vary layers=a,b": "numbers",
        "a b --steps 3": "--vary",
        "a c": "c does not",
    }.items():
        assert cause in refused("compare", *arguments.split())


async def test_the_app_runs_an_experiment(few_queries, monkeypatch):
    monkeypatch.setattr("tinysql_tui.screen.dialogs.compare.SEEDS", 1)
    async with driving(train("run", source=few_queries, steps=2)) as app:
        await app.press("N", *"resid", "enter")
        await app.until(lambda: "residual: no" in app.text and "to train" not in app.text)
        await app.until("but one seed cannot")
        assert [core.load(run).config.residual for run in app.controller.subject.compared] == [
            True,
            False,
        ]


def test_the_loss_above_the_floor_is_on_a_log_scale(run):
    controller = controller_on(run)
    controller.subject = controller.subject.but(rescaled=("loss",))
    screen, last = screen_of(controller), controller.run.history.scores[-1]
    assert f"validation − floor {last['val_loss'] - controller.run.record.floor:.4f}" in screen
    assert "log scale" in screen and f"KL {last['kl']:.4f}" in screen
