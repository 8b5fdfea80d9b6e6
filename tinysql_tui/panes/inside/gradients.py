"""How hard training pushed on each layer, step by step."""

import math

from core.runs.metrics import Point
from tinysql_tui.drawing.bars import column_rows
from tinysql_tui.drawing.canvas import Canvas, spread
from tinysql_tui.panes.view import Numbers, View
from tinysql_tui.state.subject import INSIDE
from tinysql_tui.state.view_state import Unavailable, ViewState

NAMES, VALUES, LEAST_RANGE = 11, 10, 1000


class Gradients(View):
    name, pane = "gradients", INSIDE
    summary = "the gradient's norm in each layer, over training"
    hint = ",/. snapshot · a scale"
    needs_model = False
    other_scale = "a linear or a log scale"

    def sentence(self, state: ViewState) -> str:
        return f"gradient norm by layer, on one {'log' if self.rescaled(state) else 'linear'} scale"

    def draw(self, canvas: Canvas, state: ViewState) -> None:
        palette, steps, shown = canvas.palette, _steps(state), state.subject.model.step
        width = max(1, canvas.width - NAMES - VALUES)
        picks = [steps[place * (len(steps) - 1) // max(1, width - 1)] for place in range(width)]
        norms = [max(norm, 1e-12) for point in picks for norm in point["layer_grad_norms"]]
        # An empty bar is zero or, on a log scale, far below: small differences stay small.
        scale, least = (
            (math.log, min(*norms, max(norms) / LEAST_RANGE))
            if self.rescaled(state)
            else (float, 0)
        )
        low, high = scale(least), scale(max(norms))
        past = max(1, sum(shown is None or point["step"] <= shown for point in picks))
        now = (
            min(steps, key=lambda point: abs(point["step"] - shown))
            if shown is not None
            else steps[-1]
        )

        names = _names(steps[0])
        tall = max(1, (canvas.height - 1) // len(names))
        layers = spread(len(names), (canvas.height - 1) // tall, state.subject.layer + 1)
        for row, layer in enumerate(layers):
            values = map(scale, norms[layer :: len(names)])
            fractions = [(value - low) / ((high - low) or 1) for value in values]
            for y, text in enumerate(column_rows(fractions, tall), row * tall):
                canvas.line(y, (text[:past], palette.model), (text[past:], palette.faint), x=NAMES)
            canvas.put(0, (row + 1) * tall - 1, names[layer])
            canvas.right((row + 1) * tall - 1, f"{now['layer_grad_norms'][layer]:.3g}")
        axis = canvas.part(NAMES, len(layers) * tall, width)
        end = axis.line(
            0,
            (
                f"step {steps[0]['step']:,} · bars from {least:.2g} to {max(norms):.2g}",
                palette.dim,
            ),
        )
        axis.right(0, (f"step {steps[-1]['step']:,}", palette.dim), after=end + 1)

    def numbers(self, state: ViewState) -> Numbers:
        steps = _steps(state)
        return {
            "layers": _names(steps[0]),
            "steps": [point["step"] for point in steps],
            "norms": [point["layer_grad_norms"] for point in steps],
        }


def _steps(state: ViewState) -> list[Point]:
    if not state.run.is_run:
        raise Unavailable("Gradients are recorded during training, and a model file holds none.")
    if not state.run.history.steps:
        raise Unavailable("There are no gradients until training has taken a step.")
    return state.run.history.steps


def _names(point: Point) -> list[str]:
    return [
        "embeddings",
        *(f"L{layer}" for layer in range(len(point["layer_grad_norms"]) - 2)),
        "output",
    ]
