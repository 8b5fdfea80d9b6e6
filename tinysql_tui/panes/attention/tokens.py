"""The tokens, shaded by how much the cursor's token attends to each."""

from functools import partial

from tinysql_tui.drawing.bars import column
from tinysql_tui.drawing.canvas import Canvas, centred, flow, spread, width_of, window
from tinysql_tui.drawing.palette import Ink
from tinysql_tui.panes.attention.weights import AttentionView, remarks
from tinysql_tui.panes.view import Numbers
from tinysql_tui.state import actions
from tinysql_tui.state.subject import Subject
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.wording import weight

WIDEST_TOKEN, TALLEST_BAR = 16, 10


class Tokens(AttentionView):
    name = "tokens"
    summary = "Where is this head looking?"
    hint = "l layer · h head · x switch it off · ←→ token · ↑↓ target · m mean"

    def hint_for(self, state: ViewState) -> str:
        can_edit = not (state.ready and state.lm.is_outside)
        return self.hint if can_edit else self.hint.replace(" · x switch it off", "")

    def draw(self, canvas: Canvas, state: ViewState) -> None:
        grid = 4 * state.lm.config.heads + 8
        if canvas.width - grid >= 72:
            _draw_grid(canvas.part(0, 0, grid), state)
            canvas = canvas.part(grid, 0)
        canvas = canvas.above(remarks(state), canvas.palette.warning)
        if state.prediction.pinned_reading:
            ours = "after" if state.pin_label == "before" else "this model"
            canvas.line(
                canvas.height - 1,
                (f"█ {ours} (left, above)  ", canvas.palette.model),
                (f"█ {state.pin_label} (right, below)", canvas.palette.other),
            )
            canvas = canvas.part(0, 0, height=canvas.height - 1)
        self._draw_tokens(canvas, state)

    def numbers(self, state: ViewState) -> Numbers:
        found: Numbers = {"weights": state.weights, "even_share": 1 / len(state.weights)}
        if theirs := state.pinned_attention(state.prediction.at):
            found["pinned"] = theirs
        return found

    def down(self, state: ViewState, places: int) -> Subject:
        return actions.move_key(state, places)

    def _draw_tokens(self, canvas: Canvas, state: ViewState) -> None:
        palette, weights, cursor = canvas.palette, state.weights, state.prediction.at
        shades, theirs = self.shades(state, weights), state.pinned_attention(cursor)
        their_shades = self.shades(state, theirs) if theirs else ()
        below = 4 if theirs else 3  # rows under a bar
        widths = [min(WIDEST_TOKEN, max(4, width_of(label))) + 1 for label in state.labels]
        spare = max(0, min(4, (canvas.width - sum(widths)) // len(widths)))
        widths = [width + spare for width in widths]
        lines = flow(widths, canvas.width)
        tall = max(1, min(TALLEST_BAR, canvas.height // len(lines) - below))
        focus = cursor if state.subject.key is None else state.key
        focus_line = next(index for index, line in enumerate(lines) if focus in line)
        shown = window(len(lines), canvas.height // (tall + below), focus_line)
        for index in shown:
            x, y = 0, (index - shown.start) * (tall + below) + tall
            for at in lines[index]:
                width = widths[at] - 1
                label = centred(state.labels[at], width)
                if at > cursor:
                    canvas.put(x, y, label, palette.faint)
                    canvas.put(x, y + 1, "╱" * width, palette.faint)
                else:
                    _draw_bar(canvas.part(x, y - tall, width, tall), shades[at], palette.model)
                    if theirs:
                        right = canvas.part(x + width - width // 2, y - tall, width // 2, tall)
                        right.clear()
                        _draw_bar(right, their_shades[at], palette.other)
                        canvas.put(x, y + 2, centred(weight(theirs[at]), width), palette.other)
                    canvas.put(x, y, label, palette.heat(shades[at]))
                    ink = palette.page.strong if shades[at] >= 0.1 else palette.dim
                    canvas.put(x, y + 1, centred(weight(weights[at]), width), ink)
                    canvas.on_click(x, y - tall, width, tall + 2, partial(Subject.but, key=at))
                if at in (cursor, state.key):
                    mark = "▲now" if at == cursor else "△"
                    canvas.put(x, y + below - 1, centred(mark, width), palette.warning)
                x += widths[at]
        if len(shown) < len(lines):
            where = f" rows {shown.start + 1}–{shown.stop} of {len(lines)}"
            canvas.right(canvas.height - 1, (where, palette.dim))


def _draw_bar(canvas: Canvas, share: float, ink: Ink) -> None:
    for y, glyph in enumerate(column(share, canvas.height)):
        if glyph != " ":
            canvas.put(0, y, glyph * canvas.width, ink)


def _draw_grid(canvas: Canvas, state: ViewState) -> None:
    """Every head's weight on the one target, to show which heads are worth a visit."""
    palette, config, prediction = canvas.palette, state.lm.config, state.prediction
    weights = prediction.reading.attention[prediction.at][:, :, state.key].tolist()
    if config.copy_head:
        del weights[-1][1:]
    selected, any_off = state.head, bool(prediction.request.knockouts)
    canvas.part(0, 0, canvas.width - 2).line(
        0, ("each head, on ", palette.dim), state.labels[state.key]
    )
    canvas.put(5, 1, "".join(f"H{head}".ljust(4) for head in range(config.heads)), palette.dim)
    for y, layer in enumerate(spread(len(weights), canvas.height - 2, state.subject.layer), 2):
        canvas.put(0, y, f"L{layer}" if layer < config.layers else "copy", palette.dim)
        for head, share in enumerate(weights[layer]):
            x = 5 + 4 * head
            text = "off" if any_off and state.is_off(layer, head) else weight(share)
            canvas.put(x, y, text, palette.heat(share))
            if selected in ((layer, head), (layer, None)):
                canvas.put(x - 1, y, "▸", palette.warning)
            canvas.on_click(x, y, 3, 1, partial(Subject.on_head, layer=layer, head=head))
