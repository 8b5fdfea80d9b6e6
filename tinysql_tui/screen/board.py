"""The one Textual widget of the main screen. It repaints only the rows that changed."""

from collections.abc import Callable

from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from tinysql_tui.drawing.canvas import Canvas
from tinysql_tui.drawing.palette import NO_COLOR


class Board(Widget):
    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__()
        self.canvas = Canvas(0, 0, NO_COLOR)
        self._strips: dict[int, Strip] = {}
        self._painted = True
        self._after_painting: Callable[[], None] | None = None

    def once_painted(self, callback: Callable[[], None]) -> None:
        """Now, or when what was last shown has reached the terminal. Only the latest is kept."""
        if self._painted:
            callback()
        else:
            self._after_painting = callback

    def show(self, canvas: Canvas) -> None:
        old, self.canvas = self.canvas, canvas
        if (old.width, old.height, old.palette) != (canvas.width, canvas.height, canvas.palette):
            self._strips.clear()
            self._painted = False
            self.refresh()
            return
        for y in range(canvas.height):
            if old.cells[y] != canvas.cells[y] or old.inks[y] != canvas.inks[y]:
                self._strips.pop(y, None)
                self._painted = False
                self.refresh(Region(0, y, canvas.width, 1))

    def render_lines(self, crop: Region) -> list[Strip]:
        """The canvas has its own colours and borders, so Textual's styling is skipped."""
        self._painted = True
        if self._after_painting:
            self.call_later(self._after_painting)
            self._after_painting = None
        return [self.render_line(y).crop_extend(crop.x, crop.right, None) for y in crop.line_range]

    def render_line(self, y: int) -> Strip:
        if y >= self.canvas.height:
            return Strip.blank(self.canvas.width)
        if y not in self._strips:
            self._strips[y] = Strip(self.canvas.segments(y), self.canvas.width)
        return self._strips[y]
