"""Training's progress: a bar on a terminal, and plain lines in a pipe."""

from collections.abc import Callable
from contextlib import suppress

from core.runs.folder import RunFolder, Status
from core.runs.metrics import MetricsReader, Point
from core.runs.record import Record
from core.stages import measure
from core.stages.words import BOOKKEEPING, value_of
from tinysql_tui.cli.output import Bar, warn
from tinysql_tui.text.wording import counted, figure, percent

LINES = 10  # in a run, unless told


class TrainingLog:
    def __init__(
        self, folder: RunFolder, every: int | None, begin: Callable[[], None], bar: Bar | None
    ) -> None:
        self._folder, self._every, self._begin, self._bar = folder, every, begin, bar
        self._score: Point = {}
        self.step = 0

    def hear(self, news: Record | Status | Point) -> None:
        with suppress(OSError):  # a closed pipe is no reason to stop training
            if isinstance(news, Record):
                self._start(news)
            elif isinstance(news, Status):
                if news.state == "paused":
                    warn("paused from the app: press s there to go on")
            elif news["kind"] == "score":
                self._score = news
                if self._record.plan.watching.score_every and news.get("samples"):
                    warn(f"step {news['step']} writes: {news['samples'][0]['text']}")
            else:
                self._stepped(news)

    def summary(self) -> str:
        record = self._record
        log = record.log(MetricsReader(self._folder.metrics).read().scores)
        lines = [f"{self._folder.path}: {record.steps:,} steps"]
        if not log.scores:
            return lines[0]
        first, last, plotted = log.scores[0], log.scores[-1], record.stage.curves(log)
        lines[0] += f" in {last['seconds']:.1f} s"
        if "val_loss" in plotted:
            floor = "" if record.floor is None else f", floor {record.floor:.4f}"
            lines.append(
                f"val loss {last['val_loss']:.4f} on {last.get('val_tokens', 0):,} tokens"
                f" (bigram {figure(record.bigram_loss, 4)}{floor})"
            )
        if "val_loss" in plotted and record.bits_per_byte:
            lines.append(f"{record.bits_per_byte * last['val_loss']:.3f} bits per byte")
        for name, value in last.items():
            if name in BOOKKEEPING or name == "val_loss" or value_of(last, name) is None:
                continue
            if name == "held_out" and not record.settings.copy_head:  # it is that head's test
                continue
            was = first.get(name) if record.plan.base_model else None  # random weights say nothing
            if isinstance(value, list):
                text = f"{percent(was)} → {counted(value)}" if was and was[1] else counted(value)
            else:
                text = f"{value:.4f}" if was is None else f"{was:.4f} → {value:.4f}"
            if name == record.stage.goal(record.plan) and record.optimum is not None:
                text += f" (the best is {record.optimum:.3f})"
            lines.append(f"{measure(name).title} {text}")
        return "\n".join([*lines, *(remark.text for remark in record.stage.remarks(log))])

    def _start(self, record: Record) -> None:
        self._record = record
        self._begin()
        warn(f"{self._folder.path}: {record.parameters:,} parameters, {record.steps:,} steps")
        for note in record.notes:
            warn(f"note: {note}")
        if not self._bar:
            self._every = self._every or max(1, record.steps // LINES)

    def _stepped(self, point: Point) -> None:
        self.step = point["step"]
        goal = self._record.stage.goal(self._record.plan)
        name, title = (
            (goal, "overall") if goal in point else ("loss", "val" if "loss" in goal else goal)
        )
        text = f"step {self.step}/{self._record.steps}  {name} {point[name]:.4f}"
        if (steady := value_of(self._score, goal)) is not None:  # a step's swings with its batch
            text += f"  {title} {steady:.4f} at step {self._score['step']}"
        if self._bar:
            self._bar(self.step / self._record.steps, text)
        if self._every and self.step % self._every == 0:
            warn(text)
