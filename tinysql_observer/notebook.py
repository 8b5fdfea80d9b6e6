"""Watching with no `tinysql-tui watch` around the script, as in a notebook."""

from __future__ import annotations

import builtins
import os
import sys
import threading
import time
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import IO

from . import hooks
from .folder import Folder
from .observer import Observer

HEARTBEAT_SECONDS = 1.0


def begin(checkpoint: str | os.PathLike[str] | None) -> Observer:
    if earlier := hooks.current:
        earlier.handle("finish")
    names = (Path("checkpoints", "watched" + f"-{n}" * (n > 1)) for n in count(1))
    path = Path(checkpoint).expanduser() if checkpoint else next(p for p in names if not p.exists())
    if path.exists() and any(path.iterdir()):
        raise FileExistsError(f"{path} is not empty, and a run needs a folder of its own")
    path.mkdir(parents=True, exist_ok=True)
    observer = Observer(Folder(path), supervised=False)
    shell = getattr(builtins, "get_ipython", lambda: None)()
    observer.folder.describe(name="a notebook" if shell else Path(sys.argv[0]).name)
    hooks.observe(observer)
    between_cells = threading.Event()
    turn = threading.Lock()  # a cell begins only once any answer is finished

    def cell_begins(*_: object) -> None:
        with turn:
            between_cells.clear()

    def cell_has_ended(*_: object) -> None:
        if hooks.current is observer:
            observer.handle("end_of_cell")
            between_cells.set()

    def serve(lock: IO[bytes]) -> None:
        with lock:
            while hooks.current is observer:
                with suppress(OSError):
                    os.utime(observer.folder.path / "status.json")
                due = time.monotonic() + HEARTBEAT_SECONDS
                is_watched = observer.folder.viewer_silence() < 2 * HEARTBEAT_SECONDS
                while time.monotonic() < due:
                    with turn:
                        if is_watched and between_cells.is_set():
                            observer.handle("answer")
                    time.sleep(0.01 if is_watched and between_cells.is_set() else 0.2)

    if shell:
        shell.events.register("pre_run_cell", cell_begins)
        shell.events.register("post_run_cell", cell_has_ended)
    threading.Thread(target=serve, args=[_locked(path / "trainer.lock")], daemon=True).start()
    print(f"To watch, run: tinysql-tui --checkpoint {path}", file=sys.stderr)
    return observer


def _locked(path: Path) -> IO[bytes]:
    """As the filelock library does it, so that a viewer knows that the run is alive."""
    file = path.open("ab")
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
    else:
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX)
    return file
