"""A trainer in a process of its own, so that it cannot hold up whoever started it.

The child trains for as long as its standard input stays open. However the parent ends, even by
`kill -9`, the pipe closes, and the child saves its place and leaves.
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import msgspec

from core.errors import TinySQLError, explained
from core.runs.folder import Control, RunFolder
from core.settings import Settings
from core.startup import import_torch

STOP_SECONDS = 10
NICENESS = 19


class TrainerProcess:
    def __init__(
        self, folder: RunFolder, settings: Settings | None, control: Control, polite: bool = True
    ) -> None:
        """Start a new run in `folder`, or with no settings resume the one there.

        A `polite` one gives way to every other program, so that the keyboard comes first.
        """
        self.folder = folder
        try:
            folder.path.mkdir(parents=True, exist_ok=True)
            folder.write_control(control)
            self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        except OSError as error:
            raise TinySQLError(f"cannot write to {folder.path}: {error.strerror}") from None
        self._child = subprocess.Popen(
            # -P keeps the current folder, and anybody else's `core` in it, off the import path.
            [sys.executable, "-P", "-X", "utf8", "-m", __name__, str(folder.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=self._errors,
            # For POSIX, and then for Windows: ctrl+c is the parent's to handle. In a new session,
            # Linux would schedule the child apart from its parent, and its niceness would be void.
            process_group=0,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
            | getattr(subprocess, "BELOW_NORMAL_PRIORITY_CLASS", 0),
        )
        assert self._child.stdin
        with suppress(OSError):  # if it has died already, `failure` says why
            # Not as an argument: the names of some thousand files would overflow a command line.
            job = [settings and asdict(settings), NICENESS if polite else 0]
            self._child.stdin.write(json.dumps(job).encode() + b"\n")
            self._child.stdin.flush()

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    @property
    def failure(self) -> str | None:
        """Its last words, if it has ended badly."""
        if not self._child.poll():
            return None
        return self._said().rpartition("\n")[2] or "the trainer was killed"

    @property
    def traceback(self) -> str | None:
        """If it has ended on a fault in this program."""
        said = self._said() if self._child.poll() else ""
        return said if "Traceback (most recent call last)" in said else None

    def ask_to_stop(self) -> None:
        assert self._child.stdin
        with suppress(OSError):
            self._child.stdin.close()

    def stop(self) -> None:
        self.ask_to_stop()
        try:
            self._child.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._child.kill()
            self._child.wait()
        self._errors.close()
        self.folder.discard_if_unused()

    def _said(self) -> str:
        self._errors.seek(0)
        return self._errors.read().decode(errors="replace").strip()


def _main(path: str) -> None:
    stored, niceness = json.loads(sys.stdin.buffer.readline())
    if sys.platform == "win32":
        import_torch()  # there, loading numpy hangs while another thread reads a pipe
    else:
        os.nice(niceness)
    folder, stop, begun = RunFolder(Path(path)), threading.Event(), threading.Event()

    def wait_for_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        stop.set()
        if not begun.is_set():  # there is nothing to save yet
            folder.discard_if_unused()
            os._exit(0)

    threading.Thread(target=wait_for_parent, daemon=True).start()
    import_torch()
    from core.runs.runner import train

    try:
        train(folder, stored and msgspec.convert(stored, Settings), stop, lambda _: begun.set())
    except Exception as error:
        if not (problem := explained(error)):
            raise
        sys.exit(str(problem))


if __name__ == "__main__":
    _main(*sys.argv[1:])
