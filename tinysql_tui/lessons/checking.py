"""Playing a lesson with no screen, to see that all it says is true."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from core.errors import TinySQLError
from core.runs.settings import Settings
from tinysql_tui.inference.jobs import Jobs
from tinysql_tui.inference.request import ModelRef
from tinysql_tui.lessons import figures
from tinysql_tui.lessons.finding import run_for
from tinysql_tui.lessons.lesson import Lesson, naming, stop_name
from tinysql_tui.lessons.player import Player
from tinysql_tui.panes import showing, view_of
from tinysql_tui.state.controller import Controller
from tinysql_tui.state.followed_run import FollowedRun
from tinysql_tui.state.subject import Subject
from tinysql_tui.state.view_state import ViewState

POLL_SECONDS = 0.05


def answer_key(lesson: Lesson, seed: int = 0, may_download: bool = False) -> Iterator[str]:
    """What each stop says, with its answers. A lesson with no runs is played on the default one."""
    controller = Controller(Subject(ModelRef("")), Jobs(background=False))
    runs = {name: replace(model, fresh=False) for name, model in lesson.runs.items()}
    stops = [replace(stop, pace=None) for stop in lesson.stops]
    player = Player(replace(lesson, runs=runs, stops=stops), controller, may_download)
    try:
        if not runs:
            controller.open(run_for(controller.runs, Settings(seed=seed), None))
            _wait(controller, lambda: True)
        player.begin()
        controller.update()
        for index, stop in enumerate(player.stops):
            with naming(f"{lesson.name}: {(name := stop_name(index + 1, stop.title))}"):
                if index:
                    player.enter(index)
                yield "\n  ".join([name, *_checked(player, controller)])
    finally:
        controller.close()


def _checked(player: Player, controller: Controller) -> Iterator[str]:
    stop = player.stop
    if player.downloads:
        raise TinySQLError(
            f"it opens {player.downloads[0]}, which may be a download: add --download"
        )
    state = _wait(
        controller, lambda: player.arrived or bool(player.problem), lambda: player.problem
    )
    if false := player.false_claims(state):
        raise TinySQLError(f"a claim is false: {'; '.join(false)}")
    beside = [showing(state.subject, name) for name in stop.state.get("beside", ())]
    for subject in (*beside, state.subject):  # each raises if it has nothing to show
        view_of(subject).numbers(replace(state, subject=subject))
    if state.pinned and state.pinned.problem:
        raise TinySQLError(state.pinned.problem)
    yield player.text(state)
    if stop.question:
        yield f"Answer: {figures.filled(stop.answer, state)}"
    if stop.goal:
        if figures.holds(stop.goal, state):
            raise TinySQLError(
                f"its goal is met from the start: {figures.as_it_stands(stop.goal, state)}"
            )
        player.solve()
        state = _wait(controller, lambda: True)
        if controller.notice:
            raise TinySQLError(controller.notice)
        if not figures.holds(stop.goal, state):
            raise TinySQLError(
                f"its solution misses the goal: {figures.as_it_stands(stop.goal, state)}"
            )
        steps = ", ".join(f"{key} = {value}" for key, value in stop.solution.items())
        yield f"Solution: {steps}. {figures.filled(stop.done, state)}"


def _wait(
    controller: Controller,
    ready: Callable[[], bool],
    problem: Callable[[], str | None] = lambda: None,
) -> ViewState:
    """Until training has gone as far as it was asked to."""
    while True:
        news, shown = controller.poll(), controller.shown_runs()
        failures = [run.status.message for run in shown if run.status.state == "failed"]
        if failure := problem() or "".join(failures[:1]):
            raise TinySQLError(failure)
        training = any(map(_is_training, shown))
        if not training or (controller.run.snapshots and not controller.settled):
            before, state = controller.subject, controller.update()
            if isinstance(state.latest, TinySQLError):
                raise state.latest
            still = not (training or news or problem()) and state.subject == before
            if still and not any(map(_is_training, controller.shown_runs())):
                if not ready():
                    raise TinySQLError("its model never reaches that step")
                return state
        time.sleep(POLL_SECONDS)


def _is_training(run: FollowedRun) -> bool:
    """Or about to: it may not yet have seen that it is to go on."""
    asked_on = not run.control.paused or run.history.step < run.control.until
    return run.status.state == "running" or (run.status.alive and asked_on)
