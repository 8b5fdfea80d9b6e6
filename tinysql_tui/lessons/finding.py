"""The run that a lesson asks for: one that is here already, or else a new one."""

from dataclasses import replace

from core.runs.folder import RUNS, Control, RunFolder, list_runs
from core.runs.settings import Settings
from tinysql_tui.state.followed_run import FollowedRun
from tinysql_tui.state.runs import Runs

LESSON_RUNS = RUNS / "lessons"  # apart, so that the newest run is still the user's own


def control_for(step: int | None, pace: float | None = None) -> Control:
    return Control(paused=step is not None, until=step or 0, pace=pace)


def can_show(run: FollowedRun, step: int | None) -> bool:
    """A step that is past can be shown only if it was kept."""
    return step is None or step in run.snapshots or run.history.step <= step


def run_for(runs: Runs, settings: Settings, step: int | None) -> str:
    """Only a lesson's own runs are ever trained further."""
    for folder in (*list_runs(), *list_runs(LESSON_RUNS)):
        run = runs.follow(str(folder.path))
        run.poll()
        if not run.record or not replace(run.record.settings, device="auto").trains_as(
            replace(settings, device="auto")
        ):
            continue
        ours = folder.path.parent == LESSON_RUNS and run.status.state not in ("failed", "finished")
        if step in run.snapshots or (step is None and run.status.state == "finished"):
            return run.checkpoint
        if ours and can_show(run, step):
            run.ask(control_for(step))
            return run.checkpoint
    return runs.train(settings, control_for(step), RunFolder.reserve(settings.name, LESSON_RUNS))
