"""What each kind of data says of itself."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from core.tasks.source import Source

if TYPE_CHECKING:
    from core.tasks.dataset import Dataset

Fits = Callable[[int, int], bool]  # whether a model of this context and vocabulary can be trained
QUERY_STEPS = {"nano": 500, "micro": 250, "flat": 350, "tiny": 110, "small": 110}


class Pace(NamedTuple):
    steps: int
    batch: int
    lr: float


class DataKind(ABC):
    noun = "query"  # for one of its records
    context = 64
    in_windows = False  # whether a step reads stretches of it, rather than whole records
    slow_to_score = False

    def __init__(self, source: Source) -> None:
        self.source = source

    @staticmethod
    @abstractmethod
    def holds(source: Source) -> bool:
        """Whether the source is of this kind, given that it is of no earlier one."""

    @abstractmethod
    def dataset(self, context: int, fits: Fits) -> Dataset: ...

    def suggested(self) -> dict[str, Any]:
        """Settings that suit it. They stand in for any flag that is not typed."""
        return {}

    def pace(self, size: str, copy_head: bool, vocab_size: int) -> Pace:
        """For the fast recipe. `vocab_size` is 0 until it is known."""
        steps = QUERY_STEPS[size] * self.effort()
        if copy_head:  # two ways to predict must settle which does what
            steps += steps // 4
        return Pace(steps, 40, 0.008)

    def effort(self) -> int:
        """How many times the built-in language's steps it takes."""
        return 2

    @property
    def answers_english(self) -> bool:
        return False
