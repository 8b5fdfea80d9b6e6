"""A dialog with a line to type in, above a list to pick from."""

from collections.abc import Iterable, Sequence

from textual import events
from textual.binding import Binding
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Static

from tinysql_tui.drawing.canvas import window
from tinysql_tui.screen.dialogs.dialog import Dialog
from tinysql_tui.screen.dialogs.line import Line
from tinysql_tui.state.controller import Controller

ROWS = 12


class Picker(Dialog):
    BINDINGS = [Binding("up", "pick(-1)", priority=True), Binding("down", "pick(1)", priority=True)]
    keys = "↑↓ pick · enter accepts · esc cancels"
    nothing = "Nothing matches that."

    def __init__(self, controller: Controller, line: Line) -> None:
        super().__init__(controller)
        self.line, self._list = line, Static(id="list")
        self._picked, self._picked_for, self._shown = 0, "", range(0)

    def rows(self) -> Sequence[str]:
        """The choices, given what has been typed."""
        return ()

    @property
    def picked(self) -> int:
        return self._picked if self._picked_for == self.line.text else 0

    def fields(self) -> Iterable[Widget]:
        return self.line, self._list

    def on_mount(self) -> None:
        self._pick(0)

    def on_input_changed(self) -> None:
        self._pick(self.picked)

    async def on_click(self, event: events.Click) -> None:
        if event.widget is self._list and 0 <= event.y < len(self._shown):
            self._pick(self._shown[event.y])
            await self.action_accept()

    async def action_pick(self, places: int) -> None:
        await self.keys_typed_so_far()
        self._pick(self.picked + places)

    def _pick(self, index: int) -> None:
        rows = self.rows()
        self._picked, self._picked_for = max(0, min(index, len(rows) - 1)), self.line.text
        self._shown = window(len(rows), ROWS, self._picked)
        lines = [
            Content.styled(f"▸ {rows[at]}", "bold")
            if at == self._picked
            else Content(f"  {rows[at]}")
            for at in self._shown
        ]
        self._list.update(Content("\n").join(lines) if lines else Content(self.nothing))
