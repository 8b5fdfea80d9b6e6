"""Several runs at once."""

from dataclasses import asdict

from core.runs.comparison import Comparison, compare
from tinysql_tui.drawing.canvas import Canvas
from tinysql_tui.drawing.comparison import draw_comparison, verdict
from tinysql_tui.inference.jobs import Pending
from tinysql_tui.panes.view import Numbers, View
from tinysql_tui.state.intents import DialogName, Intent
from tinysql_tui.state.subject import TRAINING
from tinysql_tui.state.view_state import Unavailable, ViewState
from tinysql_tui.text.wording import shown_path


class Compare(View):
    name, pane = "compare", TRAINING
    summary = "Which of several runs is best?"
    hint = "enter chooses what to compare · a scale"
    needs_model = False
    fills = True
    other_scale = "a log or a linear scale"

    def enter(self) -> Intent:
        return DialogName.CHOOSE_RUNS

    def sentence(self, state: ViewState) -> str:
        if left := sum(not run.record or run.status.alive for run in state.compared):
            return f"Too soon to say: {left} of these {len(state.compared)} runs still to train."
        return verdict(comparison_of(state))

    def draw(self, canvas: Canvas, state: ViewState) -> None:
        if failed := next((run for run in state.compared if run.status.state == "failed"), None):
            canvas = canvas.above(f"{failed.name}: {failed.status.message}", canvas.palette.bad)
        draw_comparison(canvas, comparison_of(state), log=not self.rescaled(state))

    def numbers(self, state: ViewState) -> Numbers:
        return asdict(comparison_of(state))


def comparison_of(state: ViewState) -> Comparison:
    runs = state.compared or list(dict.fromkeys(run for run in (state.run, state.pinned) if run))
    if started := [
        (shown_path(run.checkpoint), run.record, run.history) for run in runs if run.record
    ]:
        return compare(started)
    if not state.compared:
        raise Unavailable("A model file has no curve. Press enter to choose runs.")
    raise Unavailable(runs[0].problem) if runs[0].problem else Pending("Starting the first run")
