"""One head's whole attention matrix. Only the part in view is ever read."""

from functools import partial

from tinysql_tui.drawing.canvas import Canvas, centred, width_of, window
from tinysql_tui.panes.attention.weights import AttentionView, remarks
from tinysql_tui.panes.view import Numbers
from tinysql_tui.state import actions
from tinysql_tui.state.subject import Subject
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.wording import fit, weight

WIDEST_LABEL, NARROWEST_CELL, WIDEST_CELL = 12, 4, 9


class Matrix(AttentionView):
    name = "matrix"
    summary = "the full matrix, with the causal mask"
    hint = "↑↓ row · ←→ column · enter query·key · l/h head"
    on_enter = "query-key"

    def draw(self, canvas: Canvas, state: ViewState) -> None:
        palette, labels, cursor, key = canvas.palette, state.labels, state.prediction.at, state.key
        count, notes = len(labels), remarks(state)
        left = min(WIDEST_LABEL, max(7, *map(width_of, labels))) + 2
        cell = max(NARROWEST_CELL, min(WIDEST_CELL, (canvas.width - left) // count))
        # Names too wide for their columns take turns on two rows.
        top = 1 if cell > min(WIDEST_CELL - 1, max(map(width_of, labels))) else 2
        rows = window(count, canvas.height - top - 1 - len(notes), cursor)
        focus = cursor if state.subject.key is None else key
        columns = window(count, (canvas.width - left) // cell, focus)

        canvas.put(0, top - 1, "at↓ to→", palette.dim)
        for place, at in enumerate(columns):
            ink = palette.warning.strong if at == key else palette.dim
            name = fit(labels[at], cell * top - 1).rstrip()
            canvas.put(
                left + place * cell, at % top, centred(name, max(cell - 1, width_of(name))), ink
            )
        for y, at in enumerate(rows, top):
            canvas.put(
                0,
                y,
                fit(labels[at], left - 2),
                palette.page.marked if at == cursor else palette.page,
            )
            weights = state.attention(range(at, at + 1), range(at + 1))[0].tolist()
            shades = self.shades(state, weights)
            seen = range(columns.start, min(columns.stop, at + 1))
            for x, to in zip(range(left, canvas.width, cell), seen, strict=False):
                canvas.put(
                    x, y, weight(weights[to]).center(cell - 1).ljust(cell), palette.heat(shades[to])
                )
                canvas.on_click(
                    x, y, cell, 1, partial(_at_cell, cursor=state.prediction.start + at, key=to)
                )
            masked = "╱".center(cell - 1).ljust(cell) * (len(columns) - len(seen))
            canvas.put(left + len(seen) * cell, y, masked, palette.faint)
            if at == cursor and key in seen:
                text = f"[{weight(weights[key])}]".center(cell + 1)
                canvas.put(left + (key - columns.start) * cell - 1, y, text, palette.warning.marked)

        for y, note in enumerate(notes, canvas.height - 1 - len(notes)):
            canvas.line(y, (note, palette.warning))
        y = canvas.height - 1
        readout = (
            f"{labels[cursor]} gives {state.weights[key]:.3f} of its attention to {labels[key]}"
        )
        end = canvas.line(y, readout)
        legend = "╱ masked: the future"
        if len(rows) < count or len(columns) < count:
            legend = f"╱ masked · row {cursor + 1}, column {key + 1} of {count}"
        canvas.right(y, (legend, palette.dim), after=end + 1)

    def numbers(self, state: ViewState) -> Numbers:
        every = range(len(state.labels))
        return {"attention": state.attention(every, every).tolist()}

    def across(self, state: ViewState, places: int) -> Subject:
        return actions.move_key(state, places)

    def down(self, state: ViewState, places: int) -> Subject:
        return _at_cell(state.subject, state.subject.cursor + places, state.key)


def _at_cell(subject: Subject, cursor: int, key: int) -> Subject:
    return subject.at(cursor).but(key=key)
