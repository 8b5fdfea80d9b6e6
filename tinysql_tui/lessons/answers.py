"""A student's goals and answers, in one small file that can be handed in."""

import getpass
import json
import os
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Annotated, NotRequired, TypedDict

import msgspec

from core.atomic import write_atomically
from core.errors import TinySQLError

ANSWERS = Path("lesson-answers.json")
MARK, VERSION = "tinysql_tui_answers", 1
LONGEST_ANSWER, LONGEST_NAME, LARGEST_FILE = 1000, 100, 2_000_000


class Marks(TypedDict):
    """What became of one stop. Only the first outcome is kept."""

    goal: NotRequired[str]  # "met", or "shown" if the lesson did it for them
    answer: NotRequired[str]
    right: NotRequired[bool]  # unless the question has no marking


class Taken(TypedDict):
    done: bool
    at: int  # the stop to go on from, counted from 1
    stops: dict[Annotated[str, msgspec.Meta(pattern=r"\A[0-9]{1,4}\Z")], Marks]  # by that number


class Answers(TypedDict):
    student: str
    lessons: dict[str, Taken]


def read_answers(path: Path) -> Answers:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise TinySQLError(f"{path} is too large to be a file of answers")
        stored = json.loads(path.read_bytes())
    except OSError as error:
        raise TinySQLError(f"{path} cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError):
        raise TinySQLError(
            f"{path} is damaged, or is not a file of answers: it is not JSON"
        ) from None
    if not isinstance(stored, dict) or MARK not in stored:
        raise TinySQLError(f"{path} is not a file of answers")
    if stored[MARK] != VERSION:
        raise TinySQLError(f"{path} is from a later version of tinysql-tui, or is damaged")
    try:
        return msgspec.convert(stored, Answers)
    except msgspec.ValidationError as error:
        raise TinySQLError(
            f"{path} is damaged: its answers are not as they were saved. {error}"
        ) from None


class AnswerFile:
    """It is read again before each change, so that two windows lose nothing of each other's."""

    def __init__(self, path: Path = ANSWERS) -> None:
        self.path = path.absolute()

    def lessons(self) -> dict[str, Taken]:
        with suppress(TinySQLError):
            return read_answers(self.path)["lessons"]
        return {}

    def name_student(self, name: str) -> None:
        if not 0 < len(name := name.strip()) <= LONGEST_NAME:
            raise TinySQLError(f"a student's name has from 1 to {LONGEST_NAME} characters")
        answers = self._read()
        owner, begun = answers["student"], any(one["stops"] for one in answers["lessons"].values())
        if begun and owner.casefold() not in (name.casefold(), _login().casefold()):
            raise TinySQLError(
                f"{self.path} holds the answers of {owner}. Work in a folder of your own, or move"
                " that file."
            )
        self._write({**answers, "student": name})

    def note(self, lesson: str, at: int, done: bool = False, marks: Marks | None = None) -> None:
        answers = self._read()
        taken = answers["lessons"].pop(lesson, {"done": False, "at": at, "stops": {}})
        answers["lessons"][lesson] = taken  # the latest comes last
        taken["done"], taken["at"] = taken["done"] or done, at
        if marks and not marks.keys() & (known := taken["stops"].setdefault(str(at), {})).keys():
            known.update(marks)
        self._write(answers)

    def _read(self) -> Answers:
        """A file that cannot be understood is kept, under another name."""
        if os.path.lexists(self.path):
            with suppress(TinySQLError):
                return read_answers(self.path)
            names = (self.path.with_suffix(f".damaged-{number}") for number in count(1))
            self._saving(lambda: self.path.rename(next(n for n in names if not n.exists())))
        return {"student": _login(), "lessons": {}}

    def _write(self, answers: Answers) -> None:
        content = json.dumps({MARK: VERSION, **answers}, indent=1).encode() + b"\n"
        self._saving(lambda: write_atomically(self.path, content))

    def _saving(self, change: Callable[[], object]) -> None:
        try:
            change()
        except OSError as error:
            raise TinySQLError(
                f"Your answers cannot be saved in {self.path}: {error.strerror}"
            ) from None


def _login() -> str:
    with suppress(OSError, KeyError, ImportError):  # a container may have none
        return getpass.getuser()
    return ""


def is_same(typed: str, right: str) -> bool:
    """Whatever the capitals, the spaces, the quotation marks or a closing full stop. 1.0 is 1."""
    ours, theirs = (
        " ".join(text.casefold().split()).strip("\"'“”‘’ ").rstrip(".!") for text in (typed, right)
    )
    with suppress(ValueError):
        ends = [float(end.replace(",", "")) for end in theirs.split(" to ")]  # or just one number
        return ends[0] <= float(ours.replace(",", "")) <= ends[-1]
    return ours == theirs
