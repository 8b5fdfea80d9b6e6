"""The Textual app."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from textual.app import App, SystemCommand
from textual.binding import Binding
from textual.screen import Screen

from tinysql_tui.commands import COMMANDS
from tinysql_tui.screens.main import MainScreen
from tinysql_tui.workbench import Workbench


class TinySQLApp(App[None]):
    TITLE = "tinysql-tui"
    CSS_PATH = "app.tcss"
    BINDINGS = [Binding("ctrl+c", "quit", priority=True)]

    def __init__(self, bench: Workbench, light: bool = False) -> None:
        super().__init__()
        self.main = MainScreen(bench)
        few_colours = self.no_color or self.console.color_system in ("standard", "windows", None)
        self.theme = f"{'ansi' if few_colours else 'textual'}-{'light' if light else 'dark'}"

    def get_default_screen(self) -> Screen[None]:
        return self.main

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for name, command in COMMANDS.items() if screen is self.main else ():
            title = command.help[0].upper() + command.help[1:]
            keys = f"key: {' or '.join(command.keys.split())}" if command.keys else ""
            yield SystemCommand(title, keys, partial(self.main.action_command, name))
