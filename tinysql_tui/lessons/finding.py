"""The run that a lesson asks for: one that is here already, or else a new one."""

import shutil
from collections.abc import Collection
from pathlib import Path

from core.runs.folder import RUNS, Control, RunFolder, list_runs
from core.runs.planning import folder_name
from core.settings import Settings
from tinysql_tui.state.followed_run import FollowedRun
from tinysql_tui.state.runs import Runs

LESSON_RUNS = RUNS / "lessons"  # apart, so that the newest run is still the user's own
REPEATS = LESSON_RUNS / "repeats"  # trained again only to be watched. No other lesson finds them


def control_for(step: int | None, pace: float | None = None) -> Control:
    return Control(paused=step is not None, until=step or 0, pace=pace)


def is_a_lessons(run: FollowedRun) -> bool:
    """Only such runs are ever trained, paused or paced by a lesson."""
    return run.folder.path.parent in (LESSON_RUNS, REPEATS)


def can_show(run: FollowedRun, step: int | None) -> bool:
    """That step or, given none, the end: because it is there, or because a lesson may train it."""
    if step in run.snapshots or (step is None and run.status.state == "finished"):
        return True
    unfinished = run.status.state not in ("failed", "finished")
    return is_a_lessons(run) and unfinished and (step is None or run.history.step <= step)


def run_for(runs: Runs, settings: Settings, step: int | None) -> str:
    for run in _runs_of(runs, settings, RUNS, LESSON_RUNS):
        if can_show(run, step):
            if step not in run.snapshots and run.status.state != "finished":
                runs.ask(run, control_for(step))
            return run.checkpoint
    return _new_run(runs, settings, step, LESSON_RUNS)


def fresh_run_for(runs: Runs, settings: Settings, step: int | None, in_use: Collection[str]) -> str:
    """The first is kept, since other lessons build on it. Each repeat replaces the last."""
    if not _runs_of(runs, settings, LESSON_RUNS):
        return _new_run(runs, settings, step, LESSON_RUNS)
    needed = {Path(checkpoint).resolve() for checkpoint in in_use}
    for run in _runs_of(runs, settings, REPEATS):
        if run.folder.path.resolve() not in needed:
            if run.trainer:
                run.trainer.stop()
                run.trainer = None
            if not run.folder.has_trainer():  # another window's
                shutil.rmtree(run.folder.path, ignore_errors=True)
    return _new_run(runs, settings, step, REPEATS)


def _runs_of(runs: Runs, settings: Settings, *parents: Path) -> list[FollowedRun]:
    found = [runs.follow(str(folder.path)) for parent in parents for folder in list_runs(parent)]
    for run in found:
        run.poll()
    return [run for run in found if run.record and run.record.is_run_of(settings)]


def _new_run(runs: Runs, settings: Settings, step: int | None, parent: Path) -> str:
    return runs.train(settings, control_for(step), RunFolder.reserve(folder_name(settings), parent))
