"""Saving the focused view as a picture and as numbers."""

import io
import json
import re
from itertools import count
from pathlib import Path

from rich.color import Color
from rich.console import Console
from rich.segment import Segment, Segments
from rich.terminal_theme import TerminalTheme

from core.atomic import check_ours, write_together
from core.errors import TinySQLError
from tinysql_tui.drawing.canvas import Canvas
from tinysql_tui.layout import draw_subject
from tinysql_tui.panes import VIEWS
from tinysql_tui.scene import Scene

EXPORTS = Path("exports")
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
_OUR_PICTURE = re.compile(
    rb'<svg viewBox="[^"]*" xmlns="[^"]*">\s+<style>\s+\.terminal-\d+-matrix . font: '
)
_OUR_NUMBERS = re.compile(rb'{"view": "[\w-]+", "checkpoint": ".*", "step": \w+, "tokens": \[')


def export(scene: Scene, canvas: Canvas, stem: Path | None = None) -> tuple[Path, Path]:
    """Writes STEM.svg and STEM.json; by default under a new name in `exports`."""
    subject, reading, view = scene.subject, scene.reading, VIEWS[scene.subject.view]
    numbers = {
        "view": view.name,
        "checkpoint": subject.model.checkpoint,
        "step": scene.lm.step,
        "tokens": reading.trace.tokens,
        "cursor": reading.at,
        "token": scene.lm.vocabulary[scene.highlight],
        "layer": scene.head[0],
        "head": scene.head[1],
        "knockouts": [off._asdict() for off in subject.knockouts],
        "numbers": view.numbers(scene),
    }
    draw_subject(canvas, scene, alone=True)
    try:
        picture, data = _files(stem or _unused_stem(view.name))
        check_ours(picture, _OUR_PICTURE.match)
        check_ours(data, _OUR_NUMBERS.match)
        picture.parent.mkdir(parents=True, exist_ok=True)
        write_together(
            {picture: as_svg(canvas).encode(), data: json.dumps(numbers).encode() + b"\n"}
        )
    except OSError as error:
        raise TinySQLError(
            f"cannot export to {error.filename or EXPORTS}: {error.strerror}"
        ) from None
    return picture, data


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


def _files(stem: Path) -> tuple[Path, Path]:
    return Path(f"{stem}.svg"), Path(f"{stem}.json")


def _unused_stem(name: str) -> Path:
    stems = (EXPORTS / f"{name}-{number}" for number in count(1))
    return next(stem for stem in stems if not any(path.exists() for path in _files(stem)))
