"""Following a run folder, whoever is training it."""

import math
import time
from collections.abc import Hashable
from pathlib import Path
from statistics import fmean
from typing import Protocol

from core.checkpoints.header import HUB_PREFIX
from core.doctor.case import Case
from core.doctor.facts import Facts, read_facts
from core.doctor.report import Finding, examine
from core.errors import TinySQLError
from core.runs.folder import Control, RunFolder, Status
from core.runs.metrics import History, Point
from core.runs.record import Record, Script
from core.settings import Settings
from core.stages import stage_of
from core.stages.stage import Stage
from tinysql_tui.inference.request import ModelRef


class OwnTrainer(Protocol):
    """One that this app started. Views may look at a run, so nothing here can start another."""

    @property
    def running(self) -> bool: ...

    @property
    def failure(self) -> str | None: ...

    @property
    def traceback(self) -> str | None: ...

    def ask_to_stop(self) -> None: ...

    def stop(self) -> None: ...


class FollowedRun:
    """A model file is followed too, as a run of which nothing is known and nothing changes."""

    def __init__(self, checkpoint: str) -> None:
        self.checkpoint = checkpoint
        self.folder = RunFolder.named(checkpoint)
        self.trainer: OwnTrainer | None = None
        self.record: Record | None = None
        self.starting: Settings | None = None  # known here before the trainer records them
        self.history = History()
        self.status = Status("finished")
        self.control = Control()
        self.snapshots: list[int] = []
        self.revision: Hashable = None  # changes whenever the newest weights do
        self.identity: Hashable = None  # changes when another run or model takes this name
        self.resume_step: int | None = None  # at which the optimizer's memory is stored
        self.problem: str | None = None
        self.is_answering = False  # whether a watched script's model can be asked
        self.facts: Facts = {}  # what its observer has measured
        self._stamps: Hashable = None  # of its facts and its output
        self._metrics = self.folder.reader()
        self._findings: list[Finding] = []
        self._examined: Hashable = None
        self._marked = 0.0
        self._written: Hashable = None  # of run.json

    @property
    def name(self) -> str:
        return (
            self.checkpoint
            if self.checkpoint.startswith(HUB_PREFIX)
            else self.folder.path.resolve().name
        )

    @property
    def is_run(self) -> bool:
        return bool(self.record or self.trainer)

    @property
    def script(self) -> Script | None:
        return self.record.script if self.record else None

    @property
    def settings(self) -> Settings | None:
        return self.record.settings if self.record else self.starting

    @property
    def base_model(self) -> ModelRef | None:
        """Of a run that trains a model further: its own step 0 predicts as that model does."""
        return ModelRef(self.checkpoint, 0) if self.settings and self.settings.start else None

    @property
    def stage(self) -> type[Stage]:
        return self.record.stage if self.record else stage_of(self.starting or Settings())

    @property
    def seconds_left(self) -> float | None:
        recent = self.history.steps[-40:]
        if not (self.record and self.record.steps) or len(recent) < 2:
            return None
        a_step = (recent[-1]["seconds"] - recent[0]["seconds"]) / (
            recent[-1]["step"] - recent[0]["step"]
        )
        return float(
            max(a_step, 1 / (self.control.pace or 1e9)) * (self.record.steps - self.history.step)
        )

    @property
    def tokens_a_second(self) -> float | None:
        recent = self.history.steps[-40:]
        if len(recent) < 2 or (seconds := recent[-1]["seconds"] - recent[0]["seconds"]) <= 0:
            return None
        a_step = sum(point.get("tokens", 0) for point in recent) / len(recent)
        return float(a_step * (recent[-1]["step"] - recent[0]["step"]) / seconds)

    @property
    def horizon(self) -> int:
        """Where a plot ends: at the last step or, early in a long run, somewhat ahead."""
        ahead = 500 << (self.history.step // 500).bit_length()
        if self.script and not (self.record and self.record.steps):
            ahead = 50 << (self.history.step // 50).bit_length()
            return ahead if self.status.alive else max(1, self.history.step)
        return min(ahead, max(self.record.steps, self.history.step)) if self.record else 0

    @property
    def best_step(self) -> int | None:
        """The snapshot that its stage thinks most of."""
        best = max(self._snapshot_scores(), key=self.stage.merit, default={})
        return best.get("step")

    @property
    def overfitted_after(self) -> int | None:
        """The best snapshot, if validation loss has since risen while training loss fell."""
        if not self.record or self.stage.goal(self.record.plan) != "val_loss":
            return None
        scores = {score["step"]: score for score in self._snapshot_scores()}
        step, recent = self.best_step, [p["loss"] for p in self.history.steps[-10:] if "loss" in p]
        if step is None or not recent:
            return None
        best, latest = scores[step]["val_loss"], scores[max(scores)]["val_loss"]
        # The losses of single tokens spread about as widely as their mean.
        error = math.hypot(best, latest) / math.sqrt(scores[step].get("val_tokens") or math.inf)
        risen = latest - best > max(2 * error, 0.02 * best)
        return step if risen and fmean(recent) < 0.8 * best else None

    @property
    def findings(self) -> list[Finding]:
        """Worked out again at most once a second, unless the run's state has changed."""
        seen = (
            self.status,
            self._stamps,
            int(time.monotonic()) if self.status.alive else self.history.step,
        )
        if self.record and seen != self._examined:
            case = Case(self.folder, self.record, self.status, self.history, self.facts)
            self._findings, self._examined = examine(case).findings, seen
        return self._findings

    def poll(self) -> bool:
        """Whether anything has changed."""
        before = self._seen()
        try:
            self._look()
        except (TinySQLError, OSError) as error:
            self.problem, self.status = str(error), Status("failed", str(error))
        return self._seen() != before

    def _snapshot_scores(self) -> list[Point]:
        scores = self.record.log(self.history.scores).scores if self.record else ()
        return [score for score in scores if score["step"] in self.snapshots and not self.script]

    def _seen(self) -> tuple[object, ...]:
        return (
            self._metrics.offset,
            self.record,
            self.status,
            self.control,
            self.revision,
            self.identity,
            self.resume_step,
            self.problem,
            self._stamps,
        )

    def _look(self) -> None:
        folder = self.folder
        starting = bool(self.trainer and self.trainer.running)
        if not folder.exists:
            if self.record:
                raise TinySQLError(f"{folder.path} was deleted. Press n to start a new run.")
            if self.trainer and not starting:
                raise TinySQLError(f"Training could not start: {self.trainer.failure}")
            weights = folder.path / "model.safetensors" if folder.path.is_dir() else folder.path
            self.identity = _stamp(weights) or self.identity  # a deleted model stays in memory
            return
        if (written := _stamp(folder.record_file)) != self._written:
            self.record, self._written = folder.read_record(), written
            if self.identity != self.record.created:
                self._metrics, self.identity = folder.reader(), self.record.created
        self.problem, status = None, folder.read_status()
        if self.trainer and not starting and status.alive:  # somebody else has taken it over
            self.trainer.stop()
            self.trainer = None
        if starting and not status.alive and status.state != "finished":
            status = Status("running")  # our trainer has yet to take the folder over
        elif self.trainer and status.state != "finished" and (failure := self.trainer.failure):
            status = Status("failed", failure)
        self.status, self.history = status, self._metrics.read()
        self.snapshots, self.control = folder.snapshot_steps(), folder.read_control()
        self.resume_step = folder.step_of(folder.resume)
        self.revision = _stamp(folder.live), max(self.snapshots, default=None)
        if self.script:
            self._look_at_the_script(self.script)
        if (status.alive or self.is_answering) and time.monotonic() - self._marked > 1:
            folder.mark_watched()
            self._marked = time.monotonic()

    def _look_at_the_script(self, script: Script) -> None:
        folder, history = self.folder, self.history
        self.is_answering = script.answers and folder.has_trainer()
        if (stamps := (_stamp(folder.facts), _stamp(folder.output))) != self._stamps:
            self.facts, self._stamps = read_facts(folder), stamps
        # Each new revision is a question, which takes the script's time.
        is_racing = self.status.state == "running" and history.steps and not self.control.pace
        moment = int(history.steps[-1]["seconds"]) if is_racing else -history.step
        self.revision = self.revision, self.is_answering and moment, self.is_answering


def _stamp(path: Path) -> Hashable:
    """Changes when the file is replaced."""
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_mtime_ns, found.st_size, found.st_ino
