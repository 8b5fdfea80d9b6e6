"""`--pairs`: a file of questions and answers."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from core.tasks.kind import DataKind, Fits, Pace, Written
from core.tasks.source import Source

if TYPE_CHECKING:
    from core.tasks.dataset import Dataset


class Pairs(DataKind):
    noun = "example"
    slow_to_score = True

    @staticmethod
    def holds(source: Source) -> bool:
        return bool(source.pairs)

    def dataset(self, context: int, fits: Fits) -> Dataset:
        from core.tasks.pairs.dataset import pairs_dataset

        return pairs_dataset(self.source, context)

    def written(self) -> Written:
        from core.tasks.pairs.dataset import seen_and_unseen
        from core.tasks.pairs.reading import Pair, read_pairs

        pairs, notes, unit = read_pairs(self.source)
        by_question: dict[str, list[Pair]] = {}
        for pair in pairs:
            by_question.setdefault("".join(pair.question.casefold().split()), []).append(pair)
        seen, unseen = seen_and_unseen(self.source, by_question, notes)
        database = self.source.database
        return Written(seen, unseen, notes, database, unit)

    def suggested(self) -> dict[str, Any]:
        # With a copy head it learns to copy sooner, but then never learns a synonym.
        return {"size": "micro", "positions": "rotary", "tied": True, "context": 256}

    def pace(self, size: str, copy_head: bool, vocab_size: int) -> Pace:
        """The more words there are, the more there is to learn."""
        return Pace(min(6000, 1000 + 8 * (vocab_size or 625) // 5), 16, 0.005)

    @property
    def answers_english(self) -> bool:
        return True
