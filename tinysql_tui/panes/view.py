"""What every view does. A view keeps no state and holds no model logic: it draws a scene."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from tinysql_tui import moves
from tinysql_tui.drawing.canvas import Canvas, Span
from tinysql_tui.scene import Scene
from tinysql_tui.subject import Subject

Numbers = dict[str, Any]


class View(ABC):
    """Any method may raise `Pending` or `TinySQLError`, and the pane then says so."""

    name: str
    pane: int
    summary: str  # for the help and the command palette
    hint = "←→ token · ↑↓ candidate · enter writes it"
    needs_model = True
    follows_highlight = False  # whether finding a token changes what it shows
    on_enter = "force"  # the name of a command
    other_scale: str | None = None  # what the scale key does here

    @abstractmethod
    def title(self, scene: Scene) -> str: ...

    @abstractmethod
    def draw(self, canvas: Canvas, scene: Scene) -> None: ...

    @abstractmethod
    def numbers(self, scene: Scene) -> Numbers:
        """What it shows, in full, as JSON."""

    def across(self, scene: Scene, places: int) -> Subject:
        return scene.subject.at(scene.subject.cursor + places)

    def down(self, scene: Scene, places: int) -> Subject:
        return moves.move_highlight(scene, places)

    def rescaled(self, scene: Scene) -> bool:
        return self.pane in scene.subject.rescaled

    def scrolled(self, scene: Scene, rows: int, room: int) -> int:
        """The first of `rows` to show. Only the focused view scrolls."""
        if scene.subject.view != self.name:
            return 0
        scene.most_scroll = max(0, rows - room)
        return min(scene.subject.scroll, scene.most_scroll)


class Page(View):
    """Lines of text, which scroll."""

    hint = "↑↓ scroll"

    @abstractmethod
    def lines(self, canvas: Canvas, scene: Scene) -> Sequence[Span]: ...

    def draw(self, canvas: Canvas, scene: Scene) -> None:
        lines = self.lines(canvas, scene)
        first = self.scrolled(scene, len(lines), canvas.height)
        for y, line in enumerate(lines[first : first + canvas.height]):
            canvas.line(y, line)
        if first + canvas.height < len(lines):
            canvas.right(canvas.height - 1, (" ↓ more", canvas.palette.warning))

    def down(self, scene: Scene, places: int) -> Subject:
        return moves.scroll(scene, places)
