"""The top row: which model this is, and how its training stands."""

from tinysql_tui.drawing.bars import progress_bar
from tinysql_tui.drawing.canvas import Canvas, Span, width_of
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.wording import duration, fit


def draw_header(canvas: Canvas, state: ViewState) -> None:
    palette, run, record = canvas.palette, state.run, state.run.record
    status = _status(canvas, state)
    canvas.right(0, status)
    canvas = canvas.part(0, 0, canvas.width - width_of(status) - 1)
    x = canvas.put(0, 0, fit(run.name, max(12, canvas.width // 3)).rstrip(), palette.model.strong)
    parameters = state.lm.config.parameters if state.ready else record and record.parameters
    if parameters:
        x = canvas.put(x, 0, f" · {parameters:,} parameters", palette.dim)
    if record and not record.steps:
        canvas.put(x, 0, f" · step {run.history.step:,}")
    elif record:
        x = canvas.put(x, 0, f" · step {run.history.step:,}/{record.steps:,} ")
        if run.history.step == 0 and not run.base_model:
            x = canvas.put(x, 0, "(untrained) ", palette.dim)
        left = run.seconds_left if run.status.state == "running" else None
        remaining = "" if left is None else f" {duration(left)} left"
        if (width := min(40, canvas.width - x - 12)) > 2 and run.status.state != "finished":
            x = progress_bar(canvas, x, 0, width, run.history.step / record.steps)
        if x + len(remaining) <= canvas.width:
            canvas.put(x, 0, remaining, palette.dim)


def _status(canvas: Canvas, state: ViewState) -> Span:
    palette, run = canvas.palette, state.run
    pace = f" {run.control.pace:g}/s" if run.control.pace else ""
    if not run.is_run:
        return "model file", palette.dim
    return {
        "running": (f"● training{pace}", palette.truth),
        "paused": (f"‖ paused{pace}", palette.warning),
        "finished": ("✓ finished", palette.truth),
        "stopped": ("■ stopped", palette.warning),
        "suspended": ("‖ suspended", palette.warning),
        "dead": ("✗ dead", palette.bad),
        "failed": ("✗ failed", palette.bad),
    }[run.status.state]
