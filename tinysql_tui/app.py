"""The Textual app."""

import os

from textual.app import App
from textual.binding import Binding
from textual.screen import Screen

from tinysql_tui.screen.main import MainScreen
from tinysql_tui.state.controller import Controller


class TinySQLApp(App[None]):
    TITLE = "tinysql-tui"
    ENABLE_COMMAND_PALETTE = False
    CSS_PATH = "app.tcss"
    BINDINGS = [
        Binding("ctrl+c", "quit", priority=True),
        Binding("ctrl+z", "suspend_process", priority=True),
    ]

    def __init__(self, controller: Controller, light: bool = False, braille: bool = True) -> None:
        super().__init__(ansi_color="NO_COLOR" in os.environ or None)  # or else it is all greys
        self.main = MainScreen(controller, braille)
        few_colours = self.no_color or self.console.color_system in ("standard", "windows", None)
        self.theme = f"{'ansi' if few_colours else 'textual'}-{'light' if light else 'dark'}"

    def get_default_screen(self) -> Screen[None]:
        return self.main

    async def action_quit(self) -> None:
        self.main.leave()

    def on_mount(self) -> None:
        self.app_resume_signal.subscribe(self, lambda _: self.screen.refresh())  # after fg
