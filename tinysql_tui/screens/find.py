"""Finding a token by typing part of it."""

from core.errors import TinySQLError
from tinysql_tui import moves
from tinysql_tui.scene import Scene
from tinysql_tui.screens.line import Line
from tinysql_tui.screens.picker import ROWS, Picker
from tinysql_tui.subject import Subject
from tinysql_tui.wording import fit, probability
from tinysql_tui.workbench import Workbench


class FindDialog(Picker):
    heading = "Find a token"
    keys = "↑↓ pick · enter highlights it · esc cancels"

    def __init__(self, bench: Workbench) -> None:
        super().__init__(bench, Line(escapes=True))

    def rows(self) -> list[str]:
        if not (scene := self.bench.scene()).ready:
            return []
        found, probs = moves.matches(scene, self.line.text, ROWS), scene.reading.choices.probs
        return [f"{fit(scene.label(token), 24)} {probability(probs[token])}" for token in found]

    def accept(self) -> None:
        text, picked = self.line.text, self.picked

        def move(scene: Scene) -> Subject:
            if not (found := moves.matches(scene, text, picked + 1)):
                raise TinySQLError(f"No token holds {text}.")
            return scene.subject.but(highlight=found[-1])

        if (scene := self.bench.scene()).ready:
            move(scene)
        self.bench.move(move)
