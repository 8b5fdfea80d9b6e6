import errno
import math
import random
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest

import core
from core.checkpoints.snapshot import write_snapshot
from core.errors import TinySQLError
from core.model.sharing import model_holding
from core.runs.folder import Control, RunFolder
from core.runs.metrics import MetricsReader
from tests.core.training.test_training import logged
from tests.helpers import (
    COMMAND,
    controller_on,
    resume,
    same_weights,
    screen_of,
    showing,
    train,
    wait_for,
)

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")


def every_snapshot_loads(run):
    steps = core.snapshots(run)
    return steps and [core.load(run, step).step for step in steps] == steps


@pytest.fixture
def trainer(few_queries):
    """Starts `train` in another process, and waits until it has logged a step past `after`."""
    started = []

    def start(*flags, after=0):
        arguments = "train", "--checkpoint", "run", "--data", few_queries.data[0], "--size", "nano"
        started.append(
            subprocess.Popen([COMMAND, *arguments, *flags], stderr=subprocess.PIPE, text=True)
        )
        wait_for(lambda: MetricsReader(Path("run/metrics.jsonl")).read().step > after)
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
        process.stderr.close()


@posix_only
def test_a_trainer_killed_at_random_moments_resumes_to_the_same_weights(trainer, few_queries):
    rng, step = random.Random(0), 0
    for attempt, how in enumerate([signal.SIGKILL, signal.SIGINT, signal.SIGKILL]):
        process = trainer(
            "--steps", "250", "--snapshots", "16", *["--resume"] * bool(attempt), after=step
        )
        time.sleep(rng.random() / 4)
        process.send_signal(how)
        _, errors = process.communicate()
        assert "Traceback" not in errors and every_snapshot_loads("run")
        if how == signal.SIGINT:
            assert process.returncode == 130 and "--resume --checkpoint run" in errors
        else:
            assert "✗ dead" in screen_of(controller_on("run"))
        step = MetricsReader(Path("run/metrics.jsonl")).read().step
    resume("run")
    assert same_weights("run", train("whole", source=few_queries, steps=250))
    assert logged(Path("run"), "step") == list(range(1, 251))


def test_another_shells_run_is_followed_and_paused_but_never_stopped(trainer, refused):
    process = trainer("--steps", "100000")
    for flags in ((), ("--resume",)):
        assert "another process is training run" in refused("train", "--checkpoint", "run", *flags)
    controller = controller_on("run")
    assert "● training" in screen_of(controller)
    controller.runs.toggle_pause(controller.run)
    wait_for(lambda: controller.poll() and controller.run.status.state == "paused")
    assert "‖ paused" in screen_of(controller)
    assert controller.update().lm.step == controller.run.history.step
    controller.close()
    assert process.poll() is None


def test_a_full_disk_keeps_every_finished_snapshot_and_can_be_resumed(few_queries, monkeypatch):
    write, room = Path.write_bytes, [400_000]

    def write_until_full(path, content):
        write(path, content[: max(0, room[0])])
        room[0] -= len(content)
        if room[0] < 0:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as full:
        full.setattr(Path, "write_bytes", write_until_full)
        with pytest.raises(TinySQLError, match=r"No space left.*can be resumed"):
            train("run", source=few_queries, snapshots=8)
    assert every_snapshot_loads("run") and not list(Path("run").rglob("*.partial"))
    resume("run")
    assert same_weights("run", train("whole", source=few_queries))


def test_a_read_only_folder_is_named_and_can_still_be_viewed(run, refused, monkeypatch):
    def deny(path, *_, **__):
        raise PermissionError(errno.EACCES, "Permission denied", str(path))

    for method in ("mkdir", "touch", "write_bytes", "write_text"):  # root ignores a folder's mode
        monkeypatch.setattr(Path, method, deny)
    assert "Permission denied. Work from a folder you can write to" in refused("train")
    assert "data: Permission denied" in refused("data", "--n", 5)
    assert "cannot export" in refused("export", "--checkpoint", run)
    assert "✓ finished" in screen_of(controller_on(run))


@pytest.mark.parametrize("steps", [1, 12])
def test_a_loss_that_ends_far_above_an_untrained_models_fails_the_run(few_queries, steps):
    with pytest.raises(TinySQLError, match=r"diverged.*its loss rose.*lower --lr"):
        train("run", source=few_queries, lr=2, steps=steps)
    assert RunFolder(Path("run")).read_status().diverged


def test_weights_that_are_not_numbers_are_blamed_on_training(run):
    lm = core.load(run)
    weights = lm.model.state_dict() | {"token_embedding": lm.model.token_embedding * math.nan}
    write_snapshot(Path("nan.safetensors"), replace(lm, model=model_holding(lm.config, weights)))
    with pytest.raises(TinySQLError, match=r"holds weights that are not finite.*diverged"):
        core.load("nan.safetensors")


def test_a_loss_that_turns_nan_stops_the_run(few_queries):
    with pytest.raises(TinySQLError, match=r"diverged.*not finite.*lower --lr"):
        train("run", source=few_queries, lr=1e30, control=Control())
    assert every_snapshot_loads("run") and RunFolder(Path("run")).read_status().state == "failed"
    assert "training diverged" in screen_of(controller_on("run"))


@posix_only
def test_a_suspended_trainer_is_not_said_to_be_training(trainer, monkeypatch):
    process, controller = trainer("--steps", "100000"), controller_on("run")
    monkeypatch.setattr("core.runs.folder.SILENCE_SECONDS", 1.5)
    for how, words in ((signal.SIGSTOP, "‖ suspended"), (signal.SIGCONT, "● training")):
        process.send_signal(how)
        wait_for(
            lambda words=words: controller.poll() is not None and words in screen_of(controller)
        )
    controller.runs.toggle_pause(controller.run)
    time.sleep(2)  # no steps now, yet it is not silent
    assert RunFolder(Path("run")).read_status().state == "paused"


def test_a_run_that_failed_here_is_followed_when_another_resumes_it(trainer, few_queries):
    controller = controller_on(train("run", stop_at=2, source=few_queries, steps=100_000))
    controller.runs.toggle_pause(controller.run)
    controller.run.trainer._child.kill()
    wait_for(lambda: controller.poll() is not None and "✗ failed" in screen_of(controller))
    trainer("--resume", after=5)
    controller.poll()
    assert "● training" in screen_of(controller)
    controller.close()


def test_a_run_replaced_under_its_name_shows_its_own_numbers(few_queries):
    def screens(controller):
        return [
            screen_of(showing(controller, view)) for view in ("bars", "lens", "sweep", "timeline")
        ]

    controller = controller_on(train("run", source=few_queries))
    old = screens(controller)
    shutil.rmtree("run")
    train("run", source=few_queries, seed=1)
    controller.poll()
    assert screens(controller) == screens(controller_on("run")) != old


def test_an_analysis_that_breaks_leaves_the_app_running(run, monkeypatch):
    def broken(*_, **__):
        raise IndexError("no such row")

    monkeypatch.setattr(core, "attribute", broken, raising=False)
    controller = controller_on(run, background=True)
    wait_for(lambda: "no such row" in screen_of(showing(controller, "attribution")))
    assert "of 155" in screen_of(showing(controller, "bars"))
    assert "in broken" in "".join(controller.tracebacks)
    controller.close()
