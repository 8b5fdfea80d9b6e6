"""A run that somebody else's script trains. Only the words for it are ours."""

import math
from statistics import fmean

from core.settings import Settings
from core.stages.stage import Stage
from core.stages.words import Line, Log, Measure, Point
from core.training.plan import Plan


class Watched(Stage):
    name, noun, board = "watched", "training", ("lr", "grad_norm")
    measures = {
        "lr": Measure("learning rate"),
        "grad_norm": Measure("gradient norm"),
        "training_loss": Measure("training loss", "has the lowest training loss"),
    }

    @classmethod
    def can_speak_of(cls, plan: Plan, score: Point) -> bool:
        return True

    @classmethod
    def welcome(cls, settings: Settings) -> tuple[str, str]:
        return "Your script is starting.", "A curve will appear here at its first training step."

    @classmethod
    def sentence(cls, log: Log) -> str:
        if not (losses := [point["loss"] for point in log.steps if "loss" in point]):
            return "It has yet to finish a training step."
        now = fmean(losses[-1 - min(19, len(losses) // 10) :])
        step = log.steps[-1]["step"]
        text = f"By step {step:,} its loss has gone from {losses[0]:.2f} to {now:.2f}."
        if not log.bigram_loss:
            return text
        if abs(now / log.bigram_loss - 1) < 0.03:
            return f"{text} That is about level with guessing from the last token alone (a bigram)."
        if now < log.bigram_loss / 20:
            return f"{text} It is hardly ever surprised. Is the next token really so certain?"
        if now < log.bigram_loss:
            return f"{text} That beats guessing from the last token alone (a bigram)."
        return f"{text} Guessing from the last token alone (a bigram) would do better."

    @classmethod
    def curves(cls, log: Log) -> dict[str, str]:
        has_validation = any("val_loss" in score for score in log.scores)
        return {"loss": "train"} | ({"val_loss": "validation"} if has_validation else {})

    @classmethod
    def lines(cls, log: Log) -> list[Line]:
        if not (log.vocabulary and log.bigram_loss):
            return []
        return [Line(math.log(log.vocabulary), "by a uniform guess", False), *super().lines(log)]
