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
from dataclasses import asdict
from pathlib import Path

from core.errors import TinySQLError, explained
from core.runs.folder import Control, RunFolder
from core.runs.settings import Settings
from core.startup import import_torch

STOP_SECONDS = 10
NICENESS = 19


class TrainerProcess:
    def __init__(self, folder: RunFolder, settings: Settings | None, control: Control) -> None:
        """Start a new run in `folder`, or with no settings resume the one there."""
        self.folder = folder
        try:
            folder.path.mkdir(parents=True, exist_ok=True)
            folder.write_control(control)
            self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        except OSError as error:
            raise TinySQLError(f"cannot write to {folder.path}: {error.strerror}") from None
        job = json.dumps(settings and asdict(settings))
        self._child = subprocess.Popen(
            # -P keeps the current folder, and anybody else's `core` in it, off the import path.
            [sys.executable, "-P", "-X", "utf8", "-m", __name__, str(folder.path), job],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=self._errors,
            # For POSIX, and then for Windows: ctrl+c is the parent's to handle. In a new session,
            # Linux would schedule the child apart from its parent, and its niceness would be void.
            process_group=0,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
            | getattr(subprocess, "BELOW_NORMAL_PRIORITY_CLASS", 0),
        )

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    @property
    def failure(self) -> str | None:
        """Its last words, if it has ended badly."""
        if not self._child.poll():
            return None
        self._errors.seek(0)
        lines = self._errors.read().decode(errors="replace").strip().splitlines()
        return lines[-1] if lines else "the trainer was killed"

    def ask_to_stop(self) -> None:
        assert self._child.stdin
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


def _main(path: str, job: str) -> None:
    if sys.platform == "win32":
        import_torch()  # there, loading numpy hangs while another thread reads a pipe
    else:
        os.nice(NICENESS)  # the keyboard comes first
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

    stored = json.loads(job)
    try:
        train(folder, stored and Settings.from_json(stored), stop, lambda _: begun.set())
    except Exception as error:
        sys.exit(str(explained(error) or repr(error)))


if __name__ == "__main__":
    _main(*sys.argv[1:])
