"""The highlighted token and the selected head, followed through the run's snapshots."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING

import core
from core.progress import Progress
from tinysql_tui.drawing.canvas import Canvas
from tinysql_tui.drawing.plot import Curve, Level, Marker, plot
from tinysql_tui.panes.view import Numbers, View
from tinysql_tui.state.subject import TRAINING
from tinysql_tui.state.view_state import Unavailable, ViewState
from tinysql_tui.text.wording import in_prose

if TYPE_CHECKING:
    from core.runs.timeline import Moment

LEAST_CHANGE = 0.005


class Timeline(View):
    name, pane = "timeline", TRAINING
    follows_highlight = True
    summary = "When did it learn this token?"
    hint = "↑↓ candidate · l/h head · ,/. snapshot"

    def sentence(self, state: ViewState) -> str:
        moments = _moments(state)
        first, last = moments[0], moments[-1]
        chance = f"The probability of {state.word(state.highlight)} after {state.here}"
        if abs(last.p - first.p) < LEAST_CHANGE:
            return f"{chance} is {last.p:.3f} at step {last.step:,}, much as it began."
        halfway = next(m for m in moments if (m.p - first.p) / (last.p - first.p) > 0.5)
        return (
            f"{chance} {'rose' if last.p > first.p else 'fell'} from {first.p:.3f} to"
            f" {last.p:.3f}. Most of that change had come by step {halfway.step:,}."
        )

    def draw(self, canvas: Canvas, state: ViewState) -> None:
        palette, moments, truth = canvas.palette, _moments(state), state.prediction.choices.truth
        levels, half, key = [], (canvas.height + 1) // 2, state.key
        if truth is not None:
            true_p = truth.get(state.highlight, 0.0)
            levels.append(Level(true_p, palette.truth, "┈", f"truth {true_p:.2f}"))
        heading = f"Probability of {state.word(state.highlight)}"
        _chart(canvas.part(0, 0, height=half), state, heading, [m.p for m in moments], levels)
        even = 1 / (state.prediction.at + 1)
        levels = [Level(even, palette.dim, "╌", f"{even:.2f} if spread evenly")]
        heading = f"Attention of {state.head_name} to {in_prose(state.labels[key])}"
        _chart(canvas.part(0, half), state, heading, [m.attention[key] for m in moments], levels)

    def numbers(self, state: ViewState) -> Numbers:
        return {"across_training": [asdict(moment) for moment in _moments(state)]}


def _chart(
    canvas: Canvas, state: ViewState, heading: str, values: list[float], levels: list[Level]
) -> None:
    palette, shown = canvas.palette, state.subject.model.step
    steps = [moment.step for moment in _moments(state)]
    canvas.line(0, heading, (f"  {values[0]:.3f} → {values[-1]:.3f}", palette.model))
    markers = [] if shown is None else [Marker(shown, palette.warning, f"step {shown:,}")]
    curve = Curve(tuple(zip(steps, values, strict=True)), palette.model, "•")
    x_range = 0, max(state.run.horizon, steps[-1])
    plot(canvas.part(0, 1), [curve], x_range, levels=levels, markers=markers, y_range=(0, 1))


def _moments(state: ViewState) -> list[Moment]:
    if not state.run.is_run:
        raise Unavailable("A model file has no earlier snapshots. Only a training run has them.")
    arguments = state.run.checkpoint, state.prediction.prompt, state.highlight, *state.head
    return state.ask("Reading every snapshot", _follow, *arguments, slow=True, whole_run=True)


def _follow(
    lm: core.LanguageModel,
    run: str,
    prompt: tuple[int, ...],
    token: int,
    layer: int,
    head: int | None,
    progress: Progress,
) -> list[Moment]:
    return core.across_training(
        run, prompt, token, layer, head, knockouts=lm.knockouts, edits=lm.edits, progress=progress
    )
