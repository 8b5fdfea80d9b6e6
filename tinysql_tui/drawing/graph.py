"""Edges between the rows of a list, drawn in lanes beside it. Every edge runs downwards."""

from collections.abc import Sequence
from typing import NamedTuple

from tinysql_tui.drawing.canvas import Canvas
from tinysql_tui.drawing.palette import Ink


class Link(NamedTuple):
    source: int
    target: int
    ink: Ink


def lanes_for(links: Sequence[Link]) -> dict[int, int]:
    """A lane for each source, which all of its edges share. Short ones lie nearest the list."""
    ends: dict[int, int] = {}
    for link in links:
        ends[link.source] = max(link.target, ends.get(link.source, 0))
    lanes: dict[int, int] = {}
    for source in sorted(ends, key=lambda source: ends[source] - source):
        busy = {
            lane for other, lane in lanes.items() if other <= ends[source] and source <= ends[other]
        }
        lanes[source] = next(lane for lane in range(len(ends)) if lane not in busy)
    return lanes


def width_of_lanes(links: Sequence[Link]) -> int:
    return 2 * max(lanes_for(links).values(), default=0) + 3


def draw_links(canvas: Canvas, links: Sequence[Link], rows: range, pitch: int = 1) -> None:
    """Later links are drawn over earlier ones. `pitch` is the height of a row."""
    lanes, right = lanes_for(links), width_of_lanes(links) - 1
    glyphs: dict[tuple[int, int], tuple[str, Ink]] = {}
    ends = {source: max(link.target for link in links if link.source == source) for source in lanes}
    for source, target, ink in links:
        x = right - 2 - 2 * lanes[source]
        for y in range(source * pitch + 1, target * pitch):
            glyphs[x, y] = "├" if glyphs.get((x, y), " ")[0] in "├" else "│", ink
        for y in (source * pitch, target * pitch):
            for across in range(x + 1, right):
                if glyphs.get((across, y), "─")[0] == "─":
                    glyphs[across, y] = "─", ink
        glyphs[x, source * pitch] = "╭", ink
        glyphs[x, target * pitch] = "╰" if target == ends[source] else "├", ink
        glyphs[right, target * pitch] = "▸", ink
        glyphs.setdefault((right, source * pitch), ("─", ink))
    for (x, y), (glyph, ink) in glyphs.items():
        canvas.put(x, y - rows.start * pitch, glyph, ink)
