"""Finding a token by typing part of it."""

from collections.abc import Iterable

from textual.binding import Binding
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Static

from core.errors import TinySQLError
from tinysql_tui import moves
from tinysql_tui.scene import Scene
from tinysql_tui.screens.dialog import Dialog
from tinysql_tui.screens.line import Line
from tinysql_tui.subject import Subject
from tinysql_tui.wording import fit, probability
from tinysql_tui.workbench import Workbench

MATCHES = 8


class FindDialog(Dialog):
    BINDINGS = [Binding("up", "pick(-1)", priority=True), Binding("down", "pick(1)", priority=True)]
    heading = "Find a token"
    keys = "↑↓ pick · enter highlights it · esc cancels"

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench)
        self._line, self._list = Line(escapes=True), Static()
        self._picked = 0

    def fields(self) -> Iterable[Widget]:
        return self._line, self._list

    def on_input_changed(self) -> None:
        self._picked = 0
        self.action_pick(0)

    def action_pick(self, places: int) -> None:
        if not (scene := self.bench.scene()).ready:
            return
        found, probs = moves.matches(scene, self._line.text, MATCHES), scene.reading.choices.probs
        self._picked = max(0, min(self._picked + places, len(found) - 1))
        rows = [f"{fit(scene.label(token), 24)} {probability(probs[token])}" for token in found]
        rows = [f"{'▸' if at == self._picked else ' '} {row}" for at, row in enumerate(rows)]
        self._list.update(Content("\n".join(rows) or "No token holds that."))

    def accept(self) -> None:
        text, picked = self._line.text, self._picked

        def move(scene: Scene) -> Subject:
            if not (found := moves.matches(scene, text, picked + 1)):
                raise TinySQLError(f"No token holds {text}.")
            return scene.subject.but(highlight=found[-1])

        if (scene := self.bench.scene()).ready:
            move(scene)
        self.bench.move(move)
