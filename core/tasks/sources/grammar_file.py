"""`--task`: a grammar that is written as data."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from core.tasks.kind import DataKind, Fits
from core.tasks.source import Source

if TYPE_CHECKING:
    from core.tasks.dataset import Dataset


class GrammarFile(DataKind):
    noun = "example"

    @staticmethod
    def holds(source: Source) -> bool:
        return bool(source.task)

    def dataset(self, context: int, fits: Fits) -> Dataset:
        from core.tasks.grammar_files import grammar_dataset

        return grammar_dataset(self.source, context)

    def suggested(self) -> dict[str, Any]:
        from core.tasks.catalogue import suggested_settings

        return suggested_settings(self.source)

    @property
    def answers_english(self) -> bool:
        return self.source.task == "ask-narrow"
