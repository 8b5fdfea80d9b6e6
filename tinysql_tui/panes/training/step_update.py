"""The second half of a training step: the gradient flows back, and the weights move."""

from __future__ import annotations

import re
from functools import partial
from typing import TYPE_CHECKING

from core.analysis.walk.stages import stages_of
from tinysql_tui.drawing.bars import bar
from tinysql_tui.drawing.canvas import Canvas
from tinysql_tui.panes import diagram
from tinysql_tui.panes.training.step_batch import draw_table
from tinysql_tui.panes.training.step_history import StepState
from tinysql_tui.state.view_state import ViewState

if TYPE_CHECKING:
    from torch import Tensor

    from core.language_model import LanguageModel
    from core.runs.next_step import NextStep

RULES = {
    "GradientDescent": "new = old − rate × gradient, and the rate is {rate:.2g}:",
    "AdamW": "AdamW moves it against its recent gradients (base rate {rate:.2g}):",
    "Muon": "Muon moves a whole table of weights at once, so one may go with its gradient"
    " (base rate {rate:.2g}):",
}


def say_backward(state: ViewState, step: NextStep) -> str:
    embedding = step.gradients[stages_of(state.lm.config)[1].site]
    return (
        f"{'Each push' if step.groups else 'The error'} is passed back, bottom to top, to"
        f" find how much each part sways the loss: its gradient. {embedding:.2g} reaches the"
        " embedding."
    )


def say_update(state: ViewState, step: NextStep) -> str:
    change = step.weights[StepState.of(state.subject).weight % len(step.weights)]
    return (
        f"One weight's gradient is {change.gradient:+.2g}: raising that weight would"
        f" {'raise' if change.gradient > 0 else 'lower'} the loss. The step moves it"
        f" {'down' if change.after < change.before else 'up'} by"
        f" {abs(change.after - change.before):.2g}."
    )


def say_result(state: ViewState, step: NextStep) -> str:
    before, after = (probs[state.highlight].item() for probs in probabilities(state, step))
    token, way = state.word(state.highlight), "up" if after > before else "down"
    change = f"takes {token} from {before:.5f} {way} to {after:.5f}"
    if f"{before:.5f}" == f"{after:.5f}":
        change = f"leaves {token} at {after:.5f}"
    return (
        f"After {state.here}, step {step.number:,} {change}. The loss on the batch goes from"
        f" {step.losses[0]:.3f} to {step.losses[1]:.3f}."
    )


def draw_backward(canvas: Canvas, state: ViewState, step: NextStep) -> None:
    palette, config, most = canvas.palette, state.lm.config, max(step.gradients.values())
    text = "Each bar is the size of the gradient at that point."
    if canvas.height > 20 and config.residual:
        text += " An add hands it to both sides, so the stream (║) carries it to every layer."
    canvas = canvas.part(0, canvas.paragraph(0, text))
    layer = min(state.subject.layer, config.layers - 1)
    ends = diagram.draw_diagram(canvas, stages_of(config), layer, "attn", None)
    for y, stage in enumerate(ends):
        row = canvas.part(diagram.WIDTH, y, height=1)
        if stage.kind == "probs":
            start = "push × (guess − answer)" if step.groups else "guess − target"
            row.put(0, 0, f"↑ starts as {start}", palette.dim)
        elif (size := step.gradients.get(stage.site)) is not None:
            on_the_spine = stage.layer is None or stage.kind.endswith("-add")
            length = bar(size / (most or 1), min(70, row.width - 10))
            row.line(0, f"{size:8.2g} ", (length, palette.model if on_the_spine else palette.other))


def draw_update(canvas: Canvas, state: ViewState, step: NextStep) -> None:
    chosen = StepState.of(state.subject).weight % len(step.weights)
    _, _, before, gradient, after, rule = step.weights[chosen]
    y = canvas.paragraph(0, RULES[rule].format(rate=step.rate))
    move = f"{after - before:+.6f}"
    if rule == "GradientDescent":
        move = f"− {step.rate:g} × {gradient:+.6f}"
    canvas.line(y, (f"  {before:+.6f} {move} = {after:+.6f}", canvas.palette.warning.strong))
    text = f"So it goes for all {state.lm.config.parameters:,} weights. One from each part:"
    if step.clipped_by < 1:
        text = f"The gradients were large, and so were cut to {step.clipped_by:.0%}. {text}"
    table = canvas.part(0, canvas.paragraph(y + 2, text, canvas.palette.dim))
    rows = [
        (_plain(one.name), one.before, one.gradient, one.after - one.before) for one in step.weights
    ]
    shown = draw_table(table, ("←→ part", "old", "gradient", "move"), rows, chosen)
    for y, index in enumerate(shown, 1):
        table.on_click(0, y, table.width, 1, partial(StepState.put, weight=index))


def draw_result(canvas: Canvas, state: ViewState, step: NextStep) -> None:
    before, after = probabilities(state, step)
    changes, token = after - before, state.highlight
    came, expected = step.came_and_expected(state.prediction.prompt[-1], token)
    text = (
        f"In the batch, {state.word(token)} followed {state.here} {round(came, 1):g} times, where"
        f" the model expected {expected:.1f} times. "
    )
    if state.prediction.finished:
        text = "Nothing is taught after the end, so these numbers mean little. Press backspace."
    elif abs(came - expected) >= 0.05 and (came > expected) == (changes[token] > 0):
        text += "So it moves that way. Other tokens move too, as they share its weights."
    else:
        text += "It was moved by the rest of the batch, which uses the same weights."
    largest = changes.abs().topk(min(canvas.height, len(changes))).indices.tolist()
    rows = [
        (state.label(one), before[one].item(), after[one].item(), changes[one].item())
        for one in dict.fromkeys([token, *largest])
    ]
    table = canvas.part(0, canvas.paragraph(0, text) + 1)
    draw_table(table, ("next token", "before", "after", "change"), rows, least=1e-4)


def _plain(name: str) -> str:
    """A tensor's name in the source, as the diagram has it."""
    name = name.replace("blocks.", "L").replace("attention.qkv", "q k v").replace("mlp", "MLP")
    return re.sub(r"[._]", " ", name.replace("attention.out", "project").removesuffix(".weight"))


def probabilities(state: ViewState, step: NextStep) -> tuple[Tensor, Tensor]:
    return state.ask("Running both models", _both, step.before, step.after, state.prediction.prompt)


def _both(
    _: LanguageModel, before: LanguageModel, after: LanguageModel, prompt: tuple[int, ...]
) -> tuple[Tensor, Tensor]:
    return before.next_probs(prompt), after.next_probs(prompt)
