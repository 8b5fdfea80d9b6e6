"""`--data` with files of SQL."""

from __future__ import annotations

from typing import TYPE_CHECKING

from core.tasks.kind import DataKind, Fits
from core.tasks.source import Source

if TYPE_CHECKING:
    from core.tasks.dataset import Dataset


class Queries(DataKind):
    context = 128

    @staticmethod
    def holds(source: Source) -> bool:
        return source.is_sql

    def dataset(self, context: int, fits: Fits) -> Dataset:
        from core.tasks.query_files import queries_dataset

        return queries_dataset(self.source, context, fits)
