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


class Timeline(View):
    name, pane = "timeline", TRAINING
    follows_highlight = True
    summary = "When did it learn this token?"
    hint = "↑↓ candidate · l/h head · ,/. snapshot"

    def sentence(self, state: ViewState) -> str:
        return f"across the snapshots, to step {_moments(state)[-1].step:,}"

    def draw(self, canvas: Canvas, state: ViewState) -> None:
        palette, moments, prediction = canvas.palette, _moments(state), state.prediction
        here, key, truth = state.here, state.key, prediction.choices.truth
        true_p = None if truth is None else truth.get(state.highlight, 0.0)
        even = 1 / (prediction.at + 1)
        charts = (
            (
                f"Probability of {in_prose(state.label(state.highlight))} after {here}",
                [moment.p for moment in moments],
                []
                if true_p is None
                else [Level(true_p, palette.truth, "┈", f"truth {true_p:.2f}")],
            ),
            (
                f"{state.head_name}: attention from {here} to {in_prose(state.labels[key])}",
                [moment.attention[key] for moment in moments],
                [Level(even, palette.dim, "╌", f"even {even:.2f}")],
            ),
        )
        shown, height = state.subject.model.step, canvas.height // 2
        markers = [] if shown is None else [Marker(shown, palette.warning, f"step {shown:,}")]
        last = max(state.run.horizon, moments[-1].step)
        for index, (heading, values, levels) in enumerate(charts):
            chart = canvas.part(0, index * height, height=height)
            chart.line(0, heading, (f"  {values[0]:.3f} → {values[-1]:.3f}", palette.model))
            points = tuple((moment.step, y) for moment, y in zip(moments, values, strict=True))
            curves = [Curve(points, palette.model, "•")]
            plot(
                chart.part(0, 1), curves, (0, last), levels=levels, markers=markers, y_range=(0, 1)
            )

    def numbers(self, state: ViewState) -> Numbers:
        return {"across_training": [asdict(moment) for moment in _moments(state)]}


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
        run, prompt, token, layer, head, knockouts=lm.knockouts, progress=progress
    )
