"""metrics.jsonl. A line is a step and named numbers: for each update, and for each score."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Protocol

import msgspec

from core.stages import MEASURES
from core.stages.words import SHARES
from core.stages.words import Point as Point

MAX_POINTS = 2000  # of each kind, kept by a reader: more than any terminal can draw
READ_SIZE = 1 << 22
SCORE_MARK = b'"score"'  # in no other line, however it is spaced or its fields are ordered
LARGEST = 1e300
Number = Annotated[float, msgspec.Meta(ge=-LARGEST, le=LARGEST)]


class _Sample(msgspec.Struct):
    text: str


class _Continued(_Sample):
    prompt: str


class _Habit(msgspec.Struct):
    name: str
    head: str
    score: Number
    formed: bool


class _Line(msgspec.Struct):
    """What views rely on, where it is there. Any other name may hold a number or a share."""

    step: int
    seconds: Number = 0
    loss: Number = 0
    lr: Number = 0
    grad_norm: Number = 0
    tokens: Number = 0
    val_loss: Number = 0
    layer_grad_norms: Annotated[list[Number], msgspec.Meta(min_length=3)] = []
    samples: list[_Sample] = []
    habit: _Habit | None = None
    old_sample: _Continued | None = None


class MetricsWriter:
    """After a resume, steps that are already in the file are not logged again."""

    def __init__(self, path: Path) -> None:
        self._path = path
        reader = MetricsReader(path)
        history = reader.read()
        self._logged = {
            "step": history.steps[-1]["step"] if history.steps else -1,
            "score": history.scores[-1]["step"] if history.scores else -1,
        }
        path.touch()
        with path.open("r+b") as file:
            file.truncate(reader.offset)  # a line that was cut off in the middle
            file.seek(max(0, reader.offset - 1))
            if file.read() not in (b"", b"\n"):
                file.write(b"\n")

    def append(self, point: Point) -> None:
        if point["step"] > self._logged[point["kind"]]:
            with self._path.open("ab") as file:
                file.write(json.dumps(point, allow_nan=False).encode() + b"\n")
            self._logged[point["kind"]] = point["step"]


@dataclass(frozen=True)
class History:
    steps: list[Point] = field(default_factory=list)
    scores: list[Point] = field(default_factory=list)
    unreadable: list[int] = field(default_factory=list)  # the numbers of such lines

    @property
    def problem(self) -> str | None:
        if not self.unreadable:
            return None
        first, *others = self.unreadable
        more = f" and {len(others):,} more" if others else ""
        return f"line {first:,}{more} of metrics.jsonl cannot be read, so the curve has a gap"

    @property
    def step(self) -> int:
        return max(
            (points[-1]["step"] for points in (self.steps, self.scores) if points), default=0
        )


class LogReader(Protocol):
    offset: int  # it changes with the log

    def read(self) -> History: ...


class MetricsReader:
    """Follows the file as it grows. A long run is thinned before it is parsed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.offset = 0
        self._steps, self._scores = _Thinned(), _Thinned()
        self._history = History()
        self._file: int | None = None

    def read(self) -> History:
        """The same object as last time, if nothing has been added."""
        start = self.offset
        try:
            with self._path.open("rb") as file:
                # A watched script's log is thinned when it is large, and so is a new file.
                if (number := os.fstat(file.fileno()).st_ino) != self._file:
                    self._steps, self._scores, self._file = _Thinned(), _Thinned(), number
                    self.offset = start = 0
                file.seek(start)
                while lines := file.readlines(READ_SIZE):
                    if not lines[-1].endswith(b"\n") and not _parse(lines[-1]):  # half written
                        self._take(lines[:-1])
                        break
                    self._take(lines)
        except FileNotFoundError:
            pass
        if self.offset > start:
            steps, scores = self._steps.points(), self._scores.points()
            self._history = History(steps, scores, self._unreadable())
        return self._history

    def _take(self, lines: list[bytes]) -> None:
        self.offset += sum(map(len, lines))
        self._scores.extend([line for line in lines if SCORE_MARK in line])
        self._steps.extend([line for line in lines if SCORE_MARK not in line and line.strip()])

    def _unreadable(self) -> list[int]:
        if not (damaged := self._steps.damaged | self._scores.damaged):
            return []
        with self._path.open("rb") as file:
            return [number for number, line in enumerate(file, 1) if line in damaged]


class _Thinned:
    """Every `stride`th line, and the last. The stride doubles whenever there are too many."""

    def __init__(self) -> None:
        self._lines: list[bytes] = []
        self._last: list[bytes] = []
        self._seen, self._stride = 0, 1
        self._parsed: dict[bytes, Point | None] = {}

    def extend(self, lines: list[bytes]) -> None:
        self._lines += lines[-self._seen % self._stride :: self._stride]
        self._last = lines[-1:] or self._last
        self._seen += len(lines)
        while len(self._lines) > MAX_POINTS:
            self._lines, self._stride = self._lines[::2], self._stride * 2

    def points(self) -> list[Point]:
        lines = self._lines + self._last
        self._parsed = {line: self._parsed.get(line) or _parse(line) for line in lines}
        return [point for point in self._parsed.values() if point]

    @property
    def damaged(self) -> set[bytes]:
        return {line for line, point in self._parsed.items() if not point}


def _parse(line: bytes) -> Point | None:
    """None if it is damaged. A field that is no kind of number is passed over."""
    try:
        point: Point = json.loads(line)
        msgspec.convert(point, _Line)
    except (ValueError, RecursionError):
        return None
    return {"seconds": 0.0} | {name: value for name, value in point.items() if _holds(name, value)}


def _holds(name: str, value: object) -> bool:
    if name == "kind" or name in _Line.__struct_fields__:
        return value is not None
    if isinstance(value, list):  # so many, of so many
        is_share = len(value) == 2 and all(type(count) is int and count >= 0 for count in value)
        return is_share and (name not in MEASURES or MEASURES[name].is_share)
    return isinstance(value, int | float) and abs(value) <= LARGEST and name not in SHARES
