"""Line plots in braille, whose cells hold 2 × 4 dots."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from tinysql_tui.drawing.canvas import Canvas
from tinysql_tui.drawing.palette import Ink

Points = tuple[tuple[float, float], ...]
AXIS_WIDTH = 7
_DOTS = ((0x01, 0x02, 0x04, 0x40), (0x08, 0x10, 0x20, 0x80))


@dataclass(frozen=True)
class Curve:
    points: Points
    ink: Ink
    glyph: str = ""  # drawn at each point, to tell curves apart without colour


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

    def value_at(self, row: int) -> float:
        low, high = map(self._scaled, self.y_range)
        scaled = high - (high - low) * row / max(1, self.rows - 1)
        return math.exp(scaled) if self.log else scaled

    def _scaled(self, value: float) -> float:
        return math.log(max(value, 1e-9)) if self.log else value


def plot(
    canvas: Canvas,
    curves: Sequence[Curve],
    x_range: tuple[float, float],
    *,
    levels: Sequence[Level] = (),
    markers: Sequence[Marker] = (),
    y_range: tuple[float, float] | None = None,
    log: bool = False,
    x_label: Callable[[float], str] = lambda step: f"step {step:,.0f}",
) -> None:
    values = [y for curve in curves for _, y in curve.points] + [level.value for level in levels]
    area = canvas.part(AXIS_WIDTH, 0, height=canvas.height - 1)
    if not values or area.height < 1 or area.width < 2:
        return
    frame = _Frame(area.width, area.height, x_range, y_range or (min(values), max(values)), log)
    _axes(canvas, frame, x_label)
    for level in levels:
        area.put(0, frame.y(level.value) // 4, level.dash * area.width, level.ink)
    for marker in markers:
        for y in range(area.height):
            area.put(frame.x(marker.x) // 2, y, "┊", marker.ink)
    taken: set[tuple[int, int]] = set()
    marks: set[tuple[int, int]] = set()
    for curve in curves:
        sparse = curve.glyph and len(curve.points) <= area.width // 2
        for cell, dots in _braille(curve.points, frame).items():
            if not (sparse and cell in taken):  # a line between marks gives way to an earlier curve
                area.put(*cell, dots if canvas.palette.braille else _in_blocks(dots), curve.ink)
            taken.add(cell)
        for across, up in curve.points if sparse else ():
            marks.add(cell := (frame.x(across) // 2, frame.y(up) // 4))
            area.put(*cell, curve.glyph, curve.ink)
    for level in levels:
        label, row = f" {level.label} ", frame.y(level.value) // 4
        for x in range(2, area.width, 3):  # it shows through a curve that has come to lie on it
            if {(x - 2, row), (x, row), (x + 2, row)} <= taken and (x, row) not in marks:
                area.put(x, row, level.dash, level.ink.strong)
        ends = area.width - len(label) - 1, 1
        for x, y in ((x, y) for y in (row, row + 1, row - 1) for x in ends if 0 <= y < area.height):
            if taken.isdisjoint(cells := {(x + place, y) for place in range(len(label))}):
                area.put(x, y, label, level.ink)
                taken |= cells
                break
    for y, marker in enumerate(markers):
        x = frame.x(marker.x) // 2
        if x + len(marker.label) + 2 <= area.width:
            area.put(x, y, f"▼ {marker.label}", marker.ink.strong)
        else:
            area.put(x - len(marker.label) - 1, y, f"{marker.label} ▼", marker.ink.strong)


def _in_blocks(braille: str) -> str:
    dots = ord(braille) - 0x2800
    return " ▀▄█"[bool(dots & 0x1B) + 2 * bool(dots & 0xE4)]


def _axes(canvas: Canvas, frame: _Frame, x_label: Callable[[float], str]) -> None:
    dim, faint = canvas.palette.dim, canvas.palette.faint
    count = max(1, (frame.rows - 1) // 3)
    ticks = {round(tick * (frame.rows - 1) / count) for tick in range(count + 1)}
    for row in range(frame.rows):
        if row in ticks:
            value = frame.value_at(row)
            label = f"{value:.2f}" if 0.1 <= value < 100 or abs(value) < 1e-12 else f"{value:.2g}"
            canvas.put(
                0,
                row,
                (label if len(label) < AXIS_WIDTH else f"{value:.0e}").rjust(AXIS_WIDTH - 1),
                dim,
            )
        canvas.put(AXIS_WIDTH - 1, row, "┤" if row in ticks else "│", faint)
    canvas.put(AXIS_WIDTH - 1, frame.rows, "└" + "─" * frame.columns, faint)
    first, last = (f" {x_label(x)} " for x in frame.x_range)
    canvas.right(frame.rows, (last, dim), after=canvas.put(AXIS_WIDTH, frame.rows, first, dim))


@lru_cache(maxsize=32)
def _braille(points: Points, frame: _Frame) -> dict[tuple[int, int], str]:
    """Points that share a column of dots are averaged, so a long run costs no more to draw."""
    heights: dict[int, list[float]] = {}
    for x, y in points:
        heights.setdefault(frame.x(x), []).append(y)
    dots = [(x, frame.y(sum(ys) / len(ys))) for x, ys in heights.items()]
    cells: dict[tuple[int, int], int] = {}
    for (x0, y0), (x1, y1) in pairwise(dots[:1] + dots):
        length = max(abs(x1 - x0), abs(y1 - y0), 1)
        for step in range(length + 1):
            across, down = (
                round(x0 + (x1 - x0) * step / length),
                round(y0 + (y1 - y0) * step / length),
            )
            cell = across // 2, down // 4
            cells[cell] = cells.get(cell, 0) | _DOTS[across % 2][down % 4]
    return {cell: chr(0x2800 + bits) for cell, bits in cells.items()}
