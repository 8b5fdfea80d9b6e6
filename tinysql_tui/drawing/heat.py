"""A vector as a strip of colour: one hue above zero, another below, and stronger with size."""

from __future__ import annotations

import math
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from tinysql_tui.drawing.canvas import Canvas
from tinysql_tui.drawing.palette import Ink, Palette

if TYPE_CHECKING:
    from torch import Tensor

LEVELS, WIDEST = 8, 9
_GLYPHS = "#=--· ·++*█"  # without colour: from the most negative to the most positive
MASKED = "╱"


class Strip(NamedTuple):
    """Where each of `size` numbers goes, in `width` cells."""

    size: int
    width: int

    @property
    def pitch(self) -> int:
        """Cells for a number, where there is at least one for each."""
        return min(WIDEST, self.width // self.size)

    @property
    def group(self) -> int:
        """Numbers that share a cell. The largest of them is shown."""
        return math.ceil(self.size / max(1, self.width))

    @property
    def used(self) -> int:
        return self.x(self.size - 1) + max(1, self.pitch)

    def x(self, index: int) -> int:
        return index * self.pitch if self.pitch else index // self.group

    def number_at(self, x: int) -> int:
        return x // self.pitch if self.pitch else x * self.group


def largest(values: Tensor) -> float:
    return values.nan_to_num(0, 0, 0).abs().max().item()


def draw_heat(canvas: Canvas, rows: Tensor, full: float) -> None:
    """A strip for each of `rows` [R, N], in which ±`full` is the strongest colour."""
    strip, palette = Strip(rows.shape[1], canvas.width), canvas.palette
    if strip.group > 1:
        padded = rows.new_zeros(len(rows), -(-rows.shape[1] // strip.group) * strip.group)
        padded[:, : rows.shape[1]] = rows
        groups = padded.view(len(rows), -1, strip.group)
        rows = groups.gather(-1, groups.abs().argmax(-1, keepdim=True))[..., 0]
    scaled = (rows / (full or 1)).clamp(-1, 1)
    levels = (scaled.sign() * scaled.abs() ** 0.75 * LEVELS).round().long()
    levels[rows.isinf()] = LEVELS + 1
    for y, row in enumerate(levels.tolist()):
        canvas.paint(y, [_cell(palette, level) for level in row for _ in range(strip.pitch or 1)])


def ink_on(palette: Palette, value: float, full: float) -> Ink:
    """For writing a number over its own colour."""
    level = round(math.copysign(min(1, abs(value) / (full or 1)) ** 0.75 * LEVELS, value))
    return _cell(palette, level)[1]


@cache
def _cell(palette: Palette, level: int) -> tuple[str, Ink]:
    if level > LEVELS:
        return MASKED, palette.faint
    if not palette.smooth:
        glyph = _GLYPHS[round(level / LEVELS * 5) + 5]
        return glyph, palette.model if level > 0 else palette.warning
    text = palette.page.background if abs(level) > LEVELS * 0.6 else palette.page.color
    return " ", Ink(text, _colour(palette, level))


def _colour(palette: Palette, level: int) -> str:
    ends = palette.page.background, (palette.model if level > 0 else palette.warning).color
    paper, hue = (bytes.fromhex(str(end)[1:]) for end in ends)
    share = 0.07 + 0.93 * abs(level) / LEVELS  # zero is just off the page, so the strip shows
    if level == 0:
        hue = bytes.fromhex(str(palette.page.color)[1:])
    return "#" + bytes(round(a + (b - a) * share) for a, b in zip(paper, hue, strict=True)).hex()
