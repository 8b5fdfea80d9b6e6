"""The runs that the app follows, and the trainers that it has started."""

from core.runs.folder import Control, RunFolder
from core.runs.process import TrainerProcess
from core.runs.settings import Settings
from tinysql_tui.state.followed_run import FollowedRun


class Runs:
    def __init__(self) -> None:
        self._followed: dict[str, FollowedRun] = {}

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

    @property
    def trainers(self) -> list[TrainerProcess]:
        return [run.trainer for run in self._followed.values() if run.trainer]

    def close(self) -> None:
        for trainer in self.trainers:
            trainer.ask_to_stop()
        for trainer in self.trainers:
            trainer.stop()
