"""What every view does. A view keeps no state and holds no model logic: it only draws."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from tinysql_tui.drawing.canvas import Canvas, Span
from tinysql_tui.state import actions
from tinysql_tui.state.subject import Subject
from tinysql_tui.state.view_state import ViewState

Numbers = dict[str, Any]


class View(ABC):
    """Any method may raise `Pending` or `TinySQLError`, and the pane then says so."""

    name: str
    pane: int
    summary: str  # for the help and the command palette
    hint = "←→ token · ↑↓ candidate · enter writes it"
    needs_model = True
    follows_highlight = False  # whether finding a token changes what it shows
    fills = False  # whether it takes the whole screen when it has the focus
    on_enter = "force"  # the name of a command
    other_scale: str | None = None  # what the scale key does here

    @abstractmethod
    def title(self, state: ViewState) -> str: ...

    @abstractmethod
    def draw(self, canvas: Canvas, state: ViewState) -> None: ...

    @abstractmethod
    def numbers(self, state: ViewState) -> Numbers:
        """What it shows, in full, as JSON."""

    def across(self, state: ViewState, places: int) -> Subject:
        return state.subject.at(state.subject.cursor + places)

    def down(self, state: ViewState, places: int) -> Subject:
        return actions.move_highlight(state, places)

    def pick(self, state: ViewState, places: int) -> Subject:
        return actions.move_key(state, places)

    def rescaled(self, state: ViewState) -> bool:
        return self.pane in state.subject.rescaled

    def scrolled(self, canvas: Canvas, state: ViewState, rows: int, room: int) -> int:
        """The first of `rows` to show. Only the focused view scrolls."""
        if state.subject.view != self.name:
            return 0
        canvas.scrolls_by(most := max(0, rows - room))
        return min(state.subject.scroll, most)


class Page(View):
    """Lines of text, which scroll."""

    hint = "↑↓ scroll"

    @abstractmethod
    def lines(self, canvas: Canvas, state: ViewState) -> Sequence[Span]: ...

    def draw(self, canvas: Canvas, state: ViewState) -> None:
        lines = self.lines(canvas, state)
        first = self.scrolled(canvas, state, len(lines), canvas.height)
        for y, line in enumerate(lines[first : first + canvas.height]):
            canvas.line(y, line)
        if first + canvas.height < len(lines):
            canvas.right(canvas.height - 1, (" ↓ more", canvas.palette.warning))

    def down(self, state: ViewState, places: int) -> Subject:
        return actions.scroll(state, places)
