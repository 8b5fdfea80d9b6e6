"""The run folder: the only link between a trainer and whoever is watching it."""

import json
import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, Literal

import msgspec

from core.atomic import PARTIAL, check_ours, write_atomically
from core.checkpoints import header
from core.errors import TinySQLError
from core.runs.metrics import LogReader, MetricsReader
from core.runs.record import Record, Script
from core.stages import STAGES
from core.tasks.source import absolute, after_move

RUNS = Path("checkpoints")
DIVERGED = "training diverged"
WATCH_SECONDS = 3.0  # a viewer touches the control file more often than this

HEARTBEAT_SECONDS, SILENCE_SECONDS = 1.0, 6.0  # a trainer touches its status file

# The last two are never written. They are runs that say they are going, but whose trainer is gone,
# or is still there and has fallen silent.
State = Literal["running", "paused", "stopped", "finished", "failed", "dead", "suspended"]


@dataclass(frozen=True)
class Control:
    """What a viewer asks of the trainer."""

    paused: bool = False
    until: int = 0  # though paused, train as far as this step
    pace: float | None = None  # steps a second
    stop: bool = False  # for a watched script


@dataclass(frozen=True)
class Status:
    state: State = "running"
    message: str = ""

    @property
    def diverged(self) -> bool:
        return self.message.startswith(DIVERGED)

    @property
    def alive(self) -> bool:
        return self.state in ("running", "paused", "suspended")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.reserved = False  # whether this program made the folder
        self.record_file = path / "run.json"
        self.metrics = path / "metrics.jsonl"
        self.snapshots = path / "snapshots"
        self.features = path / "features"
        self.live = path / "live.safetensors"
        self.resume = path / "resume.safetensors"
        self.data = path / header.DATA_FILE
        self.output, self.facts = path / "output.log", path / "facts.json"  # of a watched script
        self._control = path / "control.json"
        self._status = path / "status.json"
        self._lock = path / "trainer.lock"

    @classmethod
    def reserve(cls, name: str, parent: Path = RUNS) -> "RunFolder":
        """A new, empty folder: `name`, or else `name-2`, `name-3`..."""
        try:
            parent.mkdir(parents=True, exist_ok=True)
            for number in count(1):
                path = parent / (name if number == 1 else f"{name}-{number}")
                with suppress(FileExistsError):
                    path.mkdir()
                    break
        except OSError as error:
            raise TinySQLError(
                f"cannot make a run folder in {parent}: {error.strerror}."
                " Work from a folder you can write to."
            ) from None
        folder = cls(path)
        folder.reserved = True
        return folder

    @classmethod
    def named(cls, name: str | os.PathLike[str]) -> "RunFolder":
        from core.runs.trainer_folder import TrainerFolder

        folder = cls(Path(os.path.expanduser(name)))  # noqa: PTH111 (`Path`'s raises on `~nobody`)
        with suppress(OSError):
            if not folder.exists and (theirs := TrainerFolder(folder.path)).exists:
                return theirs
        return folder

    def reader(self) -> LogReader:
        return MetricsReader(self.metrics)

    def discard_if_unused(self) -> None:
        """Remove a reserved folder in which training never began."""
        if not self.exists and not self.has_trainer():
            with suppress(OSError, TinySQLError):
                self.check_vacant()  # that the files are ours
                for path in (self._control, self._status, self._lock):
                    path.unlink(missing_ok=True)
                self.path.rmdir()

    @property
    def exists(self) -> bool:
        return os.path.isfile(self.record_file)  # noqa: PTH113 (`Path`'s raises on too long a name)

    def check_vacant(self) -> None:
        if self.exists:
            self.check_idle()
            raise TinySQLError(
                f"{self.path} already holds a run. Add --resume, or name a new folder."
            )
        if self.path.exists() and not self.path.is_dir():
            raise TinySQLError(f"{self.path} is a file, and a run needs a folder")
        # These three can be left by a start that failed. The rest come only after run.json.
        check_ours(self._control, partial(_has_fields_of, Control))
        check_ours(self._status, partial(_has_fields_of, Status))
        check_ours(self._lock, lambda content: not content)
        snapshots = self.snapshots.glob("step-*") if self.snapshots.is_dir() else [self.snapshots]
        for path in (self.metrics, self.live, self.resume, self.data, *snapshots):
            check_ours(path, lambda _: False)

    def check_idle(self) -> None:
        if self.has_trainer():
            raise self._busy()

    def write_record(self, record: Record) -> None:
        self.snapshots.mkdir(exist_ok=True)
        home = absolute(str(self.path))  # so that its files can be found if they all move
        _write_json(self.record_file, {"format": header.FORMAT, "home": home, **asdict(record)})

    def read_record(self) -> Record:
        try:
            stored = json.loads(self.record_file.read_bytes())
            if header.is_older(self.record_file, stored["format"]):
                from core import upgrade

                stored = upgrade.record(stored, self.path)
            if stored.get("script"):
                return Record.of_script(
                    msgspec.convert(stored["script"], Script), float(stored["created"])
                )
            record = msgspec.convert(stored, Record)
            if record.plan.stage not in STAGES or record.steps < 1:
                raise ValueError
            find = partial(after_move, was=stored["home"], now=self.path)
            source = record.settings.source.with_each_file(find)
            return replace(record, settings=replace(record.settings, source=source))
        except (FileNotFoundError, NotADirectoryError):
            raise TinySQLError(f"{self.path} is not a run folder: it has no run.json") from None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise header.damaged(self.record_file, "it does not describe a run") from None

    def snapshot(self, step: int) -> Path:
        return self.snapshots / f"step-{step:08}.safetensors"

    def snapshot_steps(self) -> list[int]:
        names = (
            re.fullmatch(r"step-(\d+)", path.stem) for path in self.snapshots.glob("*.safetensors")
        )
        return sorted(int(name[1]) for name in names if name)

    def step_of(self, file: Path) -> int | None:
        try:
            return header.read_step(file)
        except (OSError, TinySQLError):
            return None

    def read_control(self) -> Control:
        try:
            return msgspec.json.decode(self._control.read_bytes(), type=Control)
        except (OSError, ValueError):
            return Control()

    def write_control(self, control: Control) -> None:
        _write_json(self._control, asdict(control))

    def mark_watched(self) -> None:
        with suppress(OSError):  # a folder we cannot write to can still be watched
            self._control.touch()

    def is_watched(self) -> bool:
        try:
            return time.time() - self._control.stat().st_mtime < WATCH_SECONDS
        except OSError:
            return False

    def write_status(self, status: Status) -> None:
        _write_json(self._status, asdict(status))

    def read_status(self) -> Status:
        status = self._reported_status()
        if status.alive and not self.has_trainer():
            status = self._reported_status()  # it may have finished between the two looks
            return Status("dead") if status.alive else status
        return Status("suspended") if status.alive and self._silent() else status

    def has_trainer(self) -> bool:
        if not self._lock.exists():  # and trying it would make the folder again, were it deleted
            return False
        import filelock  # a new run's first frame need not wait for it

        try:
            with filelock.FileLock(self._lock, timeout=0):
                return False
        except filelock.Timeout:
            return True
        except OSError:  # somebody else's folder: the lock cannot be tried, so take it as free
            return False

    @contextmanager
    def locked(self) -> Iterator[None]:
        """One trainer a folder. The system frees the lock however its process ends."""
        import filelock

        self.path.mkdir(parents=True, exist_ok=True)
        try:
            held = filelock.FileLock(self._lock).acquire(timeout=1)  # outlasts a viewer's glance
        except filelock.Timeout:
            raise self._busy() from None
        with held:
            for folder in (self.path, self.snapshots):  # left by a trainer that was killed
                for unfinished in folder.glob(f".*.safetensors.*{PARTIAL}"):
                    unfinished.unlink()
            done = threading.Event()
            threading.Thread(target=self._beat, args=[done], daemon=True).start()
            try:
                yield
            finally:
                done.set()

    def _beat(self, done: threading.Event) -> None:
        """From a thread, since one step of a large model can take minutes."""
        while not done.wait(HEARTBEAT_SECONDS):
            with suppress(OSError):
                os.utime(self._status)

    def _silent(self) -> bool:
        signs = [path.stat().st_mtime for path in (self._status, self.metrics) if path.exists()]
        return bool(signs) and time.time() - max(signs) > SILENCE_SECONDS

    def _busy(self) -> TinySQLError:
        return TinySQLError(
            f"another process is training {self.path}."
            f" Watch it with: tinysql-tui --checkpoint {self.path}"
        )

    def _reported_status(self) -> Status:
        try:
            return msgspec.convert(json.loads(self._status.read_bytes()), Status)
        except (OSError, ValueError):
            return Status()


def check_checkpoint(name: str) -> None:
    """Refuse what can be seen to be wrong without loading torch."""
    run = RunFolder.named(name)
    if not name.startswith(header.HUB_PREFIX) and not os.path.exists(run.path):  # noqa: PTH110 (never raises)
        near = [other.path for other in list_runs() if other.path.name == name]
        raise TinySQLError(f"{name} does not exist" + "".join(f". Did you mean {p}?" for p in near))
    if run.exists:
        run.read_record()


def list_runs(parent: Path = RUNS) -> list[RunFolder]:
    """Newest first."""
    records = sorted(parent.glob("*/run.json"), key=lambda path: -path.stat().st_mtime)
    return [RunFolder(record.parent) for record in records]


def _has_fields_of(kind: type[Control | Status], content: bytes) -> bool:
    try:
        stored = json.loads(content)
        return set(stored) | {"stop"} == {*vars(msgspec.convert(stored, kind)), "stop"}
    except (ValueError, TypeError):
        return False


def _write_json(path: Path, content: dict[str, Any]) -> None:
    write_atomically(path, json.dumps(content, indent=2).encode() + b"\n")
