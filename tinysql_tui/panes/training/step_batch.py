"""The first half of a training step: what the model read, and how wrong it was."""

from __future__ import annotations

from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from tinysql_tui.drawing.bars import signed_bar
from tinysql_tui.drawing.canvas import Canvas, width_of, window
from tinysql_tui.state.subject import Subject
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.wording import fit, in_prose

if TYPE_CHECKING:
    from core.runs.next_step import NextStep

NAMES, WIDEST = 7, 12


class Picked(NamedTuple):
    example: int
    at: int
    place: int


def picked(state: ViewState, step: NextStep) -> Picked:
    example, at = state.subject.in_batch
    example %= len(step.examples)
    at = min(at, len(step.examples[example].places) - 1)
    return Picked(example, at, step.examples[example].places[at])


def draw_batch(canvas: Canvas, state: ViewState, step: NextStep) -> None:
    kind = "whole records" if step.lesson.records else "stretches of the corpus"
    if state.lm.task.mark:
        kind = "questions, and is taught their answers, shown here"
    text = (
        f"The step reads {len(step.examples)} {kind}. Each token's target is the token after it,"
        " so the targets are just the inputs, shifted by one."
    )
    _draw_examples(canvas.part(0, canvas.paragraph(0, text) + 1), state, step, losses=False)


def draw_losses(canvas: Canvas, state: ViewState, step: NextStep) -> None:
    which = "each target, weighted by how often it came next" if _is_counted(step) else "its target"
    text = (
        f"A token's loss is −ln of the probability given to {which}. Their mean,"
        f" {step.report.loss:.3f}, is the step's loss."
    )
    if _is_counted(step):
        canvas = canvas.above(_counted(step), canvas.palette.dim)
    _draw_examples(canvas.part(0, canvas.paragraph(0, text) + 1), state, step, losses=True)


def draw_error(canvas: Canvas, state: ViewState, step: NextStep) -> None:
    palette, (example, at, place) = canvas.palette, picked(state, step)
    canvas = canvas.above(_counted(step), palette.dim)
    text = (
        "The first gradient, at the logits, is just predicted − target."
        " Each logit is pushed against it."
    )
    y = canvas.paragraph(0, text) + (canvas.height > 20)
    _draw_example(canvas.part(0, y, height=2), state, step, example, losses=False)
    y += 3
    probs, target = step.probs[place], step.target(place)
    errors = probs - target
    rows = max(1, min(canvas.height - y - 1, len(errors)))
    order = errors.abs().topk(rows).indices
    tokens = order[errors[order].argsort()].tolist()
    after = in_prose(state.label(step.examples[example].ids[at]))
    canvas.line(y, (fit(f"after {after}", 14) + "predicted  target    error", palette.dim))
    low, high = errors.min().item(), errors.max().item()
    for row, token in enumerate(tokens, y + 1):
        figures = f"{probs[token]:9.4f}{target[token]:8.4f}"
        canvas.line(
            row, fit(state.label(token), 14), (figures, palette.dim), f"{errors[token]:+9.4f}"
        )
        signed_bar(canvas.part(41, row, 60, 1), 0, errors[token].item(), low, high)


def _is_counted(step: NextStep) -> bool:
    return step.lesson.positions is not None  # only packed records are


def _counted(step: NextStep) -> str | None:
    if _is_counted(step):
        return "Targets are counted: how often each token followed these very tokens in the corpus."
    if len(step.lesson.targets) > step.lesson.ids.numel():
        return "Early targets are partly counted: how often each character followed these three."
    return None


def _draw_examples(canvas: Canvas, state: ViewState, step: NextStep, losses: bool) -> None:
    tall, count = 3 + losses, len(step.examples)
    shown = window(count, canvas.height // tall, picked(state, step).example)
    for row, example in enumerate(shown):
        _draw_example(canvas.part(0, row * tall, height=tall - 1), state, step, example, losses)
    where = f"{shown.start + 1}–{shown.stop} of {count} · [ ] for more"
    canvas.right(len(shown) * tall - 1, (where * (len(shown) < count), canvas.palette.dim))


def _draw_example(
    canvas: Canvas, state: ViewState, step: NextStep, example: int, losses: bool
) -> None:
    palette, (ids, _, nats) = canvas.palette, step.examples[example]
    chosen, at, _ = picked(state, step)
    labels = [state.label(token) for token in ids]
    sizes = [min(WIDEST, width_of(label)) for label in labels]
    widths = [max(3 * losses, *pair) + 1 for pair in pairwise(sizes)]
    first, focus = 0, at if example == chosen else 0
    while first < focus and sum(widths[first : focus + 2]) > canvas.width - NAMES:
        first += 1
    for y, name in enumerate(("input", "target", "loss")):
        canvas.put(0, y, name, palette.page.strong if example == chosen else palette.dim)
    x = canvas.put(NAMES - 1, 0, "…" if first else " ", palette.dim)
    for index in range(first, len(widths)):
        width, here = widths[index] - 1, (example, index) == (chosen, at)
        if x + width >= canvas.width:
            canvas.put(x, 0, "…", palette.dim)
            break
        canvas.put(x, 0, fit(labels[index], width), palette.page.marked if here else palette.page)
        canvas.put(
            x, 1, fit(labels[index + 1], width), palette.truth.marked if here else palette.truth
        )
        canvas.put(x, 2, f"{nats[index]:.1f}"[:width].ljust(width), palette.heat(nats[index] / 12))
        canvas.on_click(x, 0, width, 3, partial(Subject.but, in_batch=(example, index)))
        x += widths[index]
