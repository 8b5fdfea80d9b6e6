"""Typing a question, with the tables in sight."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from textual.binding import Binding
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Static

from tinysql_tui.drawing.canvas import window
from tinysql_tui.screen.dialogs.prompt import PromptDialog
from tinysql_tui.state import actions
from tinysql_tui.state.controller import Controller
from tinysql_tui.text.catalog import GAP, Line, catalog_lines, mentioned
from tinysql_tui.text.printable import printable

if TYPE_CHECKING:
    from core.tasks.sql.catalog import Catalog

FRAME_COLUMNS, FRAME_ROWS = 4, 4  # the border, the padding, the question and a line beneath it


class QuestionDialog(PromptDialog):
    BINDINGS = [
        Binding("up", "table(-1)", priority=True),
        Binding("down", "table(1)", priority=True),
    ]
    keys = "enter answers · ↑↓ table · esc cancels"

    def __init__(self, controller: Controller, catalog: "Catalog", text: str) -> None:
        heading = "Ask about one table, in your own words"
        super().__init__(controller, heading, text, actions.enter_prompt)
        self._catalog, self._tables = catalog, Static(id="tables")
        self._mentioned = mentioned(catalog, text)
        self._chosen = self._mentioned or 0

    def fields(self) -> Iterable[Widget]:
        yield from super().fields()
        self._list_tables()
        yield self._tables

    def on_resize(self) -> None:
        self._list_tables()

    def on_input_changed(self) -> None:
        """A table that was chosen with the arrows stays, until the words point to another."""
        if (now := mentioned(self._catalog, self._line.text)) not in (None, self._mentioned):
            self._chosen = now or 0
            self._list_tables()
        self._mentioned = now

    def action_table(self, places: int) -> None:
        self._chosen = (self._chosen + places) % len(self._catalog.tables)
        self._list_tables()

    def _list_tables(self) -> None:
        width, room = self.app.size.width - FRAME_COLUMNS, self.app.size.height - FRAME_ROWS
        lines = catalog_lines(self._catalog, width, room, self._chosen)
        own = [at for at, line in enumerate(lines) if line.table == self._chosen]
        cut = len(lines) > room
        shown = window(len(lines), room - cut, own[: max(1, room - cut)][-1])
        rows = [self._row(lines[at]) for at in shown]
        if cut:
            rows.append(Content.styled(f"{len(lines) - len(shown)} more lines: ↑↓", "dim"))
        self._tables.update(Content("\n").join(rows))

    def _row(self, line: Line) -> Content:
        mark = "bold $text-warning" if line.table == self._chosen else "bold"
        parts = [(line.label, mark)]
        for column, values in line.entries:
            parts += [(printable(column), ""), (values + " " * GAP, "dim")]
        return Content.assemble(*parts).rstrip()
