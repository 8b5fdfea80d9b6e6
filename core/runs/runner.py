"""A whole run: the loop, and around it the pace, the scores and the files."""

import math
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, replace
from statistics import fmean

import torch

from core.checkpoints.data_file import write_data
from core.checkpoints.header import damaged
from core.checkpoints.snapshot import read_tensors, write_snapshot, write_tensors
from core.errors import Diverged, TinySQLError, explained
from core.language_model import LanguageModel
from core.runs.folder import DIVERGED, Control, RunFolder, State, Status
from core.runs.metrics import MetricsReader, MetricsWriter, Point
from core.runs.planning import check, resolved
from core.runs.record import Record
from core.runs.start import again, begin
from core.settings import Settings
from core.stages.stage import Stage
from core.tasks.rewards import Function
from core.tasks.sources import kind_of

Listener = Callable[[Record | Status | Point], None]

LIVE_SECONDS, RESUME_SECONDS, POLL_SECONDS = 0.3, 2.0, 0.02
SAVING_SHARE = 0.05  # of the time, at most, goes to each of those two files
SLOW_MOTION = 5  # at this many steps a second or fewer, there is time to score every step
SINGLE_STEPS = 5  # on the way to a pause further off than this, training goes at full speed
MOST_THREADS = 8  # more only slow a model this small
FAR_WORSE = 1.5  # times the loss of a model that has learned nothing


def train(
    folder: RunFolder,
    settings: Settings | None,
    stop: threading.Event,
    listener: Listener = lambda _: None,
    control: Control | None = None,
    reward: Function | None = None,
) -> State:
    """Train a new run, or with no settings resume one, until it finishes or `stop` is set."""
    try:
        if settings is None:
            record = folder.read_record()
            folder.check_idle()
            if record.script:
                raise TinySQLError(f"only {record.script.name} itself can carry on {folder.path}")
            if folder.read_status().state == "finished":
                raise TinySQLError(f"{folder.path} has already finished")
            _use_threads(record.plan.threads)
            stage = again(folder, reward)
        else:
            check(settings := settings.absolute())
            folder.check_vacant()
            content = settings.content()  # first, so that a later edit can never match
            settings = replace(settings, threads=_use_threads(settings.threads))
            stage = begin(settings, reward)
            if database := stage.dataset.task.database:
                database.check()
            record = _record_of(stage, settings, content)
        resuming, run = folder.exists, _Run(folder, stage, stop, listener)
        with folder.locked():
            if folder.exists and not resuming:  # another trainer was quicker
                raise TinySQLError(f"{folder.path} already holds a run")
            if control:
                folder.write_control(control)
            return run.run(record)
    except OSError as error:
        raise _cannot_write(folder, error) from None


def _record_of(stage: Stage, settings: Settings, content: str | None) -> Record:
    config, task, scorer = stage.lm.config, stage.lm.task, stage.scorer
    return Record(
        resolved(settings, config.vocab_size, config.parameters, stage.plan.records),
        stage.plan,
        config.parameters,
        task.sha256,
        scorer.bigram_loss(),
        scorer.validation.floor,
        stage.dataset.notes,
        content=content,
        vocabulary=config.vocab_size,
        optimum=stage.survey(),
        token_bytes=scorer.validation.token_bytes,
        answers_english=bool(task.mark and task.source and kind_of(task.source).answers_english),
    )


class _Run:
    def __init__(
        self, folder: RunFolder, stage: Stage, stop: threading.Event, listener: Listener
    ) -> None:
        self.folder, self.stage, self.stop, self.listener = folder, stage, stop, listener
        self.trainer = stage.trainer(_device(stage.plan.device))
        self.steps, self.watching = stage.plan.steps, stage.plan.watching
        self.status = Status("dead")
        self.live_step = -1
        self.live_due = self.resume_due = self.last_step_at = self.seconds = 0.0

    def run(self, record: Record) -> State:
        try:
            self._begin(record)
            while self.trainer.step < self.steps and (control := self._wait_for_turn()):
                self._step(control)
            if self.trainer.step < self.steps:
                self._save_progress()
                self._report("stopped")
            else:
                self._check_not_diverged(record)
                self._report("finished")
                self._tidy()
        except Exception as error:
            failure = (
                _cannot_write(self.folder, error)
                if isinstance(error, OSError)
                else explained(error)
            )
            if isinstance(error, Diverged):
                failure = TinySQLError(
                    f"{DIVERGED} by step {self.trainer.step}: {error}. Its snapshots are kept;"
                    " start a new run with a lower --lr."
                )
            with suppress(OSError):
                self.folder.write_status(Status("failed", str(failure or repr(error))))
            if failure is None:
                raise
            raise failure from None
        return self.status.state

    def _check_not_diverged(self, record: Record) -> None:
        """Both losses must show it: one batch can be unlucky, and validation alone may overfit."""
        history = MetricsReader(self.folder.metrics).read()
        train = [point["loss"] for point in history.steps if "loss" in point]
        val = [point["val_loss"] for point in history.scores if "val_loss" in point]
        if self.stage.weighs_answers or not (train and val):  # a reward may rightly raise the loss
            return
        unlearned = max(math.log(self.stage.corpus.vocab_size), val[0], train[0])
        ends_worse = val[-1] > FAR_WORSE * unlearned and fmean(train[-5:]) > unlearned / 2
        blew_up = min(max(train), max(val)) > FAR_WORSE * unlearned
        recovered = val[-1] < (record.bigram_loss or unlearned)
        if ends_worse or (blew_up and not recovered):
            raise Diverged(
                f"its loss rose from {val[0]:,.2f} to {max(val):,.2f}, and ended at {val[-1]:,.2f}"
            )

    def _tidy(self) -> None:
        spare = [self.folder.live, self.folder.resume]
        if not self.watching.keeps_start:  # until now, it gave a viewer something to show
            spare.append(self.folder.snapshot(0))
        for path in spare:
            with suppress(OSError):  # on Windows, a viewer that has it open keeps it
                path.unlink()

    def _begin(self, record: Record) -> None:
        folder = self.folder
        self._report("running")
        if not folder.exists:
            folder.write_record(record)
        if not folder.data.exists():
            write_data(folder.data, self.stage.lm, self.stage.dataset)
        if folder.resume.exists():
            state, description = read_tensors(folder.resume)
            try:
                self.trainer.restore(state, description["step"])
                self.seconds = description["seconds"]
            except (KeyError, RuntimeError):
                raise damaged(folder.resume, "it is not from this run") from None
        self.listener(folder.read_record())
        self.metrics = MetricsWriter(folder.metrics)
        self.resume_due = time.monotonic() + RESUME_SECONDS
        if self.trainer.step == 0:
            self._observe(closely=False)

    def _wait_for_turn(self) -> Control | None:
        """Hold back while paused or ahead of the pace. None means stop."""
        while not self.stop.is_set():
            control = self.folder.read_control()
            if control.paused and self.trainer.step < control.until:
                return control
            if control.paused and self.status.state != "paused":
                self._save_progress()
            self._report("paused" if control.paused else "running")
            early = self.last_step_at + 1 / control.pace - time.monotonic() if control.pace else 0
            if not control.paused and early <= 0:
                return control
            self.stop.wait(POLL_SECONDS if control.paused else min(early, POLL_SECONDS))
        return None

    def _step(self, control: Control) -> None:
        self.last_step_at = time.monotonic()
        report = asdict(self.trainer.advance())
        report |= report.pop("measures")
        self._log({"kind": "step", "step": self.trainer.step, **report}, self.last_step_at)
        observing = time.monotonic()
        stepping = control.paused and control.until - self.trainer.step < SINGLE_STEPS
        self._observe(closely=stepping or 0 < (control.pace or 0) <= SLOW_MOTION)
        self.seconds += time.monotonic() - observing

    def _observe(self, closely: bool) -> None:
        step, watching = self.trainer.step, self.watching
        if closely or step in watching.scores or step % (watching.score_every or math.inf) == 0:
            lm, final = self._language_model(), step == self.steps
            # Scoring comes first: it fails on a model that has blown up, which is then not kept.
            point = {"kind": "score", "step": step} | self.stage.score(lm, final)
            if step in watching.snapshots:
                halved = watching.halved and 0 < step < self.steps
                write_snapshot(self.folder.snapshot(step), lm, halved)
                self.live_step, self.live_due = step, time.monotonic() + LIVE_SECONDS
            self._log(point)
        now = time.monotonic()
        if closely or (now >= self.live_due and self.folder.is_watched()):
            self.live_due = _next_due(self._save_live, LIVE_SECONDS)
        if (closely or now >= self.resume_due) and step < self.steps:
            self.resume_due = _next_due(self._save_resume, RESUME_SECONDS)

    def _log(self, point: Point, started: float | None = None) -> None:
        if started is not None:
            self.seconds += time.monotonic() - started
        point["seconds"] = round(self.seconds, 4)  # of work: time spent waiting is left out
        self.metrics.append(point)
        self.listener(point)

    def _save_progress(self) -> None:
        self._save_resume()
        self._save_live()

    def _save_live(self) -> None:
        if self.live_step != self.trainer.step:
            write_snapshot(self.folder.live, self._language_model())
            self.live_step = self.trainer.step

    def _save_resume(self) -> None:
        position = {
            "step": self.trainer.step,
            "seconds": self.seconds,
            "threads": self.stage.plan.threads,
        }
        write_tensors(self.folder.resume, self.trainer.state(), position)

    def _language_model(self) -> LanguageModel:
        return replace(self.stage.lm, model=self.trainer.model.eval(), step=self.trainer.step)

    def _report(self, state: State) -> None:
        if state != self.status.state:
            self.status = Status(state)
            self.folder.write_status(self.status)
            self.listener(self.status)


def _next_due(save: Callable[[], None], seconds: float) -> float:
    started = time.monotonic()
    save()
    return time.monotonic() + max(seconds, (time.monotonic() - started) / SAVING_SHARE)


def _use_threads(wanted: int | None) -> int:
    torch.set_num_threads(wanted or min(torch.get_num_threads(), MOST_THREADS))
    return torch.get_num_threads()


def _device(name: str) -> torch.device:
    """`auto` never picks mps, which has not been tried."""
    if name != "auto" and (problem := _problem_with(name)):
        raise TinySQLError(f"--device {name} {problem}; use cpu")
    return torch.device(name if name != "auto" else "cpu" if _problem_with("cuda") else "cuda")


def _problem_with(device: str) -> str | None:
    with warnings.catch_warnings(action="ignore"):
        if not getattr(torch, device).is_available():
            return "is not available to this build of torch"
        try:  # an old card is available, and yet runs none of this build's kernels
            (torch.ones(2, 2, device=device) @ torch.ones(2, 2, device=device)).sum().item()
        except RuntimeError as error:
            return f"cannot run this build of torch ({str(error).splitlines()[0]})"
    return None


def _cannot_write(folder: RunFolder, error: OSError) -> TinySQLError:
    if isinstance(error, FileNotFoundError) and not folder.exists:
        return TinySQLError(f"{folder.path} was deleted, so training stopped")
    way_out = " Finished snapshots are kept, and the run can be resumed." if folder.exists else ""
    return TinySQLError(f"{error.filename or folder.path}: {error.strerror or error}.{way_out}")
