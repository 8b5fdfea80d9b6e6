"""The run that a lesson asks for: one that is here already, or else a new one."""

from core.runs.folder import RUNS, Control, RunFolder, list_runs
from core.runs.planning import folder_name
from core.settings import Settings
from tinysql_tui.state.followed_run import FollowedRun
from tinysql_tui.state.runs import Runs

LESSON_RUNS = RUNS / "lessons"  # apart, so that the newest run is still the user's own


def control_for(step: int | None, pace: float | None = None) -> Control:
    return Control(paused=step is not None, until=step or 0, pace=pace)


def is_a_lessons(run: FollowedRun) -> bool:
    """Only such runs are ever trained, paused or paced by a lesson."""
    return run.folder.path.parent == LESSON_RUNS


def can_show(run: FollowedRun, step: int | None) -> bool:
    """That step or, given none, the end: because it is there, or because a lesson may train it."""
    if step in run.snapshots or (step is None and run.status.state == "finished"):
        return True
    unfinished = run.status.state not in ("failed", "finished")
    return is_a_lessons(run) and unfinished and (step is None or run.history.step <= step)


def run_for(runs: Runs, settings: Settings, step: int | None) -> str:
    for folder in (*list_runs(), *list_runs(LESSON_RUNS)):
        run = runs.follow(str(folder.path))
        run.poll()
        if run.record and can_show(run, step) and run.record.is_run_of(settings):
            if step not in run.snapshots and run.status.state != "finished":
                runs.ask(run, control_for(step))
            return run.checkpoint
    return new_run_for(runs, settings, step)


def new_run_for(runs: Runs, settings: Settings, step: int | None) -> str:
    return runs.train(
        settings, control_for(step), RunFolder.reserve(folder_name(settings), LESSON_RUNS)
    )
