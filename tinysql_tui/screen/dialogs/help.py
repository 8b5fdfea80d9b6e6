"""Every key, read from the table of commands."""

from collections.abc import Iterable

from rich.table import Table
from rich.text import Text
from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.widget import Widget
from textual.widgets import Static

from tinysql_tui.lessons import tour
from tinysql_tui.screen.commands import GROUPS
from tinysql_tui.screen.dialogs.dialog import Dialog

MARKS = {
    "│": "on a bar: the true probability, from the grammar",
    "✗ never": "the grammar never generates this token here",
    "◇ held out": "it would, but that pair was kept out of training",
    "tint": "surprise at a written token: blue from 1 bit, yellow from 4, red from 8",
}


class HelpDialog(Dialog):
    BINDINGS = [
        Binding("question_mark,q", "cancel", priority=True),
        Binding("i", "tour", priority=True),
    ]
    heading = "Keys"
    keys = "↑↓ scroll · i takes the tour · esc closes"

    def fields(self) -> Iterable[Widget]:
        groups = {
            name: [(c.keys or ":", c.help) for c in commands] for name, commands in GROUPS.items()
        }
        table = Table.grid(padding=(0, 2))
        table.add_column(justify="right", style="bold", no_wrap=True)
        for name, rows in (groups | {"Marks": list(MARKS.items())}).items():
            table.add_row("", Text(name, "bold underline"))
            for keys, does in rows:
                table.add_row(Text(keys), Text(does))
            table.add_row()
        yield VerticalScroll(Static(table))

    def action_tour(self) -> None:
        self.controller.tour_step = None
        tour.go(self.controller, 1)
        self.dismiss()
