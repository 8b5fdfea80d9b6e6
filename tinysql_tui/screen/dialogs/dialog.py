"""What the dialogs share: enter accepts, escape cancels, and a mistake loses nothing typed."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Static

from core.errors import TinySQLError
from tinysql_tui.state.controller import Controller
from tinysql_tui.text.printable import printable


class Dialog(ModalScreen[None]):
    # Taken before the focused widget sees them, so that the very next key goes to the main screen.
    BINDINGS = [
        Binding("enter", "accept", priority=True),
        Binding("escape", "cancel", priority=True),
    ]
    heading = ""
    keys = "enter accepts · esc cancels"

    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self.controller = controller
        self._problem = Static(id="problem")

    def fields(self) -> Iterable[Widget]:
        return ()

    def accept(self) -> None:
        """Raise `TinySQLError` to stay open."""

    def compose(self) -> ComposeResult:
        with Vertical(id="dialog") as box:
            box.border_title, box.border_subtitle = Content(self.heading), Content(self.keys)
            yield from self.fields()
            yield self._problem

    def on_mount(self) -> None:
        self.set_focus(next(iter(self.focus_chain), None))

    async def action_accept(self) -> None:
        await self.keys_typed_so_far()
        if self.app.screen is not self:  # a click and a key can both have asked
            return
        try:
            self.accept()
        except TinySQLError as error:
            self._problem.update(Content(printable(str(error))))
            self._problem.display = True
        else:
            self.dismiss()

    def action_cancel(self) -> None:
        self.dismiss()

    async def keys_typed_so_far(self) -> None:
        handled = asyncio.Event()
        if self.focused and self.focused.call_later(handled.set):
            with suppress(TimeoutError):  # the field may be closing
                await asyncio.wait_for(handled.wait(), 1)
