"""A step that weighs whole answers: one prompt's, how each is judged, and what becomes of it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import takewhile
from operator import eq
from typing import TYPE_CHECKING

from core.stages.words import Answer, Group
from core.tasks.reward_names import RIGHT_ROWS
from core.training.plan import Plan
from tinysql_tui.drawing.canvas import Canvas, width_of, window
from tinysql_tui.panes.training.step_history import StepState
from tinysql_tui.state.subject import Subject
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.wording import fit

if TYPE_CHECKING:
    from core.runs.next_step import NextStep

OUTCOME = 17  # columns


def picked(state: ViewState, step: NextStep) -> tuple[int, int]:
    """Which group and which answer. By default, a group that has something to teach."""
    telling = next((at for at, group in enumerate(step.groups) if group.teaches), 0)
    group, one = StepState.of(state.subject).in_batch or (telling, 0)
    group %= len(step.groups)
    return group, min(one, len(step.groups[group].answers) - 1)


def moved(state: ViewState, step: NextStep, groups: int, answers: int) -> Subject:
    group, one = picked(state, step)
    one = 0 if groups else (one + answers) % len(step.groups[group].answers)
    return StepState.put(state.subject, in_batch=((group + groups) % len(step.groups), one))


def say_group(state: ViewState, step: NextStep) -> str:
    said, _ = state.run.stage.say_group(_plan(state), _group(state, step))
    return f"Step {step.number:,}, tried on a copy, {said}"


def say_push(state: ViewState, step: NextStep) -> str:
    return state.run.stage.say_push(_plan(state), _group(state, step), _answer(state, step))[0]


def say_result(state: ViewState, step: NextStep) -> str:
    one = _answer(state, step)
    text = f"The update takes this answer's probability from {one.before:.3g} to {one.after:.3g}."
    if not _group(state, step).teaches:
        return f"{text} Its group had nothing to learn: others moved it."
    if (one.after > one.before) != (one.push > 0):
        return f"{text} Other answers use the same weights, and outweighed it."
    return f"{text} Its {[*one.numbers][-1]} was {one.push:+.2f}."


def draw_group(canvas: Canvas, state: ViewState, step: NextStep) -> None:
    _, note = state.run.stage.say_group(_plan(state), _group(state, step))
    name = next(iter(_answer(state, step).numbers))
    _draw(canvas, state, step, note, f"{name:>6}", lambda one: f"{one.numbers[name]:6.3g}", True)


def draw_push(canvas: Canvas, state: ViewState, step: NextStep) -> None:
    first, *others = (answer := _answer(state, step)).numbers

    def cells(one: Answer) -> str:
        signed = (f"{one.numbers[name]:+{max(6, len(name))}.2f}" for name in others)
        return " ".join([f"{one.numbers[first]:6.3g}", *signed])

    _, note = state.run.stage.say_push(_plan(state), _group(state, step), answer)
    _draw(canvas, state, step, note, " ".join(f"{name:>6}" for name in answer.numbers), cells)


def draw_result(canvas: Canvas, state: ViewState, step: NextStep) -> None:
    def cells(one: Answer) -> str:
        way = "↑" if one.after > one.before else "↓" if one.after < one.before else " "
        return f"{one.push:+9.2f} {one.before:8.3g} {one.after:8.3g}{way}"

    name, note = (
        [*_answer(state, step).numbers][-1],
        "Each probability is that of the whole answer.",
    )
    _draw(canvas, state, step, note, f"{name:>9}   before    after ", cells)


def outcome(one: Answer, by_rows: bool = False) -> str:
    if not (found := one.fetched):
        return ""
    if found.error is not None:
        return found.error
    if found.nothing:
        return found.stopped or "finds nothing"
    wrong = " wrong" if by_rows and one.numbers.get("reward") == 0 else ""
    return f"{found.rows:,}{'+' * bool(found.stopped)}{wrong} row{'s' * (found.rows != 1)}"


def _draw(
    canvas: Canvas,
    state: ViewState,
    step: NextStep,
    note: str,
    headings: str,
    cells: Callable[[Answer], str],
    outcomes: bool = False,
) -> None:
    palette, (number, chosen) = canvas.palette, picked(state, step)
    group, where = step.groups[number], f" group {number + 1} of {len(step.groups)}"
    top = canvas.part(0, 0, height=2).paragraph(0, group.prompt or "No prompt", palette.model)
    canvas = canvas.part(0, min(top, 2) - 1)
    canvas.right(
        1, (where, palette.dim), after=canvas.line(1, (f"{headings}  answer", palette.dim))
    )
    right = min(2 * OUTCOME, max(OUTCOME, canvas.width // 4)) * bool(
        outcomes and group.answers[0].fetched
    )
    room = canvas.width - len(headings) - 2 - right
    by_rows = _plan(state).reward == RIGHT_ROWS
    answers = _with_differences_in_sight(group, room)
    shown = window(len(answers), canvas.height - 5, chosen)
    for y, at in enumerate(shown, 2):
        one = group.answers[at]
        ink = palette.truth if one.push > 0 and group.teaches else palette.page
        marked = palette.page.marked if at == chosen else palette.page
        x = canvas.line(y, (cells(one), ink), "  ", (fit(answers[at], room), marked))
        if right and one.fetched:
            failed = one.fetched.error is not None
            canvas.put(
                x + 1,
                y,
                fit(outcome(one, by_rows), right - 1),
                palette.bad if failed else palette.dim,
            )
        canvas.on_click(0, y, canvas.width, 1, partial(StepState.put, in_batch=(number, at)))
    one, y = group.answers[chosen], 2 + len(shown)
    more = f" (+{len(answers) - len(shown)} more: ←→)" if len(shown) < len(answers) else ""
    y = canvas.paragraph(y, note + more, palette.dim) + (canvas.height - y > 4)
    canvas.paragraph(y, " → ".join(filter(None, [one.text, outcome(one, by_rows)])))


def _with_differences_in_sight(group: Group, room: int) -> list[str]:
    """Where they are too long, each begins just before it parts from the best one."""
    answers = [one.text for one in group.answers]
    if len(answers) > 1 and max(map(width_of, answers)) > room - 3:
        best, *others = words = [answer.split(" ") for answer in answers]
        shared = [sum(takewhile(bool, map(eq, best, other))) for other in others]
        answers = [
            " ".join(["…", *some[start - 1 :]] if start > 1 else some)
            for some, start in zip(words, [min(shared), *shared], strict=True)
        ]
    times = [f"{one.times}× " if one.times > 1 else "" for one in group.answers]
    return [count + answer for count, answer in zip(times, answers, strict=True)]


def _group(state: ViewState, step: NextStep) -> Group:
    return step.groups[picked(state, step)[0]]


def _answer(state: ViewState, step: NextStep) -> Answer:
    return _group(state, step).answers[picked(state, step)[1]]


def _plan(state: ViewState) -> Plan:
    assert state.run.record
    return state.run.record.plan
