"""Playing a lesson with no screen, to see that all it says is true."""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from string import Formatter
from typing import NamedTuple

from core.errors import TinySQLError
from core.settings import Settings
from tinysql_tui.inference.jobs import Jobs
from tinysql_tui.inference.request import ModelRef
from tinysql_tui.lessons import figures
from tinysql_tui.lessons.finding import run_for
from tinysql_tui.lessons.lesson import Lesson, Stop, naming, stop_name
from tinysql_tui.lessons.player import Player
from tinysql_tui.lessons.sharing import as_toml
from tinysql_tui.panes import showing, view_of
from tinysql_tui.state.controller import Controller
from tinysql_tui.state.followed_run import FollowedRun
from tinysql_tui.state.subject import Subject
from tinysql_tui.state.view_state import ViewState

POLL_SECONDS = 0.05


Draw = Callable[[ViewState], str]


class Played(NamedTuple):
    """All that one stop says."""

    stop: Stop
    number: int
    text: str
    question: str
    choices: list[str]
    accept: list[str]
    answer: str
    figure: str
    outcome: str = ""  # of meeting its goal
    figure_after: str = ""


def answer_key(lesson: Lesson, seed: int = 0, may_download: bool = False) -> Iterator[str]:
    for one in played(lesson, seed, may_download):
        lines = [stop_name(one.number, one.stop.title), f"{one.text} {one.question}".strip()]
        lines += [f"{'*' if choice in one.accept else '-'} {choice}" for choice in one.choices]
        if one.accept and not one.choices:
            lines.append(f"Accepted: {', '.join(one.accept)}")
        if one.question:
            lines.append(f"Answer: {one.answer}")
        if solution := one.stop.solution:
            keys = ", ".join(f"{key} = {as_toml(value)}" for key, value in solution.items())
            lines.append(f"Solution: {keys}. {one.outcome}")
        yield "\n  ".join(lines)


def accepted(lesson: Lesson, may_download: bool) -> list[list[str]]:
    """Each stop's right answers. Those that quote a figure need the lesson's runs to be played."""
    written = [stop.accept or [] for stop in lesson.stops]
    live = [any(_quotes_a_figure(text) for text in accept) for accept in written]
    if any(live) and lesson.runs:
        return [one.accept for one in played(lesson, may_download=may_download)]
    return [
        [] if unknown else [" ".join(text.format().split()) for text in accept]
        for accept, unknown in zip(written, live, strict=True)
    ]


def _quotes_a_figure(text: str) -> bool:
    return any(name for _, name, *_ in Formatter().parse(text))


def played(
    lesson: Lesson, seed: int = 0, may_download: bool = False, draw: Draw = lambda _: ""
) -> Iterator[Played]:
    """A lesson with no runs is played on the default one."""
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
            with naming(f"{lesson.name}: {stop_name(index + 1, stop.title)}"):
                if index:
                    player.enter(index)
                yield _checked(player, controller, draw)
    finally:
        controller.close()


def _checked(player: Player, controller: Controller, draw: Draw) -> Played:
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
    fill = partial(figures.filled, state=state)
    choices, accept = (list(map(fill, some)) for some in (stop.choices, stop.accept or ()))
    said = player.text(state, on_screen=False), fill(stop.question), choices, accept
    one = Played(stop, player.number, *said, fill(stop.answer), draw(state))
    if not stop.goal:
        return one
    state = _solved(player, controller, state)
    return one._replace(outcome=figures.filled(stop.done, state), figure_after=draw(state))


def _solved(player: Player, controller: Controller, state: ViewState) -> ViewState:
    goal = player.stop.goal
    if figures.holds(goal, state):
        raise TinySQLError(f"its goal is met from the start: {figures.as_it_stands(goal, state)}")
    player.solve()
    state = _wait(controller, lambda: True)
    if controller.notice:
        raise TinySQLError(controller.notice)
    if not figures.holds(goal, state):
        raise TinySQLError(f"its solution misses the goal: {figures.as_it_stands(goal, state)}")
    return state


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
