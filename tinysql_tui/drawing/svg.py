"""A canvas as a picture, which keeps its grid whatever fonts the viewer has."""

from collections.abc import Iterator
from html import escape
from itertools import groupby, product

from tinysql_tui.drawing.canvas import Canvas, width_of
from tinysql_tui.drawing.palette import Ink
from tinysql_tui.drawing.plot import DOTS

WIDTH, HEIGHT, BASELINE = 12, 24, 19  # of a cell
FONT = '20px "DejaVu Sans Mono", Menlo, Consolas, monospace'


def as_svg(canvas: Canvas) -> str:
    page = canvas.palette.page
    shapes: list[str] = []
    for y, row in enumerate(canvas.cells):
        x = 0
        # A character beyond ASCII may come from a font of another width, so it is placed apart.
        kinds = [
            (ink, " " <= cell <= "~" or cell) for cell, ink in zip(row, canvas.inks[y], strict=True)
        ]
        for (ink, _), run in groupby(kinds):
            cells = row[x : x + len(list(run))]
            shapes += _shapes(cells, x * WIDTH, y * HEIGHT, ink, page)
            x += len(cells)
    return (
        f'<svg viewBox="0 0 {canvas.width * WIDTH} {canvas.height * HEIGHT}"'
        f' xmlns="http://www.w3.org/2000/svg">\n<style>\n.cells {{ font: {FONT} }}\n</style>\n'
        f'<rect width="100%" height="100%" fill="{page.background}"/>\n'
        f'<g class="cells" xml:space="preserve">{"".join(shapes)}</g>\n</svg>\n'
    )


def _shapes(cells: list[str], x: int, y: int, ink: Ink, page: Ink) -> Iterator[str]:
    text, color, paper = "".join(cells), ink.color or page.color, ink.background
    if ink.reverse:
        color, paper = paper or page.background, color
    if paper:
        size = f'width="{len(cells) * WIDTH}" height="{HEIGHT}" shape-rendering="crispEdges"'
        yield f'<rect x="{x}" y="{y}" {size} fill="{paper}"/>'
    if len(cells[0]) == 1 and 0 < (dots := ord(text[0]) - 0x2800) < 256:  # braille: part of a curve
        for across, down in product(range(2 * len(cells)), range(4)):
            if dots & DOTS[across % 2][down]:
                centre = f'cx="{x + 3 + 6 * across}" cy="{y + 3 + 6 * down}"'
                yield f'<circle {centre} r="2.6" fill="{color}"/>'
    elif text.strip():
        look = f'fill="{color}" font-weight="{"bold" if ink.bold else "normal"}"'
        place = f'x="{x}" y="{y + BASELINE}" textLength="{width_of(text) * WIDTH}"'
        yield f"<text {place} {look}>{escape(text).replace(' ', '&#160;')}</text>"
