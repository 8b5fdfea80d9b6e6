"""Line plots in braille, whose cells hold 2 × 4 dots."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise, product

from tinysql_tui.drawing.canvas import Canvas, width_of
from tinysql_tui.drawing.palette import Ink
from tinysql_tui.text.wording import fit

Points = tuple[tuple[float, float], ...]
Cell = tuple[int, int]
AXIS_WIDTH = 7
TINIEST = 1e-9  # a log scale has no zero
DOTS = ((0x01, 0x02, 0x04, 0x40), (0x08, 0x10, 0x20, 0x80))


@dataclass(frozen=True)
class Curve:
    points: Points
    ink: Ink
    glyph: str = ""  # drawn at each point, to tell curves apart without colour
    name: str = ""  # written beside its end
    whiskers: Sequence[tuple[float, float, float]] = ()  # at an x, from a low to a high


@dataclass(frozen=True)
class Level:
    value: float
    ink: Ink
    dash: str
    label: str


@dataclass(frozen=True)
class Marker:
    x: float
    ink: Ink
    label: str


@dataclass(frozen=True)
class _Frame:
    """From data to dots."""

    columns: int
    rows: int
    x_range: tuple[float, float]
    y_range: tuple[float, float]
    log: bool

    def x(self, value: float) -> int:
        low, high = self.x_range
        return round((value - low) / ((high - low) or 1) * (2 * self.columns - 1))

    def y(self, value: float) -> int:
        low, high, at = (self._scaled(v) for v in (*self.y_range, value))
        return round((1 - (at - low) / ((high - low) or 1)) * (4 * self.rows - 1))

    def cell(self, x: float, y: float) -> Cell:
        return self.x(x) // 2, self.y(y) // 4

    def _scaled(self, value: float) -> float:
        return math.log(max(value, TINIEST)) if self.log else value


def plot(
    canvas: Canvas,
    curves: Sequence[Curve],
    x_range: tuple[float, float],
    *,
    levels: Sequence[Level] = (),
    markers: Sequence[Marker] = (),
    y_range: tuple[float, float] | None = None,
    log: bool = False,
) -> None:
    values = [y for curve in curves for _, y in curve.points]
    values += [y for curve in curves for _, *ends in curve.whiskers for y in ends]
    values += [level.value for level in levels]
    area = canvas.part(AXIS_WIDTH, 0, height=canvas.height - 1)
    if not values or area.height < 1 or area.width < 4:
        return
    margin = min(area.width // 3, max((width_of(curve.name) for curve in curves), default=0))
    low, high = y_range or (min(values), max(values))
    high = max(high, 1.05 * low)  # a flat line needs a scale too
    if log:
        low = max(low, TINIEST)
        high, ticks = _log_axis(low, max(high, 1.05 * low), area.height)
    else:
        ticks = round_values(low, high, max(2, (area.height + 1) // 2))
    frame = _Frame(area.width - margin, area.height, x_range, (low, high), log)
    _axes(canvas, frame, ticks)
    for level in levels:
        area.put(0, frame.y(level.value) // 4, level.dash * frame.columns, level.ink)
    for marker in markers:
        for y in range(area.height):
            area.put(frame.x(marker.x) // 2, y, "┊", marker.ink)
    for curve in curves:
        for step, least, most in curve.whiskers:
            (x, top), (_, bottom) = frame.cell(step, most), frame.cell(step, least)
            for y in range(top, bottom + 1) if bottom > top else ():
                area.put(x, y, {top: "┬", bottom: "┴"}.get(y, "│"), curve.ink)
    taken: set[Cell] = set()
    marks: set[Cell] = set()
    for curve in curves:
        sparse = curve.glyph and len(curve.points) <= area.width // 2
        for cell, dots in _braille(curve.points, frame).items():
            if not (sparse and cell in taken):  # a line between marks gives way to an earlier curve
                area.put(*cell, dots if canvas.palette.braille else _in_blocks(dots), curve.ink)
            taken.add(cell)
        for point in curve.points if sparse else ():
            marks.add(cell := frame.cell(*point))
            area.put(*cell, curve.glyph, curve.ink)
    for level in levels:  # it shows through a curve that has come to lie on it
        row = frame.y(level.value) // 4
        for x in range(2, area.width, 3):
            if {(x - 2, row), (x, row), (x + 2, row)} <= taken and (x, row) not in marks:
                area.put(x, row, level.dash, level.ink.strong)

    def write(text: str, ink: Ink, columns: Iterable[int], row: int, reach: int) -> None:
        """As near to `row` as there is room, so that it hides no curve and no other label."""
        rows = [y for y in range(area.height) if abs(y - row) <= reach]
        for y, x in product(sorted(rows, key=lambda y: abs(y - row)), columns):
            cells = {(x + place, y) for place in range(width_of(text))}
            if 0 <= x <= area.width - len(cells) and taken.isdisjoint(cells):
                area.put(x, y, text, ink)
                taken.update(cells)
                return

    for marker in markers:
        x, label = frame.x(marker.x) // 2, f" {marker.label} "
        write(label, marker.ink.strong, (x + 1, x - len(label)), 0, area.height)
    named = [curve for curve in curves if curve.name and curve.points]
    for curve in sorted(named, key=lambda curve: curve.points[-1][1]):
        x, row = frame.cell(*curve.points[-1])
        name = fit(curve.name, margin).rstrip()
        write(name, curve.ink.strong, (x + 1, frame.columns), row, area.height)
    for level in levels:
        label, row = f" {level.label} ", frame.y(level.value) // 4
        write(label, level.ink, (area.width - len(label) - 1, 1), row, 1)


def _in_blocks(braille: str) -> str:
    dots = ord(braille) - 0x2800
    return " ▀▄█"[bool(dots & 0x1B) + 2 * bool(dots & 0xE4)]


def round_values(low: float, high: float, most: int) -> list[float]:
    """As many as there is room for, at 1, 2 or 5 times a power of ten, or at multiples of one."""
    unit = 10.0 ** math.floor(math.log10((high - low or 1) / most))
    gaps = [unit * times for times in (1, 2, 5, 10, 20)]
    choices = [[n * g for n in range(int(low / g), int(high / g) + 2)] for g in gaps]
    inside = ([v for v in values if low <= round(v, 12) <= high] for values in choices)
    return next(values for values in inside if len(values) <= most)


def _log_axis(low: float, high: float, rows: int) -> tuple[float, list[float]]:
    """Its top, and its ticks: each the same number of rows, and of times, above the last."""
    height, decades = rows - 0.25, math.log10(high / low)  # from the first dot to the last
    stride = math.ceil(2 * decades / height)
    powers = range(math.ceil(math.log10(low)), math.floor(math.log10(high)) + 1, stride)
    if len(powers) > 1:
        apart = int(height * stride / decades)
        return low * 10 ** (stride * height / apart), [10.0**power for power in powers]
    middles = (row + 0.375 for row in range(0, rows, max(2, rows // 4)))
    return high, [float(f"{low * 10 ** (decades * y / height):.3g}") for y in middles]


def _axes(canvas: Canvas, frame: _Frame, ticks: list[float]) -> None:
    dim, faint = canvas.palette.dim, canvas.palette.faint
    for row in range(frame.rows):
        canvas.put(AXIS_WIDTH - 1, row, "│", faint)
    for value in ticks:
        texts = (re.sub(r"e\+?(-?)0", r"e\1", f"{value:{how}}") for how in ("g", ".2g", ".1e"))
        label = next((text for text in texts if len(text) < AXIS_WIDTH), "").rjust(AXIS_WIDTH - 1)
        canvas.line(frame.y(value) // 4, (label, dim), ("┤", faint))
    canvas.line(frame.rows, (" step ", dim), ("└" + "─" * frame.columns, faint))
    room = len(f"{frame.x_range[1]:,.0f}") + 7
    for step in round_values(*frame.x_range, max(2, frame.columns // room)):
        x, label = AXIS_WIDTH + frame.x(step) // 2, f"{step:,.0f}"
        if step.is_integer():
            canvas.put(x, frame.rows, "┴", faint)
            fits = x + len(label) < canvas.width
            canvas.put(x + 1 if fits else x - len(label), frame.rows, label, dim)


@lru_cache(maxsize=32)
def _braille(points: Points, frame: _Frame) -> dict[Cell, str]:
    """Points that share a column of dots are averaged, so a long run costs no more to draw."""
    heights: dict[int, list[float]] = {}
    for x, y in points:
        heights.setdefault(frame.x(x), []).append(y)
    dots = [(x, frame.y(sum(ys) / len(ys))) for x, ys in heights.items()]
    cells: dict[Cell, int] = {}
    for (x0, y0), (x1, y1) in pairwise(dots[:1] + dots):
        length = max(abs(x1 - x0), abs(y1 - y0), 1)
        for step in range(length + 1):
            across, down = (
                round(x0 + (x1 - x0) * step / length),
                round(y0 + (y1 - y0) * step / length),
            )
            cell = across // 2, down // 4
            cells[cell] = cells.get(cell, 0) | DOTS[across % 2][down % 4]
    return {cell: chr(0x2800 + bits) for cell, bits in cells.items()}
