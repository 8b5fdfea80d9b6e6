"""What a run is: the facts that are fixed when it begins."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from core.runs.metrics import Number
from core.runs.planning import Sizes, plan_for, resolved
from core.settings import Settings
from core.stages import STAGES
from core.stages.stage import Stage
from core.stages.watched import Watched
from core.stages.words import Log, Point
from core.tasks.source import BPE
from core.tasks.sources import kind_of
from core.training.plan import Plan


@dataclass(frozen=True)
class Script:
    """What is known of a run that somebody else's code trains."""

    name: str = ""
    parameters: int = 0
    vocabulary: int = 0  # if it is a language model
    context: int = 0
    layers: int = 0
    heads: int = 0
    bigram_loss: Number | None = None
    answers: bool = False  # whether its process is there to be asked
    is_puzzle: bool = False  # if so, the doctor says nothing until it is asked
    problems: dict[str, str] = field(default_factory=dict)  # what the observer could not do

    @property
    def why_no_model(self) -> str:
        if problem := self.problems.get("reading its guesses") or self.problems.get("recording it"):
            return f"Its model cannot be run apart from its script, so no guesses: {problem}"
        if not self.parameters:
            return "No model has been saved or trained yet."
        return "This script's model was not seen to guess a next token, so it has only curves."


@dataclass(frozen=True)
class Record:
    """run.json, written once."""

    settings: Settings  # with the steps, batch, rate and threads that were chosen
    plan: Plan
    parameters: int
    sha256: str | None  # of the corpus
    bigram_loss: Number | None
    floor: Number | None
    notes: list[str] = field(default_factory=list)
    created: float = field(default_factory=time.time)
    content: str | None = None  # a digest of the files that it was trained from
    vocabulary: int = 0  # its size, on which the steps for pairs depend
    optimum: Number | None = None  # the best that its stage's goal can be
    token_bytes: float | None = None  # of a text: the mean length of a validation token
    answers_english: bool = False
    script: Script | None = None

    @classmethod
    def of_script(cls, script: Script, created: float, steps: int = 0) -> "Record":
        """With no `steps`, nobody knows how long it will run. Its settings are not ours."""
        plan = plan_for(Settings(), Sizes(1, 1, 1, False))
        plan = replace(plan, stage=Watched.name, steps=steps)
        known = script.parameters, None, script.bigram_loss, None
        return cls(
            Settings(), plan, *known, created=created, vocabulary=script.vocabulary, script=script
        )

    def is_run_of(self, settings: Settings) -> bool:
        """Whether these settings, on their files as they are now, would train this run again."""
        if self.script:
            return False
        sizes = self.vocabulary, self.parameters, self.plan.records
        ours, theirs = (
            replace(resolved(one, *sizes), threads=None, device="auto")
            for one in (self.settings, settings)
        )
        return ours == theirs and self.content == settings.content()

    @property
    def bits_per_byte(self) -> float | None:
        """What a loss of one nat a token comes to."""
        return 1 / (math.log(2) * self.token_bytes) if self.token_bytes else None

    def cuts_text_as(self, other: "Record") -> bool:
        """If not, a token is not the same amount of text in both, and losses cannot be compared."""
        if not all(kind_of(one.settings.source).in_windows for one in (self, other)):
            return True
        return self._tokens == other._tokens

    @property
    def _tokens(self) -> tuple[object, ...]:
        if self.settings.source.tokenizer == BPE:
            return self.vocabulary, self.sha256
        return (self.settings.start,)

    @property
    def as_chosen(self) -> Settings:
        """For a new run like it. A rate that is just its recipe's own is no choice."""
        settings = self.settings
        usual = resolved(replace(settings, lr=None), self.vocabulary, self.parameters).lr
        lr = settings.lr if "lr" in settings.chosen or settings.lr != usual else None
        return replace(settings, lr=lr, threads=None)

    @property
    def steps(self) -> int:
        return self.plan.steps

    @property
    def stage(self) -> type[Stage]:
        return STAGES[self.plan.stage]

    def log(self, scores: Sequence[Point], steps: Sequence[Point] = ()) -> Log:
        """For the stage to speak of. A score that lacks what it needs is left out."""
        whole = [score for score in scores if self.stage.can_speak_of(self.plan, score)]
        lines = self.bigram_loss, self.floor, self.optimum
        return Log(self.plan, whole, *lines, steps, self.vocabulary)
