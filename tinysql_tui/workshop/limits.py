"""Limits on a process that runs a learner's code. They catch slips, and are no sandbox."""

import time
from contextlib import suppress

import psutil

MOST_MEMORY = 2_000_000_000  # bytes
WAITING = 5  # how many times as long as it may work, a process may take by the clock


class Allowance:
    """It is counted in the processor's time, so that a busy machine fails nobody."""

    def __init__(self, pid: int, seconds: float) -> None:
        self._pid, self._seconds = pid, seconds
        self._began, (self._worked, _) = time.monotonic(), self._used()

    def overrun(self) -> str:
        worked, memory = self._used()
        if memory > MOST_MEMORY:
            return f"It was stopped, since it took over {MOST_MEMORY / 1e9:g} GB of memory."
        if worked - self._worked > self._seconds:
            return f"It was stopped after {self._seconds:g} seconds. Does a loop never end?"
        if time.monotonic() - self._began > WAITING * self._seconds:
            return f"It was stopped after waiting for {WAITING * self._seconds:g} seconds."
        return ""

    def _used(self) -> tuple[float, int]:
        with suppress(psutil.Error):
            process = psutil.Process(self._pid)
            family = [process, *process.children(recursive=True)]
            worked = sum(sum(member.cpu_times()[:2]) for member in family)
            return worked, max(member.memory_info().rss for member in family)
        return 0, 0


def end_family(pid: int) -> None:
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        for member in (*process.children(recursive=True), process):
            with suppress(psutil.Error):
                member.kill()
