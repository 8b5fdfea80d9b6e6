"""How slow work says how far it has got. A callback that raises stops the work."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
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


# Called now and then in long loops that have no progress to report. Whoever runs them on a thread
# of their own can use it to make them wait, or stop.
AT_A_PAUSE: ContextVar[Callable[[], None]] = ContextVar("at_a_pause", default=lambda: None)


def with_pauses(items: Iterable[Item], every: int = 1) -> Iterator[Item]:
    for index, item in enumerate(items):
        if index % every == 0:
            AT_A_PAUSE.get()()
        yield item
