"""What the pages of `step` share, and the last of them, which is about every step so far."""

import math
from dataclasses import dataclass
from functools import partial

from tinysql_tui.drawing.bars import column_rows
from tinysql_tui.drawing.canvas import Canvas, spread
from tinysql_tui.panes.training.script import Batch
from tinysql_tui.panes.view import Numbers, View
from tinysql_tui.state.intents import Act, Intent
from tinysql_tui.state.subject import TRAINING, LocalState, Subject
from tinysql_tui.state.view_state import Unavailable, ViewState

PHASES = ("batch", "loss", "error", "backward", "update", "result", "history")
RAIL, NAMES, VALUES = 12, 11, 9  # widths
LOG_RANGE = 1000  # on a log scale, an empty bar is this many times smaller than a full one


@dataclass(frozen=True)
class StepState(LocalState):
    phase: str = PHASES[0]
    in_batch: tuple[int, int] | None = None  # (example, position); None is a telling one
    weight: int = 0
    textbook: bool = False  # whether the step has one-hot targets and plain gradient descent


class Phase(View):
    name, pane = "step", TRAINING
    fills = True
    summary = "What happens in one step of training?"

    def for_run(self, state: ViewState) -> View:
        return Batch() if state.run.script else self

    def enter(self) -> Intent:
        return Act(lambda state: self.for_run(state).down(state, 1))

    def down(self, state: ViewState, places: int) -> Subject:
        phases = list(phases_of(state))
        at = phases.index(_phase(state)) + places
        return StepState.put(state.subject, phase=phases[max(0, min(at, len(phases) - 1))])


class History(Phase):
    needs_model = False
    hint = "↑↓ phase · a scale · ,/. snapshot"
    other_scale = "a linear or a log scale"
    scale_name = "gradients"

    def numbers(self, state: ViewState) -> Numbers:
        if not state.run.is_run:
            raise Unavailable(
                "Gradients are recorded during training, and a model file holds none."
            )
        if not (points := [one for one in state.run.history.steps if "layer_grad_norms" in one]):
            raise Unavailable("There is no history until training has taken a step. ↑ goes back.")
        norms = [point["layer_grad_norms"] for point in points]
        layers = ["embeddings", *(f"L{layer}" for layer in range(len(norms[0]) - 2)), "output"]
        return {"layers": layers, "steps": [point["step"] for point in points], "norms": norms}

    def sentence(self, state: ViewState) -> str:
        names, steps, norms = self.numbers(state).values()
        now = _now(state, steps)
        size, name = max(zip(norms[now], names, strict=True))
        return (
            "The size of a layer's gradient is how hard training pushes on it. At step"
            f" {steps[now]:,} the largest was {size:.3g}, for {name}."
        )

    def draw(self, canvas: Canvas, state: ViewState) -> None:
        canvas, log = beside_the_rail(canvas, state), self.rescaled(state)
        palette, (names, steps, norms) = canvas.palette, self.numbers(state).values()
        width, now = max(2, canvas.width - NAMES - VALUES), _now(state, steps)
        picks = [x * (len(steps) - 1) // (width - 1) for x in range(width)]
        most, past = max(max(norms[at]) for at in picks) or 1, sum(at <= now for at in picks)
        tall = max(1, (canvas.height - 1) // len(names))
        layers = spread(len(names), (canvas.height - 1) // tall, state.subject.layer + 1)
        for row, layer in enumerate(layers):
            heights = [norms[at][layer] / most for at in picks]
            if log:
                heights = [math.log(max(1, height * LOG_RANGE), LOG_RANGE) for height in heights]
            for y, text in enumerate(column_rows(heights, tall), row * tall):
                canvas.line(y, (text[:past], palette.model), (text[past:], palette.faint), x=NAMES)
            canvas.put(0, (row + 1) * tall - 1, names[layer])
            canvas.right((row + 1) * tall - 1, f"{norms[now][layer]:.3g}")
        scale = "log" if log else "linear"
        axis = f"steps {steps[0]:,} to {steps[-1]:,}, on a {scale} scale up to {most:.2g}"
        canvas.line(len(layers) * tall, (axis, palette.dim), x=NAMES)


def phases_of(state: ViewState) -> dict[str, str]:
    """Each with its name on the screen. A whole answer is no target, and so has no error."""
    names = {phase: phase for phase in PHASES}
    if state.run.stage.weighs_answers:
        names |= {"batch": "answers", "loss": "push"}
        del names["error"]
    return names


def _phase(state: ViewState) -> str:
    phase = StepState.of(state.subject).phase
    return phase if phase in phases_of(state) else "loss"


def beside_the_rail(canvas: Canvas, state: ViewState) -> Canvas:
    """List the phases, and return what is left."""
    palette, phases = canvas.palette, phases_of(state)
    pitch = max(1, min(4, (canvas.height + 1) // len(phases)))
    for y in range((len(phases) - 1) * pitch):
        canvas.put(0, y, "│", palette.faint)
    for index, (phase, name) in enumerate(phases.items()):
        y, chosen = index * pitch, phase == _phase(state)
        canvas.put(0, y, "●" if chosen else "○", palette.model)
        canvas.put(2, y, name, palette.warning.marked if chosen else palette.page)
        canvas.on_click(0, y, RAIL - 1, pitch, partial(StepState.put, phase=phase))
    return canvas.part(RAIL, 0)


def _now(state: ViewState, steps: list[int]) -> int:
    """Which of the logged steps is nearest to the snapshot on screen."""
    if (shown := state.subject.model.step) is None:
        return len(steps) - 1
    return min(range(len(steps)), key=lambda at: abs(steps[at] - shown))
