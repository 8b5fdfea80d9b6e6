"""A grid of character cells. All text reaches the screen through `put`, and is made safe there."""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any

from rich.cells import get_character_cell_size
from rich.segment import Segment

from tinysql_tui.drawing.palette import PLAIN, Ink, Palette, style_of
from tinysql_tui.text.printable import printable
from tinysql_tui.text.wording import fit

Span = str | tuple[str, Ink]
Click = Callable[[Any], Any]  # from the subject to the subject after a click


class Canvas:
    """Drawing outside it is clipped, so a view need not check that it fits."""

    def __init__(self, width: int, height: int, palette: Palette) -> None:
        self.width, self.height, self.palette = width, height, palette
        self._left = self._top = 0
        self.body_rows = height  # those above any footer
        self.cells = [[" "] * width for _ in range(height)]  # "" is a wide character's right half
        self.inks = [[PLAIN] * width for _ in range(height)]
        self._scrolls: list[int] = []
        self._clicks: list[tuple[range, range, Click]] = []

    def part(self, x: int, y: int, width: int | None = None, height: int | None = None) -> "Canvas":
        """A window onto the same cells, reaching to the edge unless a size is given."""
        x, y = max(0, x), max(0, y)
        part = object.__new__(Canvas)  # copy.copy would take a tenth of a frame
        part.__dict__ = self.__dict__.copy()
        part._left, part._top = self._left + x, self._top + y
        part.width = max(0, min(self.width - x, self.width if width is None else width))
        part.height = max(0, min(self.height - y, self.height if height is None else height))
        return part

    def put(self, x: int, y: int, text: str, ink: Ink = PLAIN) -> int:
        """Returns the column after the text."""
        new = _cells(text)
        end = x + len(new)
        start, stop = x if x > 0 else 0, end if end < self.width else self.width
        if 0 <= y < self.height and start < stop:
            row, left, right = self.cells[self._top + y], self._left + start, self._left + stop
            if not row[left]:  # half of a wide character is no character
                row[left - 1] = " "
            if right < len(row) and not row[right]:
                row[right] = " "
            row[left:right] = new[start - x : stop - x]
            row[left] = row[left] or " "
            if stop < end and not new[stop - x]:
                row[right - 1] = " "
            self.inks[self._top + y][left:right] = [ink] * (stop - start)
        return end

    def paint(self, y: int, cells: Sequence[tuple[str, Ink]]) -> None:
        """A row of our own glyphs, each with its ink, from the left edge."""
        if 0 <= y < self.height and (cells := cells[: self.width]):
            row, columns = self._top + y, slice(self._left, self._left + len(cells))
            self.cells[row][columns], self.inks[row][columns] = zip(*cells, strict=True)

    def line(self, y: int, *spans: Span, x: int = 0) -> int:
        """Spans side by side, ending in … if they are cut short."""
        for span in spans:
            x = self.put(x, y, span) if isinstance(span, str) else self.put(x, y, *span)
        if x > self.width:
            self.put(self.width - 1, y, "…", self.palette.dim)
        return x

    def right(self, y: int, *spans: Span, after: int = 0) -> None:
        """At the right edge, if there is room beyond the column `after`."""
        if (x := self.width - width_of(*spans)) >= after:
            self.line(y, *spans, x=x)

    def paragraph(self, y: int, text: str, ink: Ink = PLAIN) -> int:
        """Returns the row after it."""
        for row in wrap(text, self.width):
            self.line(y, (row, ink))
            y += 1
        return y

    def above(self, note: str | None, ink: Ink) -> "Canvas":
        """Write a note at the foot, and return what is left."""
        height = self.height - len(wrap(note or "", self.width))
        self.paragraph(height, note or "", ink)
        return self.part(0, 0, height=height)

    def is_blank(self, x: int, y: int, width: int) -> bool:
        if not (0 <= x <= self.width - width and 0 <= y < self.height):
            return False
        return set(self.cells[self._top + y][self._left + x : self._left + x + width]) == {" "}

    def message(self, text: str, ink: Ink) -> None:
        """In the middle of a canvas that has nothing else to show."""
        rows = wrap(text, min(self.width - 2, 64))
        for y, row in enumerate(rows, max(0, (self.height - len(rows)) // 2)):
            self.put((self.width - width_of(row)) // 2, y, row, ink)

    def box(self, ink: Ink, heavy: bool = False) -> "Canvas":
        """Draw a border, and return what lies inside it."""
        a, b, c, d, across, down = "┏┓┗┛━┃" if heavy else "╭╮╰╯─│"
        self.put(0, 0, a + across * (self.width - 2) + b, ink)
        for y in range(1, self.height - 1):
            self.put(0, y, down, ink)
            self.put(self.width - 1, y, down, ink)
        self.put(0, self.height - 1, c + across * (self.width - 2) + d, ink)
        return self.part(2, 1, self.width - 4, self.height - 2)

    def clear(self) -> None:
        for y in range(self.height):
            self.put(0, y, " " * self.width)

    def on_click(self, x: int, y: int, width: int, height: int, click: Click) -> None:
        columns = range(self._left + max(x, 0), self._left + min(x + width, self.width))
        rows = range(self._top + max(y, 0), self._top + min(y + height, self.height))
        self._clicks.append((columns, rows, click))

    def scrolls_by(self, rows: int) -> None:
        self._scrolls.append(rows)

    @property
    def most_scroll(self) -> int:
        """How far what was drawn can scroll."""
        return max(self._scrolls, default=0)

    def clicks_at(self, x: int, y: int) -> list[Click]:
        return [click for columns, rows, click in self._clicks if x in columns and y in rows]

    def segments(self, y: int) -> Iterator[Segment]:
        start = 0
        for ink, run in groupby(self.inks[y]):
            end = start + len(list(run))
            yield Segment("".join(self.cells[y][start:end]), style_of(ink, self.palette.page))
            start = end

    def __str__(self) -> str:
        return "\n".join("".join(row).rstrip() for row in self.cells)


def width_of(*spans: Span) -> int:
    width = 0
    for span in spans:
        width += len(_cells(span if isinstance(span, str) else span[0]))
    return width


def centred(text: str, width: int) -> str:
    return fit(" " * ((width - width_of(text)) // 2) + text, width)


def flow(widths: Sequence[int], room: int) -> list[range]:
    """Which items go on each line."""
    lines, start, used = [], 0, 0
    for index, width in enumerate(widths):
        if used + width > room and index > start:
            lines.append(range(start, index))
            start, used = index, 0
        used += width
    return [*lines, range(start, len(widths))]


def wrap(text: str, width: int) -> list[str]:
    return textwrap.wrap(printable(text), max(width, 1), break_on_hyphens=False)


def window(count: int, room: int, focus: int) -> range:
    """The `room` items out of `count` to show, so that `focus` is among them."""
    room = max(room, 1)
    start = 0 if focus < room else max(0, min(focus - room // 2, count - room))
    return range(start, min(count, start + room))


def spread(count: int, room: int, focus: int) -> list[int]:
    """`room` items from first to last, evenly, with `focus` in place of the nearest to it."""
    if count <= room or room < 3:
        return list(window(count, room, focus))
    shown = [round(place * (count - 1) / (room - 1)) for place in range(room)]
    if 0 < focus < count - 1:
        shown[min(range(1, room - 1), key=lambda place: abs(shown[place] - focus))] = focus
    return shown


@lru_cache(maxsize=8192)
def _cells(text: str) -> list[str]:
    text = printable(text)
    if text.isascii():
        return list(text)
    cells: list[str] = []
    for character in text:
        size = get_character_cell_size(character)
        if size == 0 and cells:  # an accent joins the letter before it
            cells[-1 if cells[-1] else -2] += character
        else:
            cells += {0: ["◌" + character], 1: [character], 2: [character, ""]}[size]
    return cells
