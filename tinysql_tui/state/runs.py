"""The runs that the app follows, and the trainers that it has started."""

from dataclasses import replace

from core.errors import TinySQLError
from core.runs.comparison import needs_training
from core.runs.folder import Control, RunFolder, Status
from core.runs.planning import check, folder_name
from core.runs.process import TrainerProcess
from core.settings import Settings
from tinysql_tui.state.followed_run import FollowedRun, OwnTrainer

PACES = (0.5, 1.0, 2.0, 5.0, 10.0, None)  # steps a second


class Runs:
    def __init__(self, polite: bool = True) -> None:
        """Trainers are `polite` where there is a screen to keep moving."""
        self._polite = polite
        self._followed: dict[str, FollowedRun] = {}
        self.queue: dict[str, Settings] = {}  # to be trained one after another
        self._queued: FollowedRun | None = None  # the one that is training now

    def follow(self, checkpoint: str) -> FollowedRun:
        if checkpoint not in self._followed:
            self._followed[checkpoint] = FollowedRun(checkpoint)
            self._followed[checkpoint].poll()
        return self._followed[checkpoint]

    def train(self, settings: Settings, control: Control, folder: RunFolder | None = None) -> str:
        """Start a run, and return its checkpoint's name."""
        check(settings)
        if folder:
            folder.check_vacant()
        name = str((folder or RunFolder.reserve(folder_name(settings))).path)
        self._followed.pop(name, None)  # a deleted run's name can come round again
        self._start(self.follow(name), settings, control)
        return name

    def stop_all_but(self, checkpoint: str) -> None:
        """The others would halve its speed, and can be resumed."""
        for name, run in self._followed.items():
            if run.trainer and name != checkpoint:
                run.trainer.ask_to_stop()

    def toggle_pause(self, run: FollowedRun) -> None:
        paused = run.status.alive and not run.control.paused
        self.ask(run, replace(run.control, paused=paused, until=0))

    def single_step(self, run: FollowedRun) -> None:
        until = max(run.control.until, run.history.step) + 1
        self.ask(run, replace(run.control, paused=True, until=until))

    def change_pace(self, run: FollowedRun, notches: int) -> None:
        if not run.status.alive:
            raise TinySQLError("Nothing is training, so there is no pace to set.")
        pace = run.control.pace or float("inf")
        at = sum(1 for notch in PACES if notch and notch < pace) + notches
        self.ask(run, replace(run.control, pace=PACES[max(0, min(at, len(PACES) - 1))]))

    def ask(self, run: FollowedRun, control: Control) -> None:
        """A run that has stopped is resumed."""
        if not run.is_run:
            raise TinySQLError("This is a model file, not a run: there is no training to control.")
        if run.status.state == "finished":
            raise TinySQLError("This run has finished. Press n to start another.")
        if run.script and not run.status.alive:
            raise TinySQLError(f"Only {run.script.name} itself can carry this run on.")
        if not run.status.alive:
            self._start(run, None, control)
            return
        try:
            run.folder.write_control(control)
        except OSError as error:
            raise TinySQLError(f"cannot write to {run.folder.path}: {error.strerror}") from None
        run.control = control

    def advance(self) -> bool:
        """Start the next run in the queue, once the last has ended. Returns whether any is left."""
        while not (self._queued and self._queued.trainer and self._queued.trainer.running):
            if not self.queue:
                return False
            name = next(iter(self.queue))
            self._queued, settings = self.follow(name), self.queue.pop(name)
            if needs_training(folder := self._queued.folder) and not folder.has_trainer():
                self._start(self._queued, None if folder.exists else settings, Control())
        return True

    @property
    def trainers(self) -> list[OwnTrainer]:
        return [run.trainer for run in self._followed.values() if run.trainer]

    def close(self) -> None:
        for trainer in self.trainers:
            trainer.ask_to_stop()
        for trainer in self.trainers:
            trainer.stop()

    def _start(self, run: FollowedRun, settings: Settings | None, control: Control) -> None:
        """With no settings, carry on the run that is there."""
        if run.trainer:
            run.trainer.stop()
        run.trainer = TrainerProcess(run.folder, settings, control, self._polite)
        run.control, run.status, run.starting = control, Status("running"), settings
