"""What each kind of data says of itself."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from core.tasks.source import Source
from core.training.plan import Pace as Pace

if TYPE_CHECKING:
    from core.tasks.dataset import Dataset
    from core.tasks.pairs.reading import Pair
    from core.tasks.sql.database import Database
    from core.tasks.wording import Wording

Fits = Callable[[int, int], bool]  # whether a model of this context and vocabulary can be trained
LONGEST_WRITTEN = 256  # of its own tokens, in a record that another tokenizer is to cut
QUERY_STEPS = {"nano": 500, "micro": 250, "flat": 350, "tiny": 110, "small": 110}


class Written(NamedTuple):
    """Records as text, for a tokenizer that is not their own. Some have no question."""

    seen: list[Pair]
    unseen: list[Pair]
    notes: list[str]
    database: Database | None
    unit: str = "record"  # what a pair's place counts
    wording: Wording | None = None


class DataKind(ABC):
    noun = "query"  # for one of its records
    context = 64
    in_windows = False  # whether a step reads stretches of it, rather than whole records
    slow_to_score = False
    free_wording = False

    def __init__(self, source: Source) -> None:
        self.source = source

    @staticmethod
    @abstractmethod
    def holds(source: Source) -> bool:
        """Whether the source is of this kind, given that it is of no earlier one."""

    @abstractmethod
    def dataset(self, context: int, fits: Fits) -> Dataset: ...

    def written(self) -> Written:
        from core.data.corpus import RecordCorpus
        from core.tasks.pairs.reading import Pair

        dataset = self.dataset(LONGEST_WRITTEN, lambda *_: True)
        corpus, tokenizer = dataset.corpus, dataset.task.tokenizer
        assert isinstance(corpus, RecordCorpus)
        texts = {}
        for ids in corpus.distinct:
            question = tokenizer.question_in(ids).replace(" ?", "?") if corpus.mark else ""
            texts[ids] = question, tokenizer.answer_in(ids)
        records = enumerate([*corpus.train, *corpus.val], 1)
        pairs, cut = [Pair(place, *texts[ids], "") for place, ids in records], len(corpus.train)
        return Written(pairs[:cut], pairs[cut:], dataset.notes, dataset.task.database)

    def text(self) -> str:
        """All of it, if it is read in windows."""
        raise NotImplementedError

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
