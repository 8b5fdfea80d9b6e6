"""What every stage has: its defaults, its batches and loss, its scores, and their words."""

from __future__ import annotations

import random
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

from core.settings import Settings
from core.stages.words import Answer, Group, Line, Log, Measure, Point, Remark, value_of
from core.training.plan import Pace, Plan, Tuning

if TYPE_CHECKING:
    from torch import Tensor, device

    from core.data.batches import Batch
    from core.data.corpus import Example
    from core.evaluation.scorer import Scorer
    from core.language_model import LanguageModel
    from core.model.sites import Sites
    from core.model.transformer import Transformer
    from core.tasks.dataset import Dataset
    from core.tasks.rewards import Function, Marker
    from core.training.loop import Measures, Trainer
    from core.training.optimizers import Optimizer

NO_FLOOR = 1e-9  # a log scale has no zero


class Stage(ABC):
    name: ClassVar[str]
    flag: ClassVar[str | None] = None  # the setting that asks for it
    takes: ClassVar[tuple[str, ...]] = ()  # the other settings that not every stage has

    # From settings to numbers. Only planning a run calls these.

    most_scores: ClassVar[int | None] = None

    @classmethod
    @abstractmethod
    def check(cls, settings: Settings) -> None:
        """All that can be refused without reading a file."""

    @classmethod
    @abstractmethod
    def pace(cls, settings: Settings, vocab_size: int, parameters: int) -> Pace:
        """The sizes are 0 until they are known."""

    @classmethod
    def defaults(cls, settings: Settings) -> dict[str, float]:
        """Of the settings that it takes."""
        return {}

    @classmethod
    @abstractmethod
    def tuning(cls, settings: Settings, has_answers: bool) -> Tuning | None: ...

    @classmethod
    def reward_name(cls, settings: Settings) -> str | None:
        return None

    @classmethod
    @abstractmethod
    def folder_name(cls, settings: Settings) -> str: ...

    @classmethod
    @abstractmethod
    def data(cls, settings: Settings, base: LanguageModel | None) -> Dataset: ...

    @classmethod
    def examples_in_file(cls, settings: Settings, dataset: Dataset) -> int:
        """How many there are, if it is to read them all."""
        return 0

    # Training. `batch` and `loss` read token ids, and never a task's truth.

    def __init__(
        self, plan: Plan, dataset: Dataset, lm: LanguageModel, function: Function | None = None
    ) -> None:
        """`lm` is the model at step 0. `function` is a reward that has no name."""
        self.plan, self.dataset, self.lm, self.function = plan, dataset, lm, function
        self.corpus = dataset.corpus

    @abstractmethod
    def batch(self, model: Transformer, step: int, rng: random.Random) -> Batch: ...

    @abstractmethod
    def loss(self, model: Transformer, batch: Batch, sites: Sites) -> tuple[Tensor, Measures]: ...

    def optimizers(self, model: Transformer) -> list[Optimizer]:
        from core.training.recipes import optimizers_for

        return optimizers_for(model, self.plan)

    def trainer(self, where: device) -> Trainer:
        from core.training.loop import Trainer
        from core.training.new_words import trainable_copy
        from core.training.recipes import set_precision

        model = trainable_copy(self.lm.model, self.lm.old_words).to(where)
        self.lm = replace(self.lm, model=model)  # so that a large model is in memory only once
        set_precision(model, self.plan)
        return Trainer(model, self, self.optimizers(model), self.plan)

    def groups(self, batch: Batch, before: LanguageModel, after: LanguageModel) -> list[Group]:
        """What a step made of each answer, if the stage weighs whole answers."""
        return []

    # Scores.

    evaluated: ClassVar[tuple[str, ...]] = ()  # the names that `evaluate` may give

    @cached_property
    def scorer(self) -> Scorer:
        from core.evaluation.scorer import Scorer

        return Scorer(self.lm, self.dataset, self.plan.watching.validation_batches)

    def survey(self) -> float | None:
        """Before the first step: refuses what cannot teach, and gives any optimum."""
        return None

    def score(self, lm: LanguageModel, final: bool) -> Point:
        return self.scorer.losses(lm, final) | self.scorer.writing(lm, final)

    @classmethod
    def evaluate(
        cls,
        lm: LanguageModel,
        marker: Marker | None,
        samples: Callable[[], list[Example]],
        notes: list[str],
    ) -> dict[str, float]:
        """What it adds to `eval`."""
        return {}

    # Words.

    noun: ClassVar[str]  # as in "the model before fine-tuning"
    measures: ClassVar[dict[str, Measure]] = {}  # those that it adds
    needs: ClassVar[tuple[str, ...]] = ()  # in a score, for its words, beside its goal
    board: ClassVar[tuple[str, ...]] = ()  # shown below the curves; by default the task's checks
    log_scale: ClassVar[bool] = False
    weighs_answers: ClassVar[bool] = False

    @classmethod
    def can_speak_of(cls, plan: Plan, score: Point) -> bool:
        return all(name in score for name in (cls.goal(plan), *cls.needs))

    @classmethod
    @abstractmethod
    def welcome(cls, settings: Settings) -> tuple[str, str]:
        """What is about to happen, and what to look for."""

    @classmethod
    @abstractmethod
    def sentence(cls, log: Log) -> str: ...

    @classmethod
    @abstractmethod
    def curves(cls, log: Log) -> dict[str, str]:
        """The numbers to plot, each with its label."""

    @classmethod
    def lines(cls, log: Log) -> list[Line]:
        lines = []
        if (bigram := log.bigram_loss) is not None:
            lines.append(Line(bigram, "by the last token alone (bigram)", False))
        if log.floor and log.floor > NO_FLOOR:
            lines.append(Line(log.floor, "is perfect (floor)", True))
        return lines

    @classmethod
    def remarks(cls, log: Log) -> list[Remark]:
        return []

    @classmethod
    def say_evaluated(cls, report: Point) -> str:
        """What matters most in `eval`, if that is not the loss."""
        return ""

    @classmethod
    def facts(cls, plan: Plan) -> str:
        """Its own settings, in a few words."""
        return ""

    @classmethod
    def goal(cls, plan: Plan) -> str:
        """The measure by which one run is better than another."""
        return "val_loss"

    @classmethod
    def merit(cls, score: Point) -> tuple[float, ...]:
        """The best snapshot has most."""
        return (-(value_of(score, "val_loss") or 0),)

    @classmethod
    def say_group(cls, plan: Plan, group: Group) -> tuple[str, str]:
        """How its answers were judged: a sentence, and a footnote."""
        raise NotImplementedError

    @classmethod
    def say_push(cls, plan: Plan, group: Group, answer: Answer) -> tuple[str, str]:
        """Why this answer is pushed up or down: a sentence, and a footnote."""
        raise NotImplementedError
