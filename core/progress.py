"""How slow work says how far it has got. A callback that raises stops the work."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

Progress = Callable[[float], None]  # called with the fraction done
Item = TypeVar("Item")


def reporting(items: Sequence[Item], progress: Progress | None) -> Iterator[Item]:
    for index, item in enumerate(items):
        if progress:
            progress(index / len(items))
        yield item


def part(progress: Progress | None, start: float, end: float) -> Progress | None:
    """The callback for a stage that takes the whole from `start` to `end`."""
    return progress and (lambda done: progress(start + done * (end - start)))
