"""The first half of a training step: what the model read, and how wrong it was."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from tinysql_tui.drawing.bars import bar_range, signed_bar
from tinysql_tui.drawing.canvas import Canvas, width_of, window
from tinysql_tui.panes.training.step_history import StepState
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.wording import fit

if TYPE_CHECKING:
    from core.runs.next_step import NextStep

NAMES, WIDEST = 7, 12
UNTAUGHT = "╱"
Row = tuple[str, float, float, float]


class Picked(NamedTuple):
    example: int
    at: int
    place: int
    read: int  # the token there
    came: int  # and the one after it


def picked(state: ViewState, step: NextStep) -> Picked:
    example, at = StepState.of(state.subject).in_batch or _telling_place(state, step)
    example %= len(step.examples)
    ids, places, *_ = step.examples[example]
    at = min(at, len(places) - 1)
    return Picked(example, at, places[at], ids[at], ids[at + 1])


def _telling_place(state: ViewState, step: NextStep) -> tuple[int, int]:
    """One whose target is the highlighted token, if one has been chosen."""
    for index, example in enumerate(() if state.subject.highlight is None else step.examples):
        if state.highlight in example.ids[1:]:
            return index, example.ids[1:].index(state.highlight)
    return 0, 1


def say_batch(state: ViewState, step: NextStep) -> str:
    example, *_, read, came = picked(state, step)
    if given := step.examples[example].given:
        return (
            f"Step {step.number:,}, tried on a copy, reads {len(step.examples)} examples. In this"
            f" one, {len(step.examples[example].places)} tokens are in the loss. The"
            f" {len(given) + 1} before them are only read."
        )
    return (
        f"Step {step.number:,}, tried on a copy, reads {len(step.examples)} examples. At each token"
        f" it must guess the next, its target: after {state.word(read)} came {state.word(came)}."
    )


def say_loss(state: ViewState, step: NextStep) -> str:
    example, at, _, read, _ = picked(state, step)
    return (
        f"The loss is its surprise at a target: {step.examples[example].losses[at]:.1f} after"
        f" {state.word(read)}. The average over the batch, {step.report.loss:.3f}, is what"
        " the step tries to lower."
    )


def say_error(state: ViewState, step: NextStep) -> str:
    *_, place, read, came = picked(state, step)
    guess, target = step.probs[place, came].item(), step.target(place)[came].item()
    outcome = f"its score is pushed {'up' if guess < target else 'down'}"
    if abs(guess - target) < 0.001:
        outcome = "there is little to correct, however surprising it was"
    return (
        f"After {state.word(read)} came {state.word(came)}. It gave that {guess:.3f} and the target"
        f" is {target:.3g}, so {outcome}."
    )


def draw_error(canvas: Canvas, state: ViewState, step: NextStep) -> None:
    example, _, place, _, came = picked(state, step)
    y = canvas.paragraph(0, "Error = guess − target. Each score is pushed the other way.")
    _draw_example(canvas.part(0, y, height=2), state, step, example)
    probs, target = step.probs[place], step.target(place)
    errors = probs - target
    largest = errors.abs().topk(min(canvas.height, len(errors))).indices.tolist()
    rows = [
        (state.label(token), probs[token].item(), target[token].item(), errors[token].item())
        for token in dict.fromkeys([came, *largest])
    ]
    draw_table(canvas.part(0, y + 3), ("next token", "guess", "target", "error"), rows, least=0.02)


def draw_table(
    canvas: Canvas, headings: Sequence[str], rows: Sequence[Row], chosen: int = 0, least: float = 0
) -> range:
    """The last number of each row has a bar too. Returns the rows that there was room for."""
    palette, shown = canvas.palette, window(len(rows), canvas.height - 1, chosen)
    names = min(24, max(width_of(headings[0]), *(width_of(row[0]) for row in rows)))
    low, high = bar_range([rows[at][-1] for at in shown], least)
    titles = "".join(title.rjust(10) for title in headings[1:])
    canvas.line(0, (fit(headings[0], names) + titles, palette.dim))
    for y, at in enumerate(shown, 1):
        name, first, second, last = rows[at]
        ink = palette.page.marked if at == chosen else palette.page
        x = canvas.line(y, (fit(name, names), ink), f"{first:10.5f}{second:10.5f}{last:+10.5f}")
        signed_bar(canvas.part(x + 1, y, 60, 1), 0, last, low, high)
    return shown


def draw_examples(canvas: Canvas, state: ViewState, step: NextStep) -> None:
    text, tall, count = "The targets are just the inputs, shifted by one.", 3, len(step.examples)
    if StepState.of(state.subject).phase == "loss":
        text, tall = "Loss = −ln(guess): a guess of 1 costs 0, and 0.01 costs 4.6.", 4
        if step.counted and not StepState.of(state.subject).textbook:
            text = "Loss = −ln(guess), averaged over all the tokens that can come next."
    elif any(example.given for example in step.examples):
        text = f"{UNTAUGHT} is no target: a question is read, but is not in the loss."
    canvas = canvas.part(0, canvas.paragraph(0, text) + 1)
    shown = window(count, canvas.height // tall, picked(state, step).example)
    for row, example in enumerate(shown):
        _draw_example(canvas.part(0, row * tall, height=tall - 1), state, step, example)
    where = f"{shown.start + 1}–{shown.stop} of {count} · [ ] for more"
    if old := sum(example.replayed for example in step.examples):
        where = f"{old} replayed, marked old · {where}"
    canvas.right(len(shown) * tall - 1, (where, canvas.palette.dim))


def _draw_example(canvas: Canvas, state: ViewState, step: NextStep, example: int) -> None:
    palette, (ids, _, nats, given, replayed) = canvas.palette, step.examples[example]
    chosen, at, *_ = picked(state, step)
    labels = [state.label(token) for token in (*given, *ids)]
    sizes = [min(WIDEST, width_of(label)) for label in labels]
    widths = [max(3 if canvas.height > 2 else 0, *pair) + 1 for pair in pairwise(sizes)]
    first, focus = 0, len(given) + (at if example == chosen else 0)
    while first < focus and sum(widths[first : focus + 2]) > canvas.width - NAMES:
        first += 1
    for y, name in enumerate(("old" if replayed else "input", "target", "loss")):
        canvas.put(0, y, name, palette.page.strong if example == chosen else palette.dim)
    x = canvas.put(NAMES - 1, 0, "…" if first else " ", palette.dim)
    for index in range(first, len(widths)):
        width, taught = widths[index] - 1, index - len(given)
        here = (example, taught) == (chosen, at)
        if x + width >= canvas.width:
            canvas.put(x, 0, "…", palette.dim)
            break
        if taught < 0:
            canvas.put(x, 0, fit(labels[index], width), palette.dim)
            canvas.put(x, 1, UNTAUGHT * width, palette.faint)
            x += widths[index]
            continue
        canvas.put(x, 0, fit(labels[index], width), palette.page.marked if here else palette.page)
        ink = palette.truth.marked if here else palette.truth
        canvas.put(x, 1, fit(labels[index + 1], width), ink)
        canvas.put(
            x, 2, f"{nats[taught]:.1f}"[:width].ljust(width), palette.heat(nats[taught] / 12)
        )
        canvas.on_click(x, 0, width, 3, partial(StepState.put, in_batch=(example, taught)))
        x += widths[index]
