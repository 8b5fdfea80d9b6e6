"""The tokens written so far, tinted by surprise, and the row of panes."""

from functools import partial

from tinysql_tui.drawing.canvas import Canvas, Span, flow, width_of, window
from tinysql_tui.inference.jobs import Pending
from tinysql_tui.panes import PANE_NAMES
from tinysql_tui.state.subject import Subject
from tinysql_tui.state.view_state import ViewState


def draw_strip(canvas: Canvas, state: ViewState) -> None:
    palette = canvas.palette
    if not state.ready:
        canvas.line(
            0, (str(state.latest) if isinstance(state.latest, Pending) else "", palette.dim)
        )
        return
    prediction, gap = state.prediction, len(state.lm.task.tokenizer.separator)
    widths = [width_of(label) + gap for label in state.labels]
    lines = flow(widths, canvas.width - 2)
    shown = window(
        len(lines), canvas.height, next(i for i, line in enumerate(lines) if prediction.at in line)
    )
    nats, x, y = prediction.surprises, 0, 0
    for y, index in enumerate(shown):
        x = canvas.put(0, y, "…" if y == 0 and (index or prediction.start) else "", palette.dim)
        for at in lines[index]:
            ink = palette.surprise(nats[at] or 0)
            canvas.on_click(x, y, widths[at], 1, partial(Subject.at, cursor=prediction.start + at))
            x = canvas.put(x, y, state.labels[at], ink.marked if at == prediction.at else ink) + gap
    if state.waiting or prediction.start + lines[shown[-1]].stop < len(prediction.request.tokens):
        x = canvas.put(x, y, "…", palette.dim)
    if (surprise := nats[prediction.at]) is not None:
        spans: list[Span] = [
            (f"surprise at {state.labels[prediction.at]}: ", palette.dim),
            (f"{surprise:.2f} nats", palette.surprise(surprise)),
        ]
        canvas.right(canvas.height - 1, *spans, after=x + 2 if y == canvas.height - 1 else 0)


def draw_tabs(canvas: Canvas, subject: Subject) -> None:
    palette, x = canvas.palette, 0
    for pane, name in enumerate(PANE_NAMES):
        text = f" {pane + 1} {name} "
        canvas.on_click(x, 0, len(text), 1, partial(Subject.focused, pane=pane))
        x = canvas.put(x, 0, text, palette.model.marked if pane == subject.pane else palette.dim)
