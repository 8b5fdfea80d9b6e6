"""The runs that the app follows, and the trainers that it has started."""

from core.runs.comparison import needs_training
from core.runs.folder import Control, RunFolder
from core.runs.process import TrainerProcess
from core.runs.settings import Settings
from tinysql_tui.state.followed_run import FollowedRun


class Runs:
    def __init__(self) -> None:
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
        settings.check()
        if folder:
            folder.check_vacant()
        name = str((folder or RunFolder.reserve(settings.name)).path)
        self._followed.pop(name, None)  # a deleted run's name can come round again
        self.follow(name).start(settings, control)
        return name

    def advance(self) -> bool:
        """Start the next run in the queue, once the last has ended. Returns whether any is left."""
        while not (self._queued and self._queued.trainer and self._queued.trainer.running):
            if not self.queue:
                return False
            name = next(iter(self.queue))
            self._queued, settings = self.follow(name), self.queue.pop(name)
            if needs_training(folder := self._queued.folder) and not folder.has_trainer():
                self._queued.start(None if folder.exists else settings, Control())
        return True

    @property
    def trainers(self) -> list[TrainerProcess]:
        return [run.trainer for run in self._followed.values() if run.trainer]

    def close(self) -> None:
        for trainer in self.trainers:
            trainer.ask_to_stop()
        for trainer in self.trainers:
            trainer.stop()
