"""The report that `eval` prints."""

from __future__ import annotations

from typing import TYPE_CHECKING

import core
from tinysql_tui.drawing.canvas import Canvas, Span
from tinysql_tui.panes.view import Numbers, Page
from tinysql_tui.report_text import report_lines
from tinysql_tui.scene import Scene
from tinysql_tui.subject import TRAINING

if TYPE_CHECKING:
    from core.analysis import report


class Report(Page):
    name, pane = "report", TRAINING
    summary = "the full evaluation beside the bigram's, and the held-out probe"

    def title(self, scene: Scene) -> str:
        return "evaluation"

    def lines(self, canvas: Canvas, scene: Scene) -> list[Span]:
        lines = report_lines(_report(scene), canvas.width)
        return [
            (line.text, canvas.palette.model.strong) if line.heading else line.text
            for line in lines
        ]

    def numbers(self, scene: Scene) -> Numbers:
        return _report(scene).to_json()


def _report(scene: Scene) -> report.Report:
    return scene.ask("Evaluating", core.evaluate, slow=True)
