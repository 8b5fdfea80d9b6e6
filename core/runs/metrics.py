"""metrics.jsonl: a line for each step, and a line for each time the model is scored."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from core.kinds import fits, kinds_of

Point = dict[str, Any]
MAX_POINTS = 2000  # of each kind, kept by a reader: more than any terminal can draw
READ_SIZE = 1 << 22
SCORE_LINE = b'{"kind": "score"'


class _Step(TypedDict):
    step: int
    seconds: float
    loss: float
    lr: float
    grad_norm: float
    layer_grad_norms: list[float]
    tokens: int


class _Sample(TypedDict):
    text: str


class _Habit(TypedDict):
    name: str
    head: str
    score: float
    formed: bool


class _Score(TypedDict):
    """Any other field is a share: [passed, total]."""

    kind: str
    step: int
    seconds: float
    val_loss: float
    val_tokens: int
    samples: list[_Sample]
    train_loss: NotRequired[float]
    kl: NotRequired[float]
    kl_queries: NotRequired[int]
    habit: NotRequired[_Habit]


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
        os.truncate(path, reader.offset)  # a line that was cut off in the middle

    def append(self, point: Point) -> None:
        if point["step"] > self._logged[point["kind"]]:
            with self._path.open("ab") as file:
                file.write(json.dumps(point, allow_nan=False).encode() + b"\n")
            self._logged[point["kind"]] = point["step"]


@dataclass(frozen=True)
class History:
    steps: list[Point] = field(default_factory=list)
    scores: list[Point] = field(default_factory=list)

    @property
    def step(self) -> int:
        return max(
            (points[-1]["step"] for points in (self.steps, self.scores) if points), default=0
        )


class MetricsReader:
    """Follows the file as it grows. A long run is thinned before it is parsed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.offset = 0
        self._steps, self._scores = _Thinned(), _Thinned()
        self._history = History()

    def read(self) -> History:
        """The same object as last time, if nothing has been added."""
        start = self.offset
        try:
            with self._path.open("rb") as file:
                file.seek(start)
                while lines := file.readlines(READ_SIZE):
                    if not lines[-1].endswith(b"\n"):  # still being written
                        self._take(lines[:-1])
                        break
                    self._take(lines)
        except FileNotFoundError:
            pass
        if self.offset > start:
            self._history = History(self._steps.points(), self._scores.points())
        return self._history

    def _take(self, lines: list[bytes]) -> None:
        self.offset += sum(map(len, lines))
        self._scores.extend([line for line in lines if line.startswith(SCORE_LINE)])
        self._steps.extend([line for line in lines if not line.startswith(SCORE_LINE)])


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


def _parse(line: bytes) -> Point | None:
    """A damaged line is passed over."""
    try:
        point: Point = json.loads(line)
    except ValueError:
        return None
    if not line.startswith(SCORE_LINE):
        return point if fits(point, _Step) and len(point["layer_grad_norms"]) > 2 else None
    shares = (point[name] for name in point.keys() - kinds_of(_Score))
    counted = all(fits(share, list[int]) and len(share) == 2 for share in shares)
    return point if counted and fits(point, _Score) else None
