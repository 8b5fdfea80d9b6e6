"""Work that is kept off the screen's thread, remembered, and dropped when nobody wants it."""

import threading
import time
import traceback
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any, TypeVar, cast

from core.errors import TinySQLError, explained
from core.progress import AT_A_PAUSE, Progress

Answer = TypeVar("Answer")
# A frame waits this long in all, so that a quick answer needs no second frame. A large model has
# no quick answers, but a frame drawn in the meantime would only take a core from it.
PATIENCE, PATIENCE_WHEN_LARGE = 0.015, 0.15
RIGHT_OF_WAY = 0.03  # slow work stands still this long after a key: time enough to answer it
PROGRESS_SECONDS = 0.15
# Answers kept beyond those on screen, by lane. One with an `nbytes` is also weighed.
SPARE_ANSWERS = {"weights": 2, "prediction": 0, "quick": 24, "slow": 24, "sql": 4}
SPARE_BYTES = 200_000_000
CANCELLED = "Cancelled. Leave this view and come back to start it again."


class Pending(Exception):
    """There is no answer yet. The screen is woken when there is."""

    def __init__(self, doing: str, done: float | None = None, so_far: Any = None) -> None:
        self.doing, self.done = doing, done
        self.so_far = so_far  # the latest draft, from work that yields them
        self.reads_prompt = False  # if so, a shorter prompt would be quicker

    def __str__(self) -> str:
        return f"{self.doing}…" if self.done is None else f"{self.doing}… {self.done:.0%}"


class Cancelled(TinySQLError):
    pass


class _Dropped(BaseException):
    """Like ctrl+c, it must get past any code that handles errors."""


@dataclass(eq=False)
class _Job:
    lane: str
    work: Callable[[Progress], Any] | None
    version: Hashable
    urgent: bool = True  # or else the screen has an older answer to show meanwhile
    finished: threading.Event = field(default_factory=threading.Event)
    done: float | None = None
    dropped: bool = False
    draft: Any = None
    answer: Any = None
    error: TinySQLError | None = None


class Jobs:
    """Each lane is a thread, so that a slow analysis holds up neither a key nor a quick one."""

    def __init__(self, background: bool = True) -> None:
        """With no screen to keep moving, as in an export, all work can be done on the spot."""
        self.background = background
        self.wake: Callable[[bool], object] = lambda urgent: None
        self._lanes: dict[str, SimpleQueue[_Job | None]] = {}
        self._running: dict[Hashable, _Job] = {}
        self._answered: dict[Hashable, _Job] = {}
        self._wanted: set[Hashable] = set()
        self.patience = PATIENCE
        self.tracebacks: dict[str, None] = {}  # of our own faults, each once and in order
        self._began = self.key_at = 0.0
        self._awaited: _Job | None = None

    @property
    def busy(self) -> bool:
        return bool(self._running)

    def begin_frame(self) -> None:
        self._wanted, self._began = set(), time.monotonic()

    def make_way(self) -> None:
        """For a key: Python runs one thread at a time, and the screen's should be that one."""
        self.key_at = time.monotonic()

    def end_frame(self) -> None:
        for question in self._running.keys() - self._wanted:
            self._running.pop(question).dropped = True
        room, bytes_left = dict(SPARE_ANSWERS), SPARE_BYTES
        for question, job in reversed(list(self._answered.items())):
            if question not in self._wanted:
                room[job.lane] -= 1
                size = getattr(job.answer, "nbytes", 0)
                if job.error or room[job.lane] < 0 or size > bytes_left:  # a failure is tried anew
                    del self._answered[question]
                else:
                    bytes_left -= size

    def ask(
        self,
        lane: str,
        doing: str,
        question: Hashable,
        version: Hashable,
        work: Callable[[Progress], Answer],
    ) -> Answer:
        """While a newer version is being worked out, the answer for an older one stands."""
        self._wanted.add(question)
        self._collect(question)
        known = self._answered.get(question)
        if (known is None or known.version != version) and question not in self._running:
            job = self._running[question] = _Job(lane, work, version, urgent=known is None)
            self._start(job)
            # Waiting for a large model's newer weights would hold up the next key.
            brief = lane == "prediction" and self.patience <= PATIENCE
            if brief or (known is None and lane != "slow"):
                self._awaited = job
                job.finished.wait(max(0.0, self._began + self.patience - time.monotonic()))
                self._awaited = None
            self._collect(question)
        if question not in self._answered:
            raise Pending(doing, self._running[question].done, self._running[question].draft)
        job = self._answered[question] = self._answered.pop(question)  # now the most recent
        if job.error:
            raise job.error.with_traceback(None)
        return cast(Answer, job.answer)

    def prepare(self, lane: str, work: Callable[[], object]) -> None:
        """Work with no answer, which spares a later question its wait."""
        self._start(_Job(lane, lambda _: work(), None, urgent=False))

    def cancel(self, lane: str) -> bool:
        """Whether the lane had work. It stays stopped until the screen has moved on from it."""
        stopped = [question for question, job in self._running.items() if job.lane == lane]
        for question in stopped:
            job = self._running.pop(question)
            job.dropped = True
            self._answered[question] = _Job(lane, None, job.version, error=Cancelled(CANCELLED))
        return bool(stopped)

    def close(self) -> None:
        for job in self._running.values():
            job.dropped = True
        for lane in self._lanes.values():
            lane.put(None)

    def _collect(self, question: Hashable) -> None:
        if (job := self._running.get(question)) and job.finished.is_set():
            self._answered[question] = self._running.pop(question)

    def _start(self, job: _Job) -> None:
        if not self.background:
            self._perform(job)
            return
        if job.lane not in self._lanes:
            queue = self._lanes[job.lane] = SimpleQueue()
            # A daemon, so that quitting never waits for a download or a sweep.
            threading.Thread(target=self._serve, args=[queue], daemon=True).start()
        self._lanes[job.lane].put(job)

    def _serve(self, queue: SimpleQueue[_Job | None]) -> None:
        while job := queue.get():
            self._perform(job)

    def _perform(self, job: _Job) -> None:
        shown = time.monotonic()
        gives_way = job.lane == "slow" or (job.lane == "weights" and not job.urgent)

        def pause() -> None:
            wait = self.key_at + RIGHT_OF_WAY - time.monotonic()
            if gives_way and self.background and wait > 0:
                time.sleep(wait)
            if job.dropped:
                raise _Dropped

        def progress(done: float) -> None:
            nonlocal shown
            pause()
            job.done = done
            if time.monotonic() - shown > PROGRESS_SECONDS:
                shown = time.monotonic()
                self.wake(False)

        work, job.work = job.work, None  # its closure holds a model
        earlier = AT_A_PAUSE.set(pause)
        try:
            pause()
            job.answer = work and work(progress)
            if isinstance(job.answer, Iterator):
                for draft in job.answer:
                    job.draft = draft
                    self.wake(False)
                job.answer = job.draft
        except _Dropped:
            job.error = Cancelled(CANCELLED)
        except Exception as error:
            job.error = explained(error)  # raised again on the thread that asked
            if not job.error and not self.background:
                raise
            if not job.error:
                self.tracebacks[traceback.format_exc()] = None
                job.error = TinySQLError(
                    f"This went wrong inside tinysql-tui: {error!r}. The details are printed when"
                    " you quit."
                )
        finally:
            AT_A_PAUSE.reset(earlier)
        job.finished.set()
        if not job.dropped and job is not self._awaited:
            self.wake(job.urgent)
