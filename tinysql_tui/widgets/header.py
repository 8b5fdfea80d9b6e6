"""The top row: which model this is, and how its training stands."""

from tinysql_tui.drawing.bars import progress_bar
from tinysql_tui.drawing.canvas import Canvas, Span, width_of
from tinysql_tui.scene import Scene
from tinysql_tui.wording import duration, fit


def draw_header(canvas: Canvas, scene: Scene) -> None:
    palette, watch, record = canvas.palette, scene.watch, scene.watch.record
    state = _state(canvas, scene)
    canvas.right(0, state)
    canvas = canvas.part(0, 0, canvas.width - width_of(state) - 1)
    x = canvas.put(0, 0, fit(watch.name, max(12, canvas.width // 3)).rstrip(), palette.model.strong)
    parameters = scene.lm.config.parameters if scene.ready else record and record.parameters
    if parameters:
        x = canvas.put(x, 0, f" · {parameters:,} params", palette.dim)
    if record:
        x = canvas.put(x, 0, f" · step {watch.history.step:,}/{record.steps:,} ")
        left = watch.seconds_left if watch.status.state == "running" else None
        remaining = "" if left is None else f" {duration(left)} left"
        if (width := min(40, canvas.width - x - 12)) > 2 and watch.status.state != "finished":
            x = progress_bar(canvas, x, 0, width, watch.history.step / record.steps)
        if x + len(remaining) <= canvas.width:
            canvas.put(x, 0, remaining, palette.dim)


def _state(canvas: Canvas, scene: Scene) -> Span:
    palette, watch = canvas.palette, scene.watch
    pace = f" {watch.control.pace:g}/s" if watch.control.pace else ""
    if not watch.is_run:
        return "model file", palette.dim
    return {
        "running": (f"● training{pace}", palette.truth),
        "paused": (f"‖ paused{pace}", palette.warning),
        "finished": ("✓ finished", palette.truth),
        "stopped": ("■ stopped", palette.warning),
        "suspended": ("‖ suspended", palette.warning),
        "dead": ("✗ dead", palette.bad),
        "failed": ("✗ failed", palette.bad),
    }[watch.status.state]
