"""The command palette. Textual's own shows its selection by colour alone."""

from collections.abc import Awaitable, Callable

from core.errors import TinySQLError
from tinysql_tui.lessons.glossary import glossary
from tinysql_tui.screen.commands import COMMANDS, Command
from tinysql_tui.screen.dialogs.line import Line
from tinysql_tui.screen.dialogs.picker import Picker
from tinysql_tui.state.controller import Controller


class PaletteDialog(Picker):
    heading = "Commands"

    def __init__(self, controller: Controller, run: Callable[[str], Awaitable[None]]) -> None:
        super().__init__(
            controller, Line(hint="a question, a command, or a word such as residual or backprop")
        )
        self._run, self._chosen = run, ""

    def rows(self) -> list[str]:
        return [f"{command.keys:9} {command.help}" for command in self._matching()]

    def accept(self) -> None:
        if not (commands := self._matching()):
            raise TinySQLError("No command matches that.")
        self._chosen = commands[self.picked].name

    async def action_accept(self) -> None:
        await super().action_accept()
        if self._chosen:
            await self._run(self._chosen)

    def _matching(self) -> list[Command]:
        text = self.line.text.lower()
        found = [
            command
            for command in COMMANDS.values()
            if all(
                word in f"{command.name} {command.help} {_words(command)}".lower()
                for word in text.split()
            )
        ]
        return sorted(found, key=lambda c: (c.name != text, not c.name.startswith(text)))


def _words(command: Command) -> str:
    """What a student might call a view."""
    return str(glossary()["views"].get(command.name, {}).get("words", ""))
