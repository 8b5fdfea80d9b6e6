"""The form for a new run."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from textual.binding import Binding
from textual.containers import Horizontal
from textual.events import Click
from textual.widget import Widget
from textual.widgets import Label, RadioButton, RadioSet

from core.errors import TinySQLError
from core.model.config import CHOICES, SIZES
from core.runs.folder import Control, check_checkpoint
from core.settings import RECIPES, Settings
from core.tasks.reward_names import CONTAINS, EXACT, NAMES, RIGHT_ROWS
from core.tasks.source import (
    BPE,
    CHARACTERS,
    PAIRS_SUFFIXES,
    TASKS,
    TOKENIZERS,
    Source,
)
from core.tasks.sources import kind_of
from tinysql_tui.screen.dialogs.dialog import Dialog
from tinysql_tui.screen.dialogs.line import Line
from tinysql_tui.state.controller import Controller

Number = TypeVar("Number", int, float)
SQL = "sql"
PIECES = ("positions", "norm", "mlp")
PACES = {"full speed": Control(), "slow motion": Control(pace=2.0), "paused": Control(paused=True)}
METHODS = {"rewards": "reward", "DPO": "prefer"}  # each one's setting


class Choice(RadioSet):
    """Moving along it chooses, since enter is the form's."""

    BINDINGS = [Binding("left", "move(-1)"), Binding("right,space", "move(1)")]

    def __init__(self, options: Sequence[str], chosen: str) -> None:
        self._buttons = {name: RadioButton(name, name == chosen) for name in options}
        self.chosen = chosen
        self.on_choice: Callable[[], None] = lambda: None
        super().__init__(*self._buttons.values(), compact=True)

    def action_move(self, places: int) -> None:
        names = list(self._buttons)
        self.choose(names[(names.index(self.chosen) + places) % len(names)])

    def choose(self, name: str) -> None:
        self.chosen = name
        self._buttons[name].value = True
        self.on_choice()

    def on_click(self, event: Click) -> None:
        self.chosen = next(
            (n for n, button in self._buttons.items() if button is event.widget), self.chosen
        )
        self.on_choice()


class NewRunDialog(Dialog):
    BINDINGS = [
        Binding("up", "app.focus_previous", priority=True),
        Binding("down,tab", "app.focus_next", priority=True),
    ]
    heading = "New run"
    keys = "↑↓ field · ←→ choose · enter starts · esc cancels"

    def __init__(self, controller: Controller, further: bool = False, reward: bool = False) -> None:
        """With `further`, it starts from the model on screen. With `reward`, it offers one."""
        super().__init__(controller)
        last = controller.run.record.settings if controller.run.record else Settings()
        if further:
            self.heading = "Train this model further"
            source = Source(task="ask") if last.source == Source() else last.source
            last = Settings(source, seed=last.seed, start=_on_screen(controller))
        if reward:
            self.heading, last = (
                "Reward this model",
                replace(last, reward=_usual_reward(controller)),
            )
        judge = last.reward or last.prefer
        self._source, self._was_rewarded = last.source, bool(judge and not further)
        # Two values of β can be compared only if all else stays the same.
        kept = {name: str(getattr(last, name)) for name in last.chosen if judge}
        self._choices = {
            "task": Choice((SQL, *TASKS), last.source.task if last.source.task in TASKS else SQL),
            "size": Choice(list(SIZES), last.size),
            "recipe": Choice(RECIPES, last.recipe),
            "copy head": Choice(("no", "yes"), "yes" if last.copy_head else "no"),
            "start": Choice(list(PACES), "full speed"),
        }
        self._tokenizer = Choice(TOKENIZERS, last.source.tokenizer)
        self._method = Choice(list(METHODS), "DPO" if last.prefer else "rewards")
        self._pieces = {name: Choice(CHOICES[name], getattr(last, name)) for name in PIECES}
        self._pieces["residual"] = Choice(("yes", "no"), "yes" if last.residual else "no")
        self._lines = {
            "steps": Line(kept.get("steps", ""), hint="the recipe's own"),
            "rate": Line(kept.get("lr", ""), hint="the recipe's own"),
            "seed": Line(str(last.seed + bool(controller.run.record and not self._was_rewarded))),
            "data": Line(" + ".join(_data(last.source)), "text, .sql, a .toml grammar, or pairs"),
            "database": Line(
                last.source.db or "", "a SQLite or CSV file; empty for the built-in one"
            ),
            "from": Line(last.start or "", "a run, file or hf:NAME to train further"),
            "reward": Line(judge or "", f"empty, or {NAMES}"),
            "β (beta)": Line(
                "" if last.beta is None else f"{last.beta:g}",
                "how firmly it is held to the base model",
            ),
            "LoRA rank": Line(str(last.lora or ""), "such as 8; empty trains every weight"),
            "replay": Line(str(last.replay or ""), "a share of old data, such as 0.2"),
        }
        self._rows: dict[str, Widget] = {}
        self._suited, self._offered = last.source, self._chosen()
        self._choices["task"].on_choice = self._suit

    def fields(self) -> Iterable[Widget]:
        for name, field in (
            *self._choices.items(),
            *self._lines.items(),
            ("method", self._method),
            ("tokenizer", self._tokenizer),
            *self._pieces.items(),
        ):
            self._rows[name] = Horizontal(Label(name), field, classes="field")
        self._rows["task"].add_class("grid")
        self.on_input_changed()
        return self._rows.values()

    def on_input_changed(self) -> None:
        """A base model has its shape already, and only with one is there anything to replay."""
        further = bool(self._lines["from"].text)
        for name in ("size", "copy head", *self._pieces):
            self._rows[name].display = not further
        rewarded = further and bool(self._lines["reward"].text)  # on the base model's own data
        for name in ("task", "data", "database", "recipe"):
            self._rows[name].display = not rewarded
        self._rows["LoRA rank"].display = self._rows["reward"].display = further
        self._rows["replay"].display = further and not rewarded
        self._rows["β (beta)"].display = self._rows["method"].display = rewarded
        self._rows["tokenizer"].display = not further and _is_text(self._named_source())

    def on_mount(self) -> None:
        if self._lines["reward"].text:
            self.call_after_refresh(self.set_focus, self._lines["β (beta)"])

    def accept(self) -> None:
        source = self._chosen_source()
        chosen = self._further() if self._lines["from"].text else self._shaped(source)
        if "beta" in chosen:
            source = self._source if self._was_rewarded else Source()
        numbers = {"steps": self._number("steps", int), "lr": self._number("rate", float)}
        chosen |= {name: number for name, number in numbers.items() if number is not None}
        settings = Settings.suited_to(source, seed=self._number("seed", int) or 0, **chosen)
        self.controller.new_run(settings.absolute(), PACES[self._choices["start"].chosen])

    def _further(self) -> dict[str, Any]:
        check_checkpoint(start := self._lines["from"].text)
        chosen = {"start": start, "lora": self._number("LoRA rank", int) or None}
        if reward := self._lines["reward"].text:
            return chosen | {
                METHODS[self._method.chosen]: reward,
                "beta": self._number("β (beta)", float),
            }
        replay = self._number("replay", float) or 0.0
        return chosen | {"recipe": self._choices["recipe"].chosen, "replay": replay}

    def _shaped(self, source: Source) -> dict[str, Any]:
        chosen = self._chosen()
        suggested = kind_of(source.absolute()).suggested()
        if suggested and source != self._suited:  # what was left alone is a typed file's to suggest
            chosen = {name: value for name, value in chosen.items() if value != self._offered[name]}
        if chosen.get("size") == suggested.get("size", ""):
            del chosen["size"]  # so that the task's own shape stays
        return chosen

    def _chosen(self) -> dict[str, Any]:
        pieces: dict[str, Any] = {name: choice.chosen for name, choice in self._pieces.items()}
        return pieces | {
            "size": self._choices["size"].chosen,
            "recipe": self._choices["recipe"].chosen,
            "copy_head": self._choices["copy head"].chosen == "yes",
            "residual": pieces["residual"] == "yes",
        }

    def _suit(self) -> None:
        """Show the settings that the chosen task suggests."""
        self._lines["data"].value = ""
        source = self._chosen_source()
        settings = Settings.suited_to(replace(source, db=None))
        self._choices["size"].choose(settings.size)
        self._choices["copy head"].choose("yes" if settings.copy_head else "no")
        self._pieces["positions"].choose(settings.positions)
        self._suited, self._offered = source, self._chosen()

    def _chosen_source(self) -> Source:
        source = self._named_source()
        if self._tokenizer.chosen == BPE and _is_text(source) and not self._lines["from"].text:
            return replace(source, tokenizer=BPE)
        return replace(source, tokenizer=CHARACTERS, vocabulary=None)

    def _named_source(self) -> Source:
        data = tuple(filter(None, self._lines["data"].text.split(" + ")))
        db, task, last = (
            self._lines["database"].text or None,
            self._choices["task"].chosen,
            self._source,
        )
        if not data:
            return Source(db=db, task=None if task == SQL else task)
        if data == _data(last):
            return replace(last, db=db)
        suffix = Path(data[0]).suffix.lower() if len(data) == 1 else ""
        if suffix == ".toml":
            return Source(db=db, task=data[0])
        return Source(db=db, pairs=data[0]) if suffix in PAIRS_SUFFIXES else Source(data, db)

    def _number(self, name: str, kind: Callable[[str], Number]) -> Number | None:
        text = self._lines[name].text
        try:
            return kind(text.replace(",", "") if kind is int else text) if text else None
        except ValueError:
            raise TinySQLError(
                f"{name} must be a {'whole ' * (kind is int)}number, not {text}"
            ) from None


def _on_screen(controller: Controller) -> str:
    run, step = controller.run, controller.subject.model.step
    return run.checkpoint if step is None else str(run.folder.snapshot(step))


def _usual_reward(controller: Controller) -> str:
    if not (state := controller.update()).ready:
        return RIGHT_ROWS
    task = state.lm.task
    if task.mark:
        return EXACT if task.cannot_execute else RIGHT_ROWS
    return CONTAINS + ("GROUP" if task.database else "")


def _is_text(source: Source) -> bool:
    """By its name alone, since this is asked at every key."""
    return bool(source.data) and not source.data[0].lower().endswith(".sql")


def _data(source: Source) -> tuple[str, ...]:
    return source.data or tuple(filter(None, (source.task_file, source.pairs)))
