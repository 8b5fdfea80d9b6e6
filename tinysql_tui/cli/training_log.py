"""Training's progress: a bar on a terminal, and plain lines in a pipe."""

from collections.abc import Callable
from contextlib import suppress

from core.runs.folder import Record, RunFolder, Status
from core.runs.metrics import MetricsReader, Point
from tinysql_tui.cli.output import Bar, warn
from tinysql_tui.text.rewards import reward_summary
from tinysql_tui.text.wording import SCORE_NAMES, counted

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
                if self._record.settings.sample_every and news["samples"]:
                    warn(f"step {news['step']} writes: {news['samples'][0]['text']}")
            else:
                self._stepped(news)

    def summary(self) -> str:
        score, record = self._score, self._record
        floor = "" if record.floor is None else f", floor {record.floor:.4f}"
        parts = [f"{self._folder.path}: {record.steps:,} steps"]
        if score:
            parts[0] += f" in {score['seconds']:.1f} s"
            parts.append(
                f"val loss {score['val_loss']:.4f} on {score['val_tokens']:,} tokens"
                f" (bigram {record.bigram_loss:.4f}{floor})"
            )
        if "reward" in score:
            parts[1:] = reward_summary(record, MetricsReader(self._folder.metrics).read().scores)
            return "\n".join(parts)
        if score and record.bits_per_byte:
            parts.append(f"{record.bits_per_byte * score['val_loss']:.3f} bits per byte")
        if "old_loss" in score:
            parts.append(f"loss on the first model's data {score['old_loss']:.4f}")
        if "kl" in score:
            parts.append(f"KL {score['kl']:.4f}")
        parts += [
            f"{title} {counted(score[name])}"
            for name, title in SCORE_NAMES.items()
            if score.get(name, (0, 0))[1]
        ]
        if habit := score.get("habit"):
            verdict = "formed" if habit["formed"] else "not formed"
            parts.append(
                f"{habit['name']} head {verdict}: {habit['head']} scores {habit['score']:.2f}"
            )
        return "\n".join(parts)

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
        name = "reward" if "reward" in point else "loss"
        text = f"step {self.step}/{self._record.steps}  {name} {point[name]:.4f}"
        if self._score:  # one step's figure swings with its batch, and this one does not
            title, key = ("val", "val_loss") if name == "loss" else ("overall", "reward")
            text += f"  {title} {self._score[key]:.4f} at step {self._score['step']}"
        if self._bar:
            self._bar(self.step / self._record.steps, text)
        if self._every and self.step % self._every == 0:
            warn(text)
