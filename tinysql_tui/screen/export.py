"""Saving the focused view as a picture and as numbers."""

import json
import re
import zlib
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from core.atomic import check_ours, write_together
from core.errors import TinySQLError
from tinysql_tui.drawing.canvas import Canvas
from tinysql_tui.drawing.palette import LIGHT, plainer
from tinysql_tui.drawing.svg import as_svg
from tinysql_tui.panes import name_of, view_of
from tinysql_tui.panes.view import Numbers
from tinysql_tui.screen.layout import draw_figure, draw_subject
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.printable import token_label
from tinysql_tui.text.wording import shown_path

if TYPE_CHECKING:
    from tinysql_tui.lessons.lesson import Lesson

EXPORTS = Path("exports")
KINDS = "svg", "png", "pdf"
PAGE_COLUMNS, PAGE_ROWS = 100, 22  # of a figure, unless it has more to show
_CHECKSUM = re.compile(rb'(?<="export_crc32": ")[0-9a-f]{8}')


def export(
    state: ViewState,
    canvas: Canvas,
    out: Path | None = None,
    name: str | None = None,
    as_plot: bool = False,
) -> tuple[Path, Path]:
    """Writes a picture and its JSON; by default under a new name in `exports`."""
    state = replace(state, exporting=True)
    subject, prediction, view = (
        state.subject,
        state.prediction,
        view_of(state.subject).for_run(state),
    )
    name = name or name_of(subject)
    if _would_quote_pairs(state):
        raise TinySQLError(f"{name} shows your own pairs, and an export holds none of them")
    if as_plot or kind_of(out) != "svg":
        from tinysql_tui.screen.plots import plot_view

        picture, words = plot_view(state, kind_of(out))
    else:
        if canvas.palette.key_hints:
            draw_subject(canvas, state, alone=True)
        else:
            draw_figure(canvas, state)
        picture, words = as_svg(canvas).encode(), str(canvas)
    numbers = {
        "view": name,
        "checkpoint": shown_path(subject.model.checkpoint),
        "step": state.lm.step,
        "tokens": prediction.tokens,
        "cursor": prediction.at,
        "token": state.lm.vocabulary[state.highlight],
        "layer": state.head[0],
        "head": state.head[1],
        "knockouts": [off._asdict() for off in subject.knockouts],
        "push": subject.push and subject.push._asdict(),
        "numbers": _of_tokens_shown(view.numbers(state), state, words),
    }
    return save(picture, numbers, out)


def _of_tokens_shown(numbers: Numbers, state: ViewState, picture: str) -> Numbers:
    """Tokens can be values from the user's data, so only those that the picture names are kept."""
    vocabulary, words = set(state.lm.vocabulary), set(picture.split())
    shown = {token for token in vocabulary if token_label(token) in words}
    shown.add(state.lm.vocabulary[state.highlight])
    return numbers | {
        name: {token: value for token, value in table.items() if token in shown}
        for name, table in numbers.items()
        if isinstance(table, dict) and (name == "truth" or table.keys() == vocabulary)
    }


def export_lesson(lesson: "Lesson", out: Path | None, may_download: bool) -> Path:
    """It is played from end to end, so its runs are trained if they are not here."""
    from tinysql_tui.lessons.checking import played
    from tinysql_tui.lessons.handout import figure_of, handout

    def draw(state: ViewState) -> str:
        state = replace(state, exporting=True)
        if _would_quote_pairs(state):
            return ""
        state = replace(state, subject=state.subject.but(scroll=0))
        view, more = view_of(state.subject), 0
        for _ in range(2):  # the first drawing finds how much would not fit
            canvas = Canvas(PAGE_COLUMNS, PAGE_ROWS + more, plainer(LIGHT, True, False))
            draw_figure(canvas, state, captioned=False)
            more = min(canvas.most_scroll, 2 * PAGE_ROWS)
        rows = str(canvas).rstrip().count("\n") + 1
        canvas.cells, canvas.height = canvas.cells[:rows], rows
        return figure_of(view.sentence(state), as_svg(canvas))

    path = out or EXPORTS / f"{Path(lesson.name).stem}.html"
    path = path / f"{Path(lesson.name).stem}.html" if path.is_dir() else path
    if path.suffix.lower() not in (".html", ".htm"):
        raise TinySQLError(f"{path}: a lesson is saved as a web page, so name it .html")
    check_ours(path, _is_ours)
    page = handout(lesson, played(lesson, may_download=may_download, draw=draw))
    path.parent.mkdir(parents=True, exist_ok=True)
    write_together({path: _signed(f'{page}<!-- "export_crc32": "00000000" -->\n'.encode())})
    return path


def _would_quote_pairs(state: ViewState) -> bool:
    task = state.lm.task
    has_pairs = bool(task.specimens or (task.source and task.source.pairs))
    is_private = state.run.script or (state.withholding and has_pairs)
    return bool(is_private) and view_of(state.subject).quotes_data


def kind_of(out: Path | None) -> str:
    ending = out.suffix.lower()[1:] if out else ""
    if ending in ("jpg", "jpeg"):
        raise TinySQLError(f"{out}: a picture is saved as .svg, .png or .pdf")
    return ending if ending in KINDS else "svg"


def files_for(out: Path) -> tuple[Path, Path]:
    """The picture and its numbers, if neither name is somebody else's."""
    stem = out.with_suffix("") if out.suffix.lower()[1:] in (*KINDS, "json") else out
    picture, data = Path(f"{stem}.{kind_of(out)}"), Path(f"{stem}.json")
    check_ours(data, _is_ours)
    listed = _checksums_in(data).values()
    check_ours(picture, lambda content: _is_ours(content) or zlib.crc32(content) in listed)
    return picture, data


def _checksums_in(data: Path) -> dict[str, int]:
    """A PNG or a PDF has no good place for its own, so the numbers beside it keep that."""
    return dict(json.loads(data.read_bytes()).get("pictures", {})) if data.exists() else {}


def save(drawn: bytes, numbers: Numbers, out: Path | None) -> tuple[Path, Path]:
    try:
        picture, data = files_for(out or _unused_stem(numbers["view"]))
        picture.parent.mkdir(parents=True, exist_ok=True)
        checksums = _checksums_in(data)
        if (kind := kind_of(picture)) == "svg":
            drawn = _signed(drawn + b'<!-- "export_crc32": "00000000" -->\n')
        else:
            checksums[kind] = zlib.crc32(drawn)
        listed = json.dumps(numbers | {"pictures": checksums, "export_crc32": "00000000"}) + "\n"
        write_together({picture: drawn, data: _signed(listed.encode())})
    except OSError as error:
        raise TinySQLError(
            f"cannot export to {error.filename or EXPORTS}: {error.strerror}"
        ) from None
    return picture, data


def _signed(content: bytes) -> bytes:
    """With its checksum filled in, by which a file that somebody has since edited is known."""
    blank = _CHECKSUM.sub(b"0" * 8, content)
    return _CHECKSUM.sub(b"%08x" % zlib.crc32(blank), blank)


def _is_ours(content: bytes) -> bool:
    return bool(_CHECKSUM.search(content)) and _signed(content) == content


def _unused_stem(name: str) -> Path:
    stems = (EXPORTS / f"{name}-{number}" for number in count(1))
    return next(stem for stem in stems if not any(EXPORTS.glob(f"{stem.name}.*")))
