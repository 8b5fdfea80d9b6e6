"""The questions that a learner has, and then every key, read from the table of commands."""

from collections.abc import Awaitable, Callable, Iterable

from rich.table import Table
from rich.text import Text
from textual.binding import Binding
from textual.containers import VerticalScroll
from textual.widget import Widget
from textual.widgets import Static

from tinysql_tui.screen.commands import GROUPS, QUESTIONS
from tinysql_tui.screen.dialogs.dialog import Dialog
from tinysql_tui.state.controller import Controller


class HelpDialog(Dialog):
    BINDINGS = [
        Binding("question_mark,q", "cancel", priority=True),
        Binding("i", "command('lessons')", priority=True),
        *(
            Binding(str(n % 10), f"command({c.name!r})", priority=True)
            for n, c in enumerate(QUESTIONS, 1)
        ),
    ]
    heading = "Help"
    keys = "a number asks · ↓ for every key · i lessons · esc closes"

    def __init__(self, controller: Controller, run: Callable[[str], Awaitable[None]]) -> None:
        super().__init__(controller)
        self._run = run

    def fields(self) -> Iterable[Widget]:
        table = Table.grid(padding=(0, 2))
        table.add_column(justify="right", style="bold", no_wrap=True)
        for name, commands in GROUPS.items():
            asking = commands is QUESTIONS
            table.add_row("", Text("Press a number to ask" if asking else name, "bold underline"))
            for number, command in enumerate(commands, 1):
                also = f"  Its key is {command.keys}" if asking and command.keys else ""
                table.add_row(
                    Text(str(number % 10) if asking else command.keys or ":"),
                    Text.assemble(command.help, (also, "dim")),
                )
            table.add_row()
        yield VerticalScroll(Static(table))

    async def action_command(self, name: str) -> None:
        self.dismiss()
        await self._run(name)
