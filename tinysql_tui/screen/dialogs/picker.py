"""A dialog with a line to type in, above a list to pick from."""

from collections.abc import Iterable, Sequence

from textual.binding import Binding
from textual.content import Content
from textual.widget import Widget
from textual.widgets import OptionList
from textual.widgets.option_list import Option

from tinysql_tui.screen.dialogs.dialog import Dialog
from tinysql_tui.screen.dialogs.line import Line
from tinysql_tui.state.controller import Controller

ROWS = 12


class Picker(Dialog):
    BINDINGS = [Binding("up", "pick(-1)", priority=True), Binding("down", "pick(1)", priority=True)]
    keys = "↑↓ pick · enter accepts · esc cancels"
    nothing = "Nothing matches that."
    first = 0  # the row that is picked when it opens

    def __init__(self, controller: Controller, line: Line) -> None:
        super().__init__(controller)
        self.line, self._list = line, OptionList(id="list", compact=True, markup=False)
        self._list.can_focus = False  # typing goes on in the line
        self._picked_for = ""

    def rows(self) -> Sequence[str]:
        """The choices, given what has been typed."""
        return ()

    @property
    def picked(self) -> int:
        if not self._list.option_count:  # enter came before it was filled
            return 0 if self.line.text else self.first
        return (self._list.highlighted or 0) if self._picked_for == self.line.text else 0

    def fields(self) -> Iterable[Widget]:
        return self.line, self._list

    def on_mount(self) -> None:
        self._fill(self.first)

    def on_input_changed(self) -> None:
        self._problem.display = False
        self._fill(self.picked)

    async def on_option_list_option_selected(self) -> None:
        await self.action_accept()

    async def action_pick(self, places: int) -> None:
        await self.keys_typed_so_far()
        self._fill(self.picked + places)

    def _fill(self, index: int) -> None:
        rows, self._picked_for = self.rows(), self.line.text
        options = [Option(Content(row)) for row in rows] or [
            Option(Content(self.nothing), disabled=True)
        ]
        self._list.set_options(options)
        self._list.highlighted = max(0, min(index, len(rows) - 1)) if rows else None
