"""A canvas as a picture."""

import io

from rich.color import Color
from rich.console import Console
from rich.segment import Segment, Segments
from rich.terminal_theme import TerminalTheme

from tinysql_tui.drawing.canvas import Canvas

CELL_SHAPE = 0.602  # a character's width over its height, in the first two fonts below
# Rich's own template fetches a font from the web whenever the picture is opened.
_SVG = """<svg viewBox="0 0 {terminal_width} {terminal_height}" xmlns="http://www.w3.org/2000/svg">
<style>
.{unique_id}-matrix {{ font: {char_height}px "DejaVu Sans Mono", Menlo, Consolas, monospace }}
{styles}
</style>
<defs>{lines}</defs>
<rect width="100%" height="100%" fill="PAGE"/>
{backgrounds}
<g class="{unique_id}-matrix" xml:space="preserve">{matrix}</g>
</svg>
"""


def as_svg(canvas: Canvas) -> str:
    console = Console(file=io.StringIO(), width=canvas.width, record=True, legacy_windows=False)
    rows = ([*canvas.segments(y), Segment.line()] for y in range(canvas.height))
    console.print(Segments(segment for row in rows for segment in row), end="", crop=False)
    page = canvas.palette.page
    paper, ink = (
        Color.parse(name or "default").get_truecolor() for name in (page.background, page.color)
    )
    theme = TerminalTheme(paper, ink, [ink] * 8)
    template = _SVG.replace("PAGE", paper.hex)
    return console.export_svg(
        title="", theme=theme, code_format=template, font_aspect_ratio=CELL_SHAPE
    )
