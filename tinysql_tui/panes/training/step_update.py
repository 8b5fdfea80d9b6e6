"""The second half of a training step: the gradient flows back, and the weights move."""

from __future__ import annotations

import re
from functools import partial
from typing import TYPE_CHECKING

from core.analysis.stages import Stage, stages_of
from tinysql_tui.drawing.bars import bar, signed_bar
from tinysql_tui.drawing.canvas import Canvas, window
from tinysql_tui.panes import diagram
from tinysql_tui.state.subject import Subject
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.wording import fit

if TYPE_CHECKING:
    from torch import Tensor

    from core.language_model import LanguageModel
    from core.runs.next_step import NextStep

RULES = {
    "GradientDescent": "The update is just −rate × gradient.",
    "AdamW": "AdamW follows the gradient's running average, over its usual size.",
    "Muon": "Muon evens out the directions of the whole matrix's running gradient, so one weight"
    " can move against its own.",
}


def draw_backward(canvas: Canvas, state: ViewState, step: NextStep) -> None:
    palette, config, most = canvas.palette, state.lm.config, max(step.gradients.values())
    text = "The error flows back up the diagram. Each bar is the gradient's size at that point."
    if canvas.height > 20 and config.residual:
        text += " An add hands its gradient to both sides, so the spine carries it to every layer."

    def beside(row: Canvas, stage: Stage) -> None:
        if stage.kind == "probs":
            row.put(0, 0, "↑ starts as predicted − target", palette.dim)
        elif (size := step.gradients.get(stage.site)) is not None:
            on_the_spine = stage.layer is None or stage.kind.endswith("-add")
            length = bar(size / (most or 1), min(70, row.width - 10))
            row.line(0, f"{size:8.2g} ", (length, palette.model if on_the_spine else palette.other))

    canvas = canvas.part(0, canvas.paragraph(0, text) + (canvas.height > 16))
    ends = diagram.draw_diagram(
        canvas,
        stages_of(config),
        min(state.subject.layer, config.layers - 1),
        "attn",
        None,
        lambda subject, stage: subject.but(
            layer=subject.layer if stage.layer is None else stage.layer
        ),
    )
    for y, stage in enumerate(ends):
        beside(canvas.part(diagram.WIDTH, y, height=1), stage)


def draw_update(canvas: Canvas, state: ViewState, step: NextStep) -> None:
    palette, chosen = canvas.palette, state.subject.weight % len(step.weights)
    name, where, before, gradient, after, rule = step.weights[chosen]
    text = f"One weight of {state.lm.config.parameters:,}: {name}{list(where)}"
    y = canvas.paragraph(0, text) + (canvas.height > 20)
    clipped = f", clipped to {step.clipped_by:.0%}" if step.clipped_by < 1 else ""
    rows = (
        ("before", before, ""),
        (
            "gradient",
            gradient,
            f"raising it {'raises' if gradient > 0 else 'lowers'} the loss{clipped}",
        ),
        ("update", after - before, ""),
        ("after", after, "before + update"),
    )
    for label, value, remark in rows:
        ink = palette.warning.strong if label == "after" else palette.page.strong
        canvas.line(y, f"  {label:9}", (f"{value:+.6f}", ink), (f"  {remark}", palette.dim))
        y += 1
    y = canvas.paragraph(y, RULES[rule], palette.dim) + 1

    table = canvas.part(0, y)
    names = max(12, min(34, table.width - 31))
    shown = window(len(step.weights), table.height - 1, chosen)
    heading = fit(f"←→ tensor {chosen + 1} of {len(step.weights)}", names)
    table.line(0, (f"{heading}    before  gradient    update", palette.dim))
    updates = [change.after - change.before for change in step.weights]
    for row, index in enumerate(shown, 1):
        change = step.weights[index]
        short = fit(re.sub(r"^blocks\.(\d+)\.", r"L\1 ", change.name), names)
        figures = f"{change.before:+10.5f}{change.gradient:+10.5f}{updates[index]:+10.5f}"
        table.line(row, (short, palette.page.marked if index == chosen else palette.page), figures)
        if table.width > names + 40:
            signed_bar(
                table.part(names + 32, row, 40, 1), 0, updates[index], min(updates), max(updates)
            )
        table.on_click(0, row, table.width, 1, partial(Subject.but, weight=index))


def draw_result(canvas: Canvas, state: ViewState, step: NextStep) -> None:
    palette, (before, after) = canvas.palette, probabilities(state, step)
    text = (
        f"The loss on this batch goes from {step.losses[0]:.4f} to {step.losses[1]:.4f}. For your"
        " prompt, these probabilities change most:"
    )
    y = canvas.paragraph(0, text) + 1
    canvas.line(y, (fit(f"after {state.here}", 14) + "   before    after    change", palette.dim))
    changes = after - before
    rows = max(1, min(canvas.height - y - 1, len(changes)))
    tokens = list(dict.fromkeys([state.highlight, *changes.abs().topk(rows).indices.tolist()]))
    for row, token in enumerate(tokens[:rows], y + 1):
        ink = palette.page.strong if token == state.highlight else palette.page
        figures = f"{before[token]:9.5f}{after[token]:9.5f}"
        canvas.line(
            row,
            (fit(state.label(token), 14), ink),
            (figures, palette.dim),
            f"{changes[token]:+10.2g}",
        )
        signed_bar(
            canvas.part(43, row, 60, 1),
            0,
            changes[token].item(),
            changes.min().item(),
            changes.max().item(),
        )


def probabilities(state: ViewState, step: NextStep) -> tuple[Tensor, Tensor]:
    return state.ask("Running both models", _both, step.before, step.after, state.prediction.prompt)


def _both(
    _: LanguageModel, before: LanguageModel, after: LanguageModel, prompt: tuple[int, ...]
) -> tuple[Tensor, Tensor]:
    return before.next_probs(prompt), after.next_probs(prompt)
