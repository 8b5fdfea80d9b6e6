"""Running a script with the observer inside it, and keeping its output and its exit status.

For the app, this is a process of its own, so the script outlives the app however that ends.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import psutil

import tinysql_observer
from core.atomic import write_atomically
from core.checkpoints.header import FORMAT
from core.errors import TinySQLError
from core.runs.folder import RunFolder, Status

BOOT = Path(tinysql_observer.__file__).with_name("boot")
MOST_OUTPUT = 2_000_000  # bytes. Past this, the earlier half goes
STOP_SECONDS, POLL_SECONDS = 5, 0.05
NOTHING_TRAINED = "{} ended without training anything: it never called backward() in torch"


def command_for(words: Sequence[str], python: str | None) -> list[str]:
    """A script and its arguments, or a whole command such as torchrun's."""
    if not words:
        raise TinySQLError("name a script, as in: tinysql-tui watch train.py")
    first, interpreter = words[0], shutil.which(os.path.expanduser(python or sys.executable))  # noqa: PTH111
    if not interpreter:
        raise TinySQLError(f"--python {python} is not a program that can be run")
    if first.endswith(".ipynb"):
        raise TinySQLError("in a notebook, run `from tinysql_tui import watch; watch(model)`")
    if first.endswith(".py") or first == "-m":
        if first != "-m" and not os.path.isfile(first):  # noqa: PTH113
            raise TinySQLError(f"{first} does not exist")
        return [interpreter, *words]
    beside = shutil.which(first, path=Path(interpreter).parent)
    if not (
        program := (beside or shutil.which(first)) if python else (shutil.which(first) or beside)
    ):
        raise TinySQLError(f"{first} is neither a .py file nor a command")
    return [program, *words[1:]]


def name_of(words: Sequence[str]) -> str:
    return Path(next((word for word in words if word.endswith(".py")), words[0])).name


def prepare(folder: RunFolder, name: str, is_puzzle: bool = False) -> None:
    folder.check_vacant()
    if folder.path.exists() and any(folder.path.iterdir()):
        raise TinySQLError(f"{folder.path} is not empty, and a run needs a folder of its own")
    folder.path.mkdir(parents=True, exist_ok=True)
    script = {"name": name, "is_puzzle": is_puzzle}
    record = {"format": FORMAT, "created": time.time(), "script": script}
    write_atomically(folder.record_file, json.dumps(record).encode())


def supervise(folder: RunFolder, command: Sequence[str], echo: bool) -> int:
    """Returns the script's exit status. With `echo`, its output and input are ours too."""
    paths = [str(BOOT), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(paths),
        "PYTHONUNBUFFERED": "1",
        tinysql_observer.FOLDER_VARIABLE: str(folder.path.absolute()),
    }
    with folder.locked():
        folder.write_status(Status("running"))
        child = subprocess.Popen(
            command,
            env=environment,
            stdin=None if echo else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if echo else subprocess.STDOUT,
        )
        output = _Output(folder.output)
        pipes = {child.stdout: sys.stdout, child.stderr: sys.stderr}
        pumps = [
            threading.Thread(target=output.pump, args=[pipe, ours if echo else None], daemon=True)
            for pipe, ours in pipes.items()
            if pipe
        ]
        for pump in pumps:
            pump.start()
        stopped = _wait(folder, child)
        for pump in pumps:
            pump.join(1)  # a process that it has left behind may hold the pipe open
        with suppress(OSError, TinySQLError):
            folder.write_status(_ending(folder, child.returncode, stopped, output.last_line()))
    return child.returncode if child.returncode >= 0 else 128 - child.returncode


def start_apart(folder: RunFolder, command: Sequence[str]) -> "subprocess.Popen[bytes]":
    """It returns once the run is seen to be alive."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__, str(folder.path), *command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
        | getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
    while process.poll() is None and not folder.output.exists():
        time.sleep(0.01)
    return process


def _wait(folder: RunFolder, child: "subprocess.Popen[bytes]") -> bool:
    """Whether it was asked to stop."""
    stopped = False
    while child.poll() is None:
        try:
            if folder.read_control().stop:
                stopped = True
                _stop(child)
            with suppress(subprocess.TimeoutExpired):
                child.wait(POLL_SECONDS)
        except KeyboardInterrupt:  # the script has had it too, and may wish to save its work
            stopped = True
    return stopped


def _stop(child: "subprocess.Popen[bytes]") -> None:
    """As ctrl+c would, and then more firmly."""
    with suppress(psutil.Error):
        family = psutil.Process(child.pid).children(recursive=True)
        child.send_signal(signal.SIGTERM if sys.platform == "win32" else signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            child.wait(STOP_SECONDS)
        for process in (child, *family):
            with suppress(psutil.Error):
                process.kill()


def _ending(folder: RunFolder, code: int, stopped: bool, last_line: str) -> Status:
    script = folder.read_record().script
    assert script
    if stopped and code:
        return Status("stopped")
    if code:
        return Status("failed", f"{script.name} ended with status {code}: {last_line}")
    if not script.parameters:
        return Status("failed", NOTHING_TRAINED.format(script.name))
    return Status("finished")


class _Output:
    def __init__(self, path: Path) -> None:
        self._path, self._turn = path, threading.Lock()
        path.touch()

    def pump(self, pipe: IO[bytes], echo: Any) -> None:
        """Whatever becomes of the copy or the echo, the script's own writing must not fail."""
        while chunk := os.read(pipe.fileno(), 65_536):
            with suppress(OSError, ValueError):
                if echo:
                    echo.buffer.write(chunk)
                    echo.buffer.flush()
            with suppress(OSError), self._turn:
                with self._path.open("ab") as file:
                    size = file.tell() + file.write(chunk)
                if size > MOST_OUTPUT:
                    write_atomically(self._path, self._path.read_bytes()[-MOST_OUTPUT // 2 :])

    def last_line(self) -> str:
        return self._path.read_bytes()[-400:].decode(errors="replace").strip().rpartition("\n")[2]


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # or the script may inherit none
    supervise(RunFolder(Path(sys.argv[1])), sys.argv[2:], echo=False)
