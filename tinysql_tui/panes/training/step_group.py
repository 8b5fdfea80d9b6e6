"""A step of a reward run: one prompt's tries, how they are marked, and what becomes of them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import takewhile
from operator import eq
from typing import TYPE_CHECKING

from core.tasks.reward_names import RIGHT_ROWS, earned_by
from tinysql_tui.drawing.canvas import Canvas, width_of, window
from tinysql_tui.panes.training.step_history import StepState
from tinysql_tui.state.subject import Subject
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.wording import fit

if TYPE_CHECKING:
    from core.runs.next_step import NextStep
    from core.runs.reward_step import Group, Try

NOTHING = "so there is nothing to learn from this group"
OUTCOME = 17  # columns


def picked(state: ViewState, step: NextStep) -> tuple[int, int]:
    """Which group and which try. By default, a group that has something to teach."""
    telling = next((at for at, group in enumerate(step.groups) if not group.alike), 0)
    group, one = StepState.of(state.subject).in_batch or (telling, 0)
    group %= len(step.groups)
    return group, min(one, len(step.groups[group].tries) - 1)


def moved(state: ViewState, step: NextStep, groups: int, tries: int) -> Subject:
    group, one = picked(state, step)
    one = 0 if groups else (one + tries) % len(step.groups[group].tries)
    return StepState.put(state.subject, in_batch=((group + groups) % len(step.groups), one))


def say_tries(state: ViewState, step: NextStep) -> str:
    group, count = _group(state, step), _count(step)
    opening = f"Step {step.number:,}, tried on a copy, writes {count} answers to each prompt."
    if group.alike:
        return f"{opening} These all earn {group.tries[0].reward:g}, {NOTHING}."
    if {one.reward for one in group.tries} != {0, 1}:
        return f"{opening} Each gets a number, its reward, and no right answer is shown."
    earners = sum(one.times for one in group.tries if one.reward)
    return (
        f"{opening} Here {earners} earn{'s' * (earners == 1)} the reward. No right answer is shown."
    )


def say_advantage(state: ViewState, step: NextStep) -> str:
    group, one = _group(state, step), _try(state, step)
    if group.alike:
        pulled = any(abs(one.advantage) >= 0.005 for one in group.tries)
        rest = "Only the pull back to the first model acts." if pulled else "No try stands out."
        return f"All {_count(step)} earn {one.reward:g}, {NOTHING}. {rest}"
    return (
        f"A try's advantage is how far it beats its group's mean of {group.mean:.2f}. This one has"
        f" {one.advantage:+.2f}, so it is pushed {'up' if one.advantage > 0 else 'down'}."
    )


def say_result(state: ViewState, step: NextStep) -> str:
    group, one = _group(state, step), _try(state, step)
    text = f"The update takes this answer's probability from {one.before:.3g} to {one.after:.3g}."
    if group.alike:
        return f"{text} Its group had nothing to learn: others moved it."
    if (one.after > one.before) != (one.advantage > 0):
        return f"{text} Other tries use the same weights, and outweighed it."
    return f"{text} Its advantage was {one.advantage:+.2f}."


def draw_tries(canvas: Canvas, state: ViewState, step: NextStep) -> None:
    reward = state.run.settings and state.run.settings.reward
    note = f"The reward is for an answer that {earned_by(reward or '')}."
    _draw(canvas, state, step, note, "reward", lambda one: f"{one.reward:6.3g}", outcomes=True)


def draw_advantage(canvas: Canvas, state: ViewState, step: NextStep) -> None:
    def cells(one: Try) -> str:
        return f"{one.reward:6.3g} {one.penalty:+7.2f} {one.advantage:+9.2f}"

    note = "Penalty = β × ln(its probability ÷ the first model's)."
    _draw(canvas, state, step, note, "reward penalty advantage", cells)


def draw_result(canvas: Canvas, state: ViewState, step: NextStep) -> None:
    def cells(one: Try) -> str:
        way = "↑" if one.after > one.before else "↓" if one.after < one.before else " "
        return f"{one.advantage:+9.2f} {one.before:8.3g} {one.after:8.3g}{way}"

    note = "Each probability is that of the whole answer."
    _draw(canvas, state, step, note, "advantage   before    after ", cells)


def outcome(one: Try, by_rows: bool = False) -> str:
    if not (found := one.fetched):
        return ""
    if found.error is not None:
        return found.error
    if found.nothing:
        return found.stopped or "finds nothing"
    wrong = " wrong" if by_rows and not one.reward else ""
    return f"{found.rows:,}{'+' * bool(found.stopped)}{wrong} row{'s' * (found.rows != 1)}"


def _draw(
    canvas: Canvas,
    state: ViewState,
    step: NextStep,
    note: str,
    headings: str,
    cells: Callable[[Try], str],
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
        outcomes and group.tries[0].fetched
    )
    room = canvas.width - len(headings) - 2 - right
    by_rows = bool(state.run.settings and state.run.settings.reward == RIGHT_ROWS)
    answers = _with_differences_in_sight(group, room)
    shown = window(len(answers), canvas.height - 5, chosen)
    for y, at in enumerate(shown, 2):
        one = group.tries[at]
        ink = palette.truth if one.advantage > 0 and not group.alike else palette.page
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
    one, y = group.tries[chosen], 2 + len(shown)
    more = f" (+{len(answers) - len(shown)} more: ←→)" if len(shown) < len(answers) else ""
    y = canvas.paragraph(y, note + more, palette.dim) + (canvas.height - y > 4)
    canvas.paragraph(y, " → ".join(filter(None, [one.answer, outcome(one, by_rows)])))


def _with_differences_in_sight(group: Group, room: int) -> list[str]:
    """Where they are too long, each begins just before it parts from the best one."""
    answers = [one.answer for one in group.tries]
    if len(answers) > 1 and max(map(width_of, answers)) > room - 3:
        best, *others = words = [answer.split(" ") for answer in answers]
        shared = [sum(takewhile(bool, map(eq, best, other))) for other in others]
        answers = [
            " ".join(["…", *some[start - 1 :]] if start > 1 else some)
            for some, start in zip(words, [min(shared), *shared], strict=True)
        ]
    times = [f"{one.times}× " if one.times > 1 else "" for one in group.tries]
    return [count + answer for count, answer in zip(times, answers, strict=True)]


def _group(state: ViewState, step: NextStep) -> Group:
    return step.groups[picked(state, step)[0]]


def _try(state: ViewState, step: NextStep) -> Try:
    return _group(state, step).tries[picked(state, step)[1]]


def _count(step: NextStep) -> int:
    return sum(one.times for one in step.groups[0].tries)
