"""The form for a new run."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from textual.binding import Binding
from textual.containers import Horizontal
from textual.events import Click
from textual.widget import Widget
from textual.widgets import Label, RadioButton, RadioSet

from core.errors import TinySQLError
from core.model.config import CHOICES, SIZES
from core.runs.folder import Control
from core.runs.settings import RECIPES, Settings
from core.tasks.source import Source
from core.tasks.sql.dialects import AUTO, DIALECTS
from tinysql_tui.screen.dialogs.dialog import Dialog
from tinysql_tui.screen.dialogs.line import Line
from tinysql_tui.state.controller import Controller

Number = TypeVar("Number", int, float)
PIECES = ("positions", "norm", "mlp")
PACES = {"full speed": Control(), "slow motion": Control(pace=2.0), "paused": Control(paused=True)}


class Choice(RadioSet):
    """Moving along it chooses, since enter is the form's."""

    BINDINGS = [Binding("left", "move(-1)"), Binding("right,space", "move(1)")]

    def __init__(self, options: Sequence[str], chosen: str) -> None:
        self._buttons = {name: RadioButton(name, name == chosen) for name in options}
        self.chosen = chosen
        super().__init__(*self._buttons.values(), compact=True)

    def action_move(self, places: int) -> None:
        names = list(self._buttons)
        self.chosen = names[(names.index(self.chosen) + places) % len(names)]
        self._buttons[self.chosen].value = True

    def on_click(self, event: Click) -> None:
        self.chosen = next(
            (n for n, button in self._buttons.items() if button is event.widget), self.chosen
        )


class NewRunDialog(Dialog):
    BINDINGS = [
        Binding("up", "app.focus_previous", priority=True),
        Binding("down,tab", "app.focus_next", priority=True),
    ]
    heading = "New run"
    keys = "↑↓ field · ←→ choose · enter starts · esc cancels"

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        last = controller.run.record.settings if controller.run.record else Settings()
        self._source = last.source
        self._choices = {
            "size": Choice(list(SIZES), last.size),
            "recipe": Choice(RECIPES, last.recipe),
            "copy head": Choice(("no", "yes"), "yes" if last.copy_head else "no"),
            "start": Choice(list(PACES), "full speed"),
        }
        self._pieces = {name: Choice(CHOICES[name], getattr(last, name)) for name in PIECES}
        self._pieces["residual"] = Choice(("yes", "no"), "yes" if last.residual else "no")
        self._lines = {
            "steps": Line(hint="the recipe's own"),
            "rate": Line(hint="the recipe's own"),
            "seed": Line(str(last.seed + bool(controller.run.record))),
            "data": Line(
                " + ".join(last.source.data), "a text or .sql file; empty for the grammar"
            ),
            "database": Line(last.source.db or "", "a SQLite file; empty for the built-in one"),
        }

    def fields(self) -> Iterable[Widget]:
        for name, field in (*self._choices.items(), *self._lines.items(), *self._pieces.items()):
            yield Horizontal(Label(name), field, classes="field")

    def accept(self) -> None:
        data = tuple(filter(None, self._lines["data"].text.split(" + ")))
        like = self._source if data == self._source.data else Source()
        dialect = like.dialect if like.dialect in DIALECTS else AUTO
        settings = Settings(
            Source(data, self._lines["database"].text or None, like.encoding, dialect),
            size=self._choices["size"].chosen,
            recipe=self._choices["recipe"].chosen,
            copy_head=self._choices["copy head"].chosen == "yes",
            positions=self._pieces["positions"].chosen,
            norm=self._pieces["norm"].chosen,
            mlp=self._pieces["mlp"].chosen,
            residual=self._pieces["residual"].chosen == "yes",
            steps=self._number("steps", int),
            lr=self._number("rate", float),
            seed=self._number("seed", int) or 0,
        )
        self.controller.new_run(settings.absolute(), PACES[self._choices["start"].chosen])

    def _number(self, name: str, kind: Callable[[str], Number]) -> Number | None:
        text = self._lines[name].text
        try:
            return kind(text.replace(",", "") if kind is int else text) if text else None
        except ValueError:
            raise TinySQLError(
                f"{name} must be a {'whole ' * (kind is int)}number, not {text}"
            ) from None
