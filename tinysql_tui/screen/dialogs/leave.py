"""Quitting while a watched script trains."""

from collections.abc import Iterable

from textual.binding import Binding
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Static

from core.runs.folder import Control
from tinysql_tui.screen.dialogs.dialog import Dialog
from tinysql_tui.text.printable import printable


class LeaveDialog(Dialog):
    BINDINGS = [Binding("s", "leave(True)"), Binding("l,q", "leave(False)")]
    heading, keys = "Quit", "esc goes back"

    def fields(self) -> Iterable[Widget]:
        run = self.controller.run
        text = (
            f"{run.script and run.script.name} is still training.\n\n"
            f"  s  stop it, as ctrl+c would\n"
            f"  l  leave it running. Come back with: tinysql-tui --checkpoint {run.checkpoint}"
        )
        yield Static(Content(printable(text, keep="\n")))

    def accept(self) -> None:
        self.action_leave(False)

    def action_leave(self, stop: bool) -> None:
        self.controller.run.folder.write_control(Control(stop=stop))
        self.app.exit()
