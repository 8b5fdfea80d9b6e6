"""The report that `eval` prints."""

from __future__ import annotations

from typing import TYPE_CHECKING

import core
from tinysql_tui.drawing.canvas import Canvas, Span
from tinysql_tui.panes.view import Numbers, Page
from tinysql_tui.state.subject import TRAINING
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.report import report_lines

if TYPE_CHECKING:
    from core.evaluation import report


class Report(Page):
    name, pane = "report", TRAINING
    summary = "the full evaluation beside the bigram's, and the held-out probe"

    def title(self, state: ViewState) -> str:
        return "evaluation"

    def lines(self, canvas: Canvas, state: ViewState) -> list[Span]:
        lines = report_lines(_report(state), canvas.width)
        return [
            (line.text, canvas.palette.model.strong) if line.heading else line.text
            for line in lines
        ]

    def numbers(self, state: ViewState) -> Numbers:
        return _report(state).to_json()


def _report(state: ViewState) -> report.Report:
    return state.ask("Evaluating", core.evaluate, slow=True)
