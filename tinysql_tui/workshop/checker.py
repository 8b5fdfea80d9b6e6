"""Checking a learner's file, in processes other than the app's.

Importing torch takes seconds, so one process does that and waits. For each check it makes a copy
of itself, which runs the learner's code and is then thrown away.
"""

import pickle
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from core.errors import TinySQLError
from tinysql_tui.workshop.limits import end_family
from tinysql_tui.workshop.syllabus import Exercise
from tinysql_tui.workshop.verdict import Verdict


class Checker:
    def __init__(self, exercises: Sequence[Exercise]) -> None:
        self.exercises = list(exercises)
        self._start()

    def _start(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "tinysql_tui.workshop.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def check(self, path: Path) -> list[Verdict]:
        if self._process.poll() is not None:
            self._start()
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump((path.absolute(), self.exercises), self._process.stdin)
            self._process.stdin.flush()
            verdicts: list[Verdict] = pickle.load(self._process.stdout)
        except (OSError, EOFError, ValueError):
            raise TinySQLError(f"the process that checks {path} was ended") from None
        return verdicts

    def __enter__(self) -> "Checker":
        return self

    def __exit__(self, *_: object) -> None:
        end_family(self._process.pid)
        self._process.wait()
