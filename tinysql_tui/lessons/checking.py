"""Playing a lesson with no screen, to see that all it says is true."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace

from core.errors import TinySQLError
from core.runs.settings import Settings
from tinysql_tui.inference.jobs import Jobs
from tinysql_tui.inference.request import ModelRef
from tinysql_tui.lessons import figures, staging
from tinysql_tui.lessons.finding import run_for
from tinysql_tui.lessons.lesson import Lesson, naming, stop_name
from tinysql_tui.lessons.player import Player
from tinysql_tui.panes import VIEWS
from tinysql_tui.state.controller import Controller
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
    VIEWS[state.subject.view].numbers(state)  # it raises if the view has nothing to show
    for text in (stop.text, stop.question):
        figures.filled(text, state)
    yield player.page(state).text
    if stop.question:
        yield f"Answer: {figures.filled(stop.answer, state)}"
    if stop.goal:
        if figures.holds(stop.goal, state):
            raise TinySQLError(
                f"its goal is met from the start: {figures.as_it_stands(stop.goal, state)}"
            )
        controller.subject = staging.staged(state, state.subject, stop.solution)
        if not figures.holds(stop.goal, state := controller.update()):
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
        controller.poll()
        shown = controller.shown_runs()
        busy = any(
            run.status.state == "running"
            or (run.status.alive and run.history.step < run.control.until)
            for run in shown
        )
        if failure := problem() or next(
            (run.status.message for run in shown if run.status.state == "failed"), None
        ):
            raise TinySQLError(failure)
        if not busy or (controller.run.snapshots and not controller.settled):
            state = controller.update()
            if isinstance(state.latest, TinySQLError):
                raise state.latest
            if (
                not busy
                and not controller.poll()
                and ready()
                and not problem()
                and not any(run.status.state == "running" for run in controller.shown_runs())
            ):
                return controller.update()
            if (
                not (busy or controller.training or ready())
                and controller.settled
                and not controller.poll()
            ):
                controller.update()
                if not ready():
                    raise TinySQLError("its model never reaches that step")
        time.sleep(POLL_SECONDS)
