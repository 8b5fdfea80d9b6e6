"""So many out of so many."""

from collections.abc import Iterable
from typing import NamedTuple


class Share(NamedTuple):
    passed: int
    total: int

    @classmethod
    def of(cls, verdicts: Iterable[bool | None]) -> "Share":
        counted = [verdict for verdict in verdicts if verdict is not None]
        return cls(sum(counted), len(counted))

    @property
    def fraction(self) -> float | None:
        return self.passed / self.total if self.total else None
