"""Typing a prompt."""

from collections.abc import Callable, Iterable
from functools import partial

from textual.widget import Widget

from tinysql_tui.screens.dialog import Dialog
from tinysql_tui.screens.line import Line
from tinysql_tui.subject import Subject
from tinysql_tui.workbench import Workbench


class PromptDialog(Dialog):
    keys = "enter accepts · esc cancels · \\n is a new line"

    def __init__(
        self,
        bench: Workbench,
        heading: str,
        text: str,
        use: Callable[..., Subject],
        select: bool = True,
    ) -> None:
        super().__init__(bench)
        self.heading, self._use = heading, use
        self._line = Line(text, escapes=True, select=select)

    def fields(self) -> Iterable[Widget]:
        yield self._line

    def accept(self) -> None:
        move, scene = partial(self._use, text=self._line.text), self.bench.scene()
        if scene.ready:
            move(scene)  # a mistake is shown while the text can still be put right
        self.bench.move(move)
