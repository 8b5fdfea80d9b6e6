import json
import shutil
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import core
from core.analysis.movement import movement, trained_weights
from core.errors import TinySQLError
from core.model.sampling_options import Sampling
from core.runs.folder import RunFolder
from core.stages.words import Log
from core.tasks.source import Source
from tests.helpers import controller_on, driving, inside, lines, screen_of, showing, train
from tests.tinysql_tui.staged import staged
from tinysql_tui.inference.request import ModelRef
from tinysql_tui.lessons.lesson import read_lesson
from tinysql_tui.lessons.player import Player
from tinysql_tui.lessons.sharing import share
from tinysql_tui.panes import VIEWS
from tinysql_tui.state.runs import Runs


@pytest.fixture(scope="module")
def first(tmp_path_factory, few_queries):
    return train(tmp_path_factory.mktemp("runs") / "first", source=few_queries, steps=30)


@pytest.fixture(scope="module")
def tuned(first):
    source = Source(pairs=lines(first.parent / "pets.jsonl"))
    further = {"start": str(first), "lora": 2, "replay": 0.25, "batch": 8, "lr": 0.05}
    return train(first.parent / "tuned", source=source, **further)


def numbers(controller, view, **changes):
    staged(controller, view=view, **changes)
    return VIEWS[view].numbers(controller.update())


def test_the_first_model_is_pinned_only_while_its_run_is_open(first, tuned, cli):
    controller = controller_on(tuned)
    assert "the model before fine-tuning: first" in (
        screen := screen_of(showing(controller, "bars"))
    )
    assert "before" in inside(screen) and "ALTERED" not in screen
    controller.reset()
    assert controller.subject.pinned == ModelRef(str(tuned), 0)
    controller.open(str(first))
    assert controller.subject.pinned is None
    cli("export", "--checkpoint", tuned, "--out", "bars")
    assert "pinned" in json.loads(Path("bars.json").read_text())["numbers"]


def test_attention_is_shown_beside_the_first_models_own(first, tuned):
    ids = core.load(first).encode("SELECT region , SUM (")
    ours, theirs = controller_on(tuned, ids), controller_on(first, ids)
    found, before = numbers(ours, "tokens", head=1), numbers(theirs, "tokens", head=1)["weights"]
    assert found["pinned"] == pytest.approx(before, abs=1e-5) != found["weights"]
    assert "before" in inside(screen_of(showing(ours, "matrix")))


@pytest.mark.parametrize(("rise", "advised"), [(0.05, False), (1.0, True)])
def test_replay_is_advised_only_once_it_has_forgotten(tuned, rise, advised):
    controller = controller_on(tuned)
    start, *_, end = controller.run.history.scores
    end["old_loss"] = start["old_loss"] + rise
    text = inside(screen_of(controller))
    assert f"old data from {start['old_loss']:.2f} to {end['old_loss']:.2f}" in text
    assert ("replay more" in text) == advised


def test_an_old_prompt_is_continued_before_and_now(first, tuned):
    controller, base = controller_on(tuned), core.load(first)
    before, *_, now = (score["old_sample"] for score in controller.run.history.scores)
    whole = base.generate(before["prompt"], tokens=12, sampling=Sampling(0))[0]
    assert whole.split()[:8] == f"{before['prompt']} {before['text']}".split()[:8]
    text = inside(screen_of(controller))
    assert f"Before: {before['prompt']} ▸" in text and now["prompt"] == before["prompt"]
    before["text"], now["text"] = "a ) FROM t WHERE b", "a ) FROM t LIMIT 1"
    text = inside(screen_of(controller))
    assert "▸ … t WHERE b" in text.partition("Now:")[0] and "▸ … t LIMIT 1" in text


def test_forgetting_is_not_claimed_from_a_models_own_writing(tuned):
    run = controller_on(tuned).run
    scores = [{"step": step, "val_loss": 1, "old_loss": 1 + step} for step in (0, 5)]
    said = run.stage.sentence(Log(replace(run.record.plan, own_writing=True), scores))
    assert "own writing from 1.00 to 6.00" in said and "forgot" not in said


@pytest.mark.parametrize(("tokens", "announced"), [(50, False), (50_000, True)])
def test_overfitting_is_announced_only_beyond_the_noise(first, tokens, announced):
    run = controller_on(first).run
    for score, loss in zip(run.history.scores, (5, 2, 2.2), strict=True):
        score |= {"val_loss": loss, "val_tokens": tokens}
    for step in run.history.steps:
        step["loss"] = 1
    assert (run.overfitted_after is not None) == announced


def test_a_step_tells_questions_and_replayed_examples_from_the_rest(tuned):
    controller = controller_on(tuned)
    batch = numbers(controller, "step")["batch"]
    assert sum(one["replayed"] for one in batch) == 2  # a quarter of 8
    assert all(bool(one["given"]) != one["replayed"] for one in batch)
    assert "target ╱╱╱" in inside(screen_of(controller))


def test_movement_is_the_change_over_the_size(first, tuned):
    lm, before = core.load(tuned), core.load(tuned, 0)
    weights, names = lm.model.state_dict(), ("blocks.0.mlp_up", "blocks.0.mlp_down")
    change = torch.cat([(weights[f"{n}.lora_b"] @ weights[f"{n}.lora_a"]).flatten() for n in names])
    old = torch.cat([core.load(first).model.state_dict()[f"{n}.weight"].flatten() for n in names])
    moved = movement(lm, before)
    assert moved["L0 MLP"] == pytest.approx((change.norm() / old.norm()).item(), rel=1e-4)
    assert moved["embeddings"] == moved["output"] == 0 < moved["L0 attention"]
    new_words = len(lm.vocabulary) - len(core.load(first).vocabulary)
    adapter = 2 * ((32 + 96) + (32 + 32) + 2 * (32 + 128))
    assert trained_weights(lm)[0] == adapter + new_words * (32 + 32 + 1)
    assert numbers(controller_on(tuned), "about")["moved"] == moved


@pytest.mark.parametrize("stage", ["q", "k", "v", "attn-out", "mlp-up", "mlp-down"])
def test_the_frozen_part_and_the_adapters_make_the_real_output(tuned, stage):
    controller = controller_on(tuned)
    found = numbers(controller, "forward", stage=stage, head=1, number=3)
    assert abs(found["adapter"]) > 1e-4
    whole = found["output"]["values"][3]
    assert found["frozen"] + found["adapter"] == pytest.approx(whole, abs=1e-4)
    assert "A 2×" in screen_of(controller)


async def test_the_form_starts_from_the_snapshot_on_screen(first, monkeypatch):
    started = []
    async with driving(first) as app:
        monkeypatch.setattr(app.controller, "new_run", lambda settings, _: started.append(settings))
        await app.press("comma")
        step = app.controller.subject.model.step
        await app.press("question_mark", "0", "up", "0", "full_stop", "5", "up", "4", "enter")
    (settings,) = started
    assert settings.start == str(RunFolder(first).snapshot(step))
    assert (settings.lora, settings.replay) == (4, 0.5) and "size" not in settings.chosen


def test_a_saved_screen_finds_both_runs_again(first, tuned, monkeypatch):
    monkeypatch.setattr(Runs, "train", lambda *_: pytest.fail("it trained a run again"))
    Path("checkpoints").symlink_to(first.parent)
    path = share(showing(controller_on(tuned), "bars").update(), Path("exports"))
    assert tomllib.loads(path.read_text())["runs"]["main"]["from"] == "main-first"
    controller = controller_on(first)
    (player := Player(read_lesson(str(path)), controller)).begin()
    for _ in range(3):
        state = controller.update()
    assert player.arrived and state.run.name == "tuned" and state.base_is_pinned


def test_a_saved_screen_names_the_run_itself_once_its_first_model_has_gone(tuned):
    folder = RunFolder(Path(shutil.copytree(tuned, "copy")))
    record = folder.read_record()
    folder.write_record(replace(record, settings=replace(record.settings, start="gone")))
    path = share(controller_on("copy").update(), Path("exports"))
    assert tomllib.loads(path.read_text())["runs"] == {"main": {"checkpoint": "../copy"}}


def lesson_of(runs):
    Path("mine.toml").write_text(f"{runs}\n[[stop]]\n")
    return read_lesson("mine.toml")


def test_runs_may_not_start_from_each_other():
    with pytest.raises(TinySQLError, match="starts from itself"):
        lesson_of('[runs.a]\nfrom = "b"\n[runs.b]\nfrom = "a"')


def test_a_lesson_asks_before_it_downloads_a_first_model(first):
    lesson = lesson_of('[runs.a]\nfrom = "b"\n[runs.b]\nfrom = "hf:some/model"')
    assert Player(lesson, controller_on(first)).downloads == ["hf:some/model"]
