"""Drawing one stage's work: its vectors as strips of colour, and the sum behind one number."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import core
from tinysql_tui.drawing.bars import bar, signed_bar
from tinysql_tui.drawing.canvas import Canvas, centred, flow, width_of, window
from tinysql_tui.drawing.heat import Strip, draw_heat, ink_on, largest
from tinysql_tui.state.subject import Subject
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.printable import token_label
from tinysql_tui.text.wording import fit, signed

if TYPE_CHECKING:
    from core.analysis.walk.arithmetic import Arithmetic
    from core.analysis.walk.working import Vector, Working

NAMES, SCALE = 9, 6  # the widths left and right of a strip
TERM, FACTORS, VALUE = 28, 8, 9
NEIGHBOURS, KEY_WIDTH = 50, 20


class Pick(NamedTuple):
    at: int
    name: str
    choose: Callable[..., Subject]  # of a subject and an index


def draw_vectors(canvas: Canvas, state: ViewState, working: Working, pick: Pick) -> int:
    """A strip for each and, with room, for the tokens before too. Returns the rows it took."""
    palette, output = canvas.palette, working.output
    spare = canvas.height - len(working.inputs) - 2
    gap, y = spare >= len(working.inputs) + 6, 0
    names = NAMES + 4 if canvas.width > 80 else NAMES
    for vector in working.inputs if spare >= 0 else ():
        canvas.put(0, y, vector.name, palette.dim)
        _draw_rows(canvas.part(names, y, height=1), vector)
        y += 1 + gap
    strips = canvas.part(names, y, canvas.width - names - SCALE)
    strip = Strip(len(output.values), strips.width)
    key = [("█ ", palette.model), ("above 0  ", palette.dim)]
    key += [("█ ", palette.warning), ("below", palette.dim)]
    count = min(len(output.rows), canvas.height - y - 2 - gap) if spare >= 4 else 1
    if output.axis == "position" and strip.pitch >= 5 and spare > 0:
        for at in range(len(output.values)):
            name = centred(fit(state.labels[at], strip.pitch - 1).rstrip(), strip.pitch)
            strips.put(strip.x(at), 0, name, palette.page.strong if at == pick.at else palette.dim)
        y += 1
    elif count > 1:
        sharing = f", {strip.group:,} to a cell" if strip.group > 1 else ""
        caption = f"{len(output.values):,} {output.axis}s{sharing}"
        end = strips.line(0, (caption, palette.dim))
        strips.part(0, 0, strip.used).right(0, *key, after=end + 2)
        y += 1
    if count > 1:
        canvas.put(0, y - 1, output.name, palette.page.strong)
    for row, at in enumerate(range(state.prediction.at + 1 - count, state.prediction.at + 1), y):
        name = output.name if count == 1 else fit(f" {state.labels[at]}", names - 1)
        canvas.put(0, row, name, palette.page.strong if at == state.prediction.at else palette.dim)
    _draw_rows(canvas.part(names, y, height=count), output)
    for x in range(0, strip.used, max(1, strip.pitch)):
        choose = partial(pick.choose, index=strip.number_at(x))
        canvas.on_click(names + x, y, max(1, strip.pitch), count + 1, choose)

    x = names + strip.x(pick.at) + strip.pitch // 2
    said = f"{pick.name} = {signed(output.values[pick.at].item())}"
    canvas.put(x, y + count, "▲", palette.warning)
    start = x + 2 if x + 2 + width_of(said) <= canvas.width else max(0, x - 1 - width_of(said))
    end = canvas.put(start, y + count, said, palette.warning)
    if count == 1 and strip.pitch < 5:  # there was no row for the key: it goes where there is room
        if min(x, start) > KEY_WIDTH:
            canvas.line(y + count, *key)
        else:
            canvas.right(y + count, *key, after=max(x, end) + 2)
    return y + count + 1 + (spare > 0 and (count == 1 or gap))


def draw_ids(canvas: Canvas, state: ViewState) -> None:
    """Each token above its number."""
    palette, ids, cursor = canvas.palette, state.prediction.reading.ids, state.prediction.at
    widths = [
        max(width_of(label), len(str(token))) + 1
        for label, token in zip(state.labels, ids, strict=True)
    ]
    lines = flow(widths, canvas.width)
    focus = next(index for index, line in enumerate(lines) if cursor in line)
    for row, index in enumerate(window(len(lines), (canvas.height - 1) // 3, focus)):
        x, y = 0, 1 + 3 * row
        for at in lines[index]:
            here, move = at == cursor, partial(Subject.at, cursor=state.prediction.start + at)
            canvas.put(x, y, state.labels[at], palette.page.marked if here else palette.page)
            canvas.put(x, y + 1, str(ids[at]), palette.warning.strong if here else palette.model)
            canvas.on_click(x, y, widths[at], 2, move)
            x += widths[at]


def nearest(state: ViewState, token: int) -> list[tuple[str, float]]:
    return state.ask("Comparing embeddings", core.neighbours, token, NEIGHBOURS)


def draw_neighbours(canvas: Canvas, state: ViewState) -> None:
    """Those of the cursor's token, and those of the highlighted one."""
    palette, width = canvas.palette, canvas.width // 2
    for index, token in enumerate((state.prediction.prompt[-1], state.highlight)):
        half = canvas.part(index * width, 0, width - 1)
        half.line(0, (f"like {state.word(token)} (cosine)", palette.dim))
        for y, (other, cosine) in enumerate(nearest(state, token)[: half.height - 1], 1):
            name, length = fit(token_label(other), 12), bar(cosine, half.width - 19)
            half.line(y, f"{name} {cosine:+z.2f} ", (length, palette.model))


def _draw_rows(canvas: Canvas, vector: Vector) -> None:
    """As many of its last rows as the canvas has, on the scale of the cursor's."""
    strips, palette = canvas.part(0, 0, canvas.width - SCALE), canvas.palette
    if strips.width < 1 or strips.height < 1:
        return
    rows, full = vector.rows[-canvas.height :], largest(vector.values)
    strip = Strip(rows.shape[1], strips.width)
    draw_heat(strips, rows, full)
    for y, row in enumerate(rows.tolist() if strip.pitch >= 5 else ()):
        for at, value in enumerate(row):
            if math.isfinite(value):
                digits = 0 if vector.name == "id" else 1 if full >= 10 or strip.pitch < 6 else 2
                text = f"{value:.{digits}f}".center(strip.pitch)
                strips.put(strip.x(at), y, text, ink_on(palette, value, full))
    if rows.shape[1] > 1:
        scale = f"±{full:.0f}" if full >= 100 else f"±{full:.2g}"
        canvas.put(strip.used + 1, len(rows) - 1, scale, palette.dim)


def draw_arithmetic(
    canvas: Canvas, pick: Pick, arithmetic: Arithmetic, first: int | None = None
) -> None:
    """The largest terms and the rest as one or, from row `first` on, every term."""
    palette = canvas.palette
    summed = len(arithmetic.left) + (arithmetic.bias is not None) > 1
    room = canvas.height - 1 - summed - len(arithmetic.then)
    terms = arithmetic.terms(max(room, 2) if first is None else None)
    canvas.line(0, (f"{pick.name}: ", palette.page.strong), (arithmetic.formula, palette.dim))
    results = [("total", arithmetic.total), *arithmetic.then] if summed else arithmetic.then
    rows = [*terms, *((label, (), value) for label, value in results)]
    finite = [term.value for term in terms if math.isfinite(term.value)] or [0.0]
    left = min(TERM if arithmetic.right is None else TERM + FACTORS, canvas.width - VALUE)
    for y, at in enumerate(range(first or 0, len(rows))[: canvas.height - 1], 1):
        label, factors, value = rows[at]
        is_term, is_last = at < len(terms), at == len(rows) - 1
        product = " × ".join(signed(factor).rjust(7) for factor in factors)
        name = label if " " in label.strip() else token_label(label)
        if summed and 0 < at <= len(terms):
            canvas.put(0, y, "+" if is_term else "=", palette.dim)
        ink = palette.page if is_term else palette.dim
        canvas.put(2, y, fit(name, left - 3 - len(product)), ink)
        canvas.put(left - len(product), y, product, palette.dim)
        canvas.put(left, y, signed(value).rjust(VALUE), palette.warning.strong if is_last else ink)
        if is_term and summed and math.isfinite(value) and canvas.width > left + VALUE + 4:
            signed_bar(canvas.part(left + VALUE + 1, y, 40, 1), 0, value, min(finite), max(finite))
