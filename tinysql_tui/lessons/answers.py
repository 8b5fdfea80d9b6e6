"""A student's goals and answers, in one small file that can be handed in."""

import getpass
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Annotated, NotRequired, TypedDict

import msgspec

from core.atomic import write_atomically
from core.errors import TinySQLError

ANSWERS = Path("lesson-answers.json")
MARK, VERSION = "tinysql_tui_answers", 1
EDITION = "@"  # in a lesson's key, between its name and its edition
LONGEST_ANSWER, LONGEST_NAME, LARGEST_FILE = 1000, 100, 2_000_000
_BESIDE_A_SIGN = re.compile(r" (?!\w)|(?<!\w) ")  # a space, as in [ 7 ]
_WITH_POINT = re.compile(r"[-+]?([1-9]\d{0,2}(,\d{3})+|\d*)(\.\d*)?(e[-+]?\d+)?")
_WITH_COMMA = re.compile(r"[-+]?([1-9]\d{0,2}(\.\d{3})+|\d*),\d+(e[-+]?\d+)?")


class Marks(TypedDict):
    """What became of one stop. Only the first outcome is kept."""

    goal: NotRequired[str]  # "met", or "shown" if the lesson did it for them
    answer: NotRequired[str]  # empty if they gave up


class Taken(TypedDict):
    done: bool
    at: int  # the stop to go on from, counted from 1
    stops: dict[Annotated[str, msgspec.Meta(pattern=r"\A[0-9]{1,4}\Z")], Marks]  # by that number


class Answers(TypedDict):
    student: str
    lessons: dict[str, Taken]  # by each lesson's `key`


class Damaged(TinySQLError):
    """The file was read, and holds no answers."""


def name_in(key: str) -> str:
    """The lesson that answers are for, whichever its edition."""
    return key.partition(EDITION)[0]


def read_answers(path: Path) -> Answers:
    try:
        if path.stat().st_size > LARGEST_FILE:
            raise Damaged(f"{path} is too large to be a file of answers")
        stored = json.loads(path.read_bytes())
    except OSError as error:
        raise TinySQLError(f"{path} cannot be read: {error.strerror}") from error
    except (ValueError, RecursionError):
        raise Damaged(f"{path} is damaged, or is not a file of answers: it is not JSON") from None
    if not isinstance(stored, dict) or not isinstance(stored.get(MARK), int):
        raise Damaged(f"{path} is not a file of answers")
    if stored[MARK] > VERSION:
        raise TinySQLError(f"{path} is from a later version of tinysql-tui")
    try:
        return msgspec.convert(stored, Answers)
    except msgspec.ValidationError as error:
        raise Damaged(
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

    def done(self) -> set[str]:
        """The names of the lessons, in whichever edition."""
        return {name_in(key) for key, taken in self.lessons().items() if taken["done"]}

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
        """A damaged file is kept under another name. One that is out of reach is left alone."""
        try:
            return read_answers(self.path)
        except Damaged:
            names = (self.path.with_suffix(f".damaged-{number}") for number in count(1))
            with self._saving():
                self.path.rename(next(name for name in names if not name.exists()))
        except TinySQLError as error:
            if not isinstance(error.__cause__, FileNotFoundError) or self.path.is_symlink():
                raise TinySQLError(f"Your answers cannot be saved: {error}") from None
        return {"student": _login(), "lessons": {}}

    def _write(self, answers: Answers) -> None:
        content = json.dumps({MARK: VERSION, **answers}, indent=1).encode() + b"\n"
        with self._saving():
            write_atomically(self.path, content)

    @contextmanager
    def _saving(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise TinySQLError(
                f"Your answers cannot be saved in {self.path}: {error.strerror}"
            ) from None


def _login() -> str:
    with suppress(OSError, KeyError, ImportError):  # a container may have none
        return getpass.getuser()
    return ""


def is_right(answer: str, accept: list[str], chosen: bool) -> bool:
    """One that was `chosen` from a list must be the very one: FROM and from may both be there."""
    return answer in accept if chosen else any(is_same(answer, right) for right in accept)


def is_same(typed: str, right: str) -> bool:
    """Whatever the capitals, the spaces, the quotation marks or a closing full stop. 1.0 is 1."""
    typed, right = _plain(typed), _plain(right)
    ends = [_readings(end) for end in right.split(" to ")]  # or just one number
    if all(ends) and (numbers := _readings(typed)):
        return any(ends[0][0] <= number <= ends[-1][0] for number in numbers)
    return _BESIDE_A_SIGN.sub("", typed) == _BESIDE_A_SIGN.sub("", right)


def _plain(text: str) -> str:
    text = " ".join(text.casefold().split())
    text = text.strip("\"'“”‘’ ") or text  # a token can be all punctuation
    return text.rstrip(".!") or text


def _readings(text: str) -> list[float]:
    """0,5 is a half. 1,500 is fifteen hundred to some, and one and a half to others."""
    readings = []
    with suppress(ValueError):  # it has no digit
        if _WITH_POINT.fullmatch(text):
            readings.append(float(text.replace(",", "")))
        if _WITH_COMMA.fullmatch(text):
            readings.append(float(text.replace(".", "").replace(",", ".")))
    return readings
