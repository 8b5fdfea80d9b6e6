"""One head's whole attention matrix. Only the part in view is ever read."""

from functools import partial
from itertools import accumulate

from tinysql_tui.drawing.canvas import Canvas, centred, width_of, window
from tinysql_tui.panes.attention.weights import AttentionView, remarks
from tinysql_tui.panes.inside.forward import showing_scores
from tinysql_tui.panes.view import Numbers
from tinysql_tui.state import actions
from tinysql_tui.state.intents import Intent, Show
from tinysql_tui.state.subject import Subject
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.wording import fit, weight

WIDEST_LABEL, NARROWEST_CELL, WIDEST_CELL = 12, 4, 9


class Matrix(AttentionView):
    name = "matrix"
    summary = "Where does it look from every token?"
    hint = "↑↓ row · ←→ column · l layer · h head · enter its sum"

    def enter(self) -> Intent:
        return Show(showing_scores)

    def draw(self, canvas: Canvas, state: ViewState) -> None:
        palette, labels, cursor, key = canvas.palette, state.labels, state.prediction.at, state.key
        count, canvas = len(labels), canvas.above(remarks(state), palette.warning)
        left = min(WIDEST_LABEL, max(8, *map(width_of, labels))) + 2
        top, focus = 1, cursor if state.subject.key is None else key
        room, paired = canvas.height - top - 1, list[int]()  # rows with the pinned model's beneath
        if state.prediction.pinned_reading:
            paired = list(range(count)) if 2 * count <= room else [cursor]
        rows = window(count, room - len(paired), cursor)
        cells = _columns(labels, canvas.width - left, focus)
        columns = list(cells)
        starts = dict(zip(columns, accumulate([left, *cells.values()]), strict=False))

        canvas.put(0, 0, "from↓ to→", palette.dim)
        for at, cell in cells.items():
            ink = palette.warning.strong if at == key else palette.dim
            canvas.put(starts[at], 0, centred(fit(labels[at], cell - 1).rstrip(), cell - 1), ink)
        y = top
        for at in rows:
            canvas.put(
                0,
                y,
                fit(labels[at], left - 2),
                palette.page.marked if at == cursor else palette.page,
            )
            weights = state.attention(at)
            shades = self.shades(state, weights)
            for to, cell in cells.items():
                if to > at and (ahead := state.looks_ahead(at)):
                    canvas.put(
                        starts[to], y, weight(ahead[to - at - 1]).center(cell - 1), palette.bad
                    )
                    continue
                if to > at:
                    canvas.put(starts[to], y, "╱".center(cell - 1), palette.faint)
                    continue
                text = weight(weights[to]).center(cell - 1).ljust(cell)
                canvas.put(starts[to], y, text, palette.heat(shades[to]))
                click = partial(_at_cell, cursor=state.prediction.start + at, key=to)
                canvas.on_click(starts[to], y, cell, 1, click)
            if at == cursor and key in cells:
                text = f"[{weight(weights[key])}]".center(cells[key] + 1)
                canvas.put(starts[key] - 1, y, text, palette.warning.marked)
            y += 1
            if at in paired and (theirs := state.pinned_attention(at)):
                canvas.put(1, y, fit(state.pin_label, left - 2), palette.other)
                for to in (to for to in cells if to <= at):
                    text = weight(theirs[to]).center(cells[to] - 1)
                    canvas.put(starts[to], y, text, palette.other)
                y += 1

        legend = "Each row adds up to 1. ╱ is masked: no token may look ahead."
        if len(rows) < count or len(columns) < count:
            legend = (
                f"╱ is masked: no looking ahead · row {cursor + 1}, column {key + 1} of {count}"
            )
        if state.prediction.reading.ahead:
            legend = "Above the diagonal, in red, a token looks at later ones. All should be 0."
        canvas.line(canvas.height - 1, (legend, palette.dim))

    def numbers(self, state: ViewState) -> Numbers:
        count = len(state.labels)
        rows = (
            state.attention(at) + (state.looks_ahead(at) or [0.0] * (count - 1 - at))
            for at in range(count)
        )
        return {"attention": list(rows)}

    def across(self, state: ViewState, places: int) -> Subject:
        return actions.move_key(state, places)

    def down(self, state: ViewState, places: int) -> Subject:
        return _at_cell(state.subject, state.subject.cursor + places, state.key)


def _columns(labels: list[str], room: int, focus: int) -> dict[int, int]:
    """Position -> width, for as many as fit around the focus. Each is as wide as its name."""
    least = max(NARROWEST_CELL, min(WIDEST_CELL, room // len(labels) - 2))
    for count in range(min(len(labels), max(1, room // least)), 0, -1):
        shown = window(len(labels), count, focus)
        cells = {at: max(least, min(WIDEST_CELL, width_of(labels[at]) + 1)) for at in shown}
        if sum(cells.values()) <= room:
            break
    return cells


def _at_cell(subject: Subject, cursor: int, key: int) -> Subject:
    return subject.at(cursor).but(key=key)
