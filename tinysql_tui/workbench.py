"""The app without its terminal: the subject, the runs being followed, and moves yet to be made."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from core.errors import TinySQLError
from core.progress import Progress
from core.startup import import_torch
from core.training.run_folder import Control, RunFolder
from core.training.settings import Settings
from tinysql_tui import moves
from tinysql_tui.lab import Lab, Pending
from tinysql_tui.scene import LOADING, Scene
from tinysql_tui.subject import NEXT_TOKEN, TRAINING, ModelRef, Subject
from tinysql_tui.watch import Watch
from tinysql_tui.wording import MODE_NAMES

if TYPE_CHECKING:
    from core.language_model import LanguageModel
    from tinysql_tui.reading import Reading

Move = Callable[[Scene], Subject]
MOST_WAITING_MOVES = 64


@dataclass
class Workbench:
    subject: Subject
    lab: Lab
    notice: str = ""  # shown until the next key
    playing: Move | None = None  # repeated on a timer, until it changes nothing
    tour_step: int | None = None
    offering_tour: bool = False
    _watches: dict[str, Watch] = field(default_factory=dict)
    _moves: deque[Move] = field(default_factory=deque)
    _last: Reading | None = None

    @property
    def watch(self) -> Watch:
        return self.follow(self.subject.model.checkpoint)

    @property
    def training(self) -> bool:
        return any(watch.status.alive for watch in self._shown())

    @property
    def settled(self) -> bool:
        return not self._moves and not self.lab.busy

    @property
    def play_seconds(self) -> float:
        """Between two moves of `playing`: reading speed, which for characters is quicker."""
        spelling = self._last and self._last.lm.language.tokenizer.slides
        return 0.07 if spelling and self.playing is moves.sample_until_the_end else 0.3

    @property
    def moving(self) -> bool:
        """Whether the subject has changed, or is about to, since the model last read it."""
        return bool(self._moves or (self._last and self._last.input[:3] != self.subject.input[:3]))

    def follow(self, checkpoint: str) -> Watch:
        if checkpoint not in self._watches:
            self._watches[checkpoint] = Watch(checkpoint)
            self._watches[checkpoint].poll()
        return self._watches[checkpoint]

    def poll(self) -> bool:
        """Whether there is anything new to draw."""
        return sum(watch.poll() for watch in self._shown()) > 0

    def open(self, checkpoint: str, prompt: str | None = None) -> None:
        """The prompt on screen is kept, if the new model has the same vocabulary."""
        carried = {self._last.lm.vocabulary: self.subject.tokens} if self._last else {}
        self.subject, self._last = self.subject.on_model(checkpoint), None
        self.playing = self.tour_step = None
        self._moves.clear()
        self.watch.poll()
        if not self.watch.is_run and self.subject.pane == TRAINING:
            self.subject = self.subject.focused(NEXT_TOKEN)
        self.move(partial(moves.opening_prompt, carried=carried))
        if prompt is not None:
            self.move(partial(moves.set_prompt, text=prompt))

    def train(self, settings: Settings, control: Control, folder: RunFolder | None = None) -> str:
        """Start a run, and return its checkpoint's name."""
        settings.check()
        if folder:
            folder.check_vacant()
        folder = folder or RunFolder.reserve(settings.name)
        self._watches.pop(str(folder.path), None)  # a deleted run's name can come round again
        self.follow(str(folder.path)).start(settings, control)
        return str(folder.path)

    def new_run(self, settings: Settings, control: Control) -> None:
        earlier = [watch.trainer for watch in self._watches.values() if watch.trainer]
        self.open(self.train(settings, control))
        self.subject = self.subject.showing(TRAINING, "loss")
        for trainer in earlier:  # they would halve its speed, and can be resumed
            trainer.ask_to_stop()

    def pin(self, checkpoint: str) -> None:
        self.subject = self.subject.but(pinned=ModelRef(checkpoint))

    def show(self, change: Callable[[Subject], Subject]) -> None:
        self.subject = change(self.subject)

    def interrupt(self) -> None:
        """What any key does first."""
        self.notice, self.playing, self.offering_tour = "", None, False

    def other_mode(self) -> None:
        self.subject = self.subject.with_other_mode()
        self.notice = (
            f"A head that is switched off is now {MODE_NAMES[self.subject.knockout_mode]}."
        )

    def move(self, move: Move) -> None:
        """Make a move once the model has read the subject, in its turn after earlier moves."""
        if len(self._moves) < MOST_WAITING_MOVES:
            self._moves.append(move)

    def move_now(self, move: Move) -> None:
        """For a move that needs the model's shape, but not its reading of the latest tokens."""
        if self._last and self.subject.tokens:
            self._make(move, self._scene_with(self._last))
        else:
            self.move(move)

    def play(self) -> None:
        def move(scene: Scene) -> Subject:
            repeated, self.playing = self.playing, None  # a move that fails ends the playing too
            subject = repeated(scene) if repeated else scene.subject
            self.playing = None if subject == scene.subject else repeated
            return subject

        if not self._moves:
            self.move(move)

    def scene(self) -> Scene:
        """Make the moves that can be made, and return what there is to draw."""
        scene = self._read()
        broken = isinstance(scene.latest, TinySQLError) and bool(self.subject.tokens)
        while self._moves and (scene.ready or broken) and not scene.waiting:
            if not self._make(self._moves[0], scene):
                break
            self._moves.popleft()
            scene = self._read()
        return scene

    def close(self) -> None:
        self.lab.close()
        trainers = [watch.trainer for watch in self._watches.values() if watch.trainer]
        for trainer in trainers:
            trainer.ask_to_stop()
        for trainer in trainers:
            trainer.stop()

    def _shown(self) -> list[Watch]:
        refs = (self.subject.model, self.subject.pinned)
        return [self.follow(name) for name in {ref.checkpoint for ref in refs if ref}]

    def _make(self, move: Move, scene: Scene) -> bool:
        try:
            self.subject = move(scene)
        except Pending:
            return False
        except TinySQLError as error:
            self.notice = str(error)
        return True

    def _read(self) -> Scene:
        given, watch = self.subject.input, self.watch
        if watch.is_run and not watch.snapshots:
            if watch.status.alive:
                return self._scene_with(Pending("Waiting for the first weights"))
            return self._scene_with(TinySQLError(watch.problem or "This run has no snapshot yet."))
        if (
            given.pinned
            and (pinned := self.follow(given.pinned.checkpoint)).is_run
            and not pinned.snapshots
        ):
            given = given._replace(pinned=None)
        try:
            models = self._model(given.model), self._pinned_model(given.pinned)

            def work(_: Progress) -> Reading:
                from tinysql_tui.reading import read

                return read(given, *models)

            self._last = self.lab.ask("quick", "Running the model", given, models, work)
        except Pending as pending:
            pending.__traceback__ = None  # its frames would keep old traces alive, in a cycle
            if pending.done is not None:
                pending.doing = "Downloading the model"
            return self._scene_with(self._last or pending, pending)
        except TinySQLError as error:
            if watch.problem and self._last:  # the folder is gone, but its model is still in memory
                return self._scene_with(self._last)
            return self._scene_with(error)
        return self._scene_with(self._last)

    def _model(self, ref: ModelRef) -> LanguageModel:
        """While newer weights load, keys are answered with those already here."""

        def work(progress: Progress) -> LanguageModel:
            import_torch()
            from tinysql_tui.reading import load

            return load(ref, progress)

        watch = self.follow(ref.checkpoint)
        revision = watch.revision if ref.step is None else None
        return self.lab.ask("weights", LOADING, (watch, watch.identity, ref.step), revision, work)

    def _pinned_model(self, ref: ModelRef | None) -> LanguageModel | TinySQLError | None:
        try:
            return ref and self._model(ref)
        except TinySQLError as error:
            return error

    def _scene_with(
        self, latest: Reading | Pending | TinySQLError, waiting: Pending | None = None
    ) -> Scene:
        pinned = self.subject.pinned and self.follow(self.subject.pinned.checkpoint)
        return Scene(self.subject, self.watch, pinned or None, self.lab, latest, waiting)
