"""The checker's process: it holds torch ready, and watches over the copies that do the checks."""

import ast
import io
import linecache
import multiprocessing
import os
import pickle
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from tinysql_tui.workshop import comparing
from tinysql_tui.workshop.limits import Allowance, end_family
from tinysql_tui.workshop.syllabus import Exercise
from tinysql_tui.workshop.verdict import Verdict

LOADING_SECONDS, CHECK_SECONDS, POLL_SECONDS, LAST_WORDS_SECONDS = 4, 2, 0.02, 0.5
LARGEST_FILE, MOST_PRINTED = 1_000_000, 400
AT_THE_TOP = "Code outside any function runs at every check. Move it into main()."


class Stopped(Exception):
    """The copy gave no answer, for this reason."""


class Printed(io.TextIOBase):
    text = ""

    def write(self, text: str) -> int:
        if len(self.text) <= MOST_PRINTED:
            self.text += text[: MOST_PRINTED + 1]
        return len(text)

    def take(self) -> str:
        text, self.text = self.text, ""
        return text[:MOST_PRINTED].rstrip() + "…" * (len(text) > MOST_PRINTED)


def in_the_copy(path: Path, exercises: list[Exercise], first: int, pipe: Connection) -> None:
    """Sends None once the file has run, and then each verdict; or else why it cannot go on."""
    sys.stdout = sys.stderr = printed = Printed()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        theirs = _loaded(path)
        pipe.send(None)
        for exercise in exercises[first:]:
            verdict = comparing.check(exercise, theirs, path, [one.name for one in exercises])
            pipe.send(verdict._replace(printed=printed.take()))
    except KeyboardInterrupt as error:
        pipe.send(comparing.where(error, path))
    except BaseException as error:
        pipe.send(comparing.described(error, path))


def _loaded(path: Path) -> dict[str, Any]:
    if path.stat().st_size > LARGEST_FILE:
        raise ValueError(f"the file is over {LARGEST_FILE:,} bytes long")
    for name in ("gpt", "extras"):  # importing the answers is no answer
        sys.modules[f"{__package__}.{name}"] = None  # type: ignore[assignment]
        delattr(sys.modules[str(__package__)], name)
    sys.dont_write_bytecode, sys.argv = True, [str(path)]
    sys.path.insert(0, str(path.parent))
    linecache.clearcache()
    module = sys.modules[path.stem] = ModuleType(path.stem)
    tree = ast.parse(path.read_bytes(), path)
    vars(module).update(__file__=str(path), __tree__=tree)
    exec(compile(tree, path, "exec"), vars(module))
    return vars(module)


def verdicts_on(path: Path, exercises: list[Exercise]) -> list[Verdict]:
    """One that must be stopped costs only its own exercise: a new copy takes up the rest."""
    verdicts: list[Verdict] = []
    while len(verdicts) < len(exercises):
        answers = _answers(path, exercises, len(verdicts))
        try:
            next(answers)
        except Stopped as why:
            message = f"{why} {AT_THE_TOP}" if "was stopped" in str(why) else str(why)
            return [Verdict(one.name, "wrong", message=message) for one in exercises]
        try:
            for verdict in answers:
                verdicts.append(verdict)
        except Stopped as why:
            verdicts.append(Verdict(exercises[len(verdicts)].name, "wrong", message=str(why)))
    return verdicts


def _answers(path: Path, exercises: list[Exercise], first: int) -> Iterator[Any]:
    context: Any = multiprocessing.get_context("fork" if hasattr(os, "fork") else "spawn")
    ours, its = context.Pipe(duplex=False)
    copy = context.Process(target=in_the_copy, args=[path, exercises, first, its])
    copy.start()
    its.close()
    try:
        for seconds in (LOADING_SECONDS, *[CHECK_SECONDS] * (len(exercises) - first)):
            yield _awaited(ours, copy.pid, seconds)
    finally:
        end_family(copy.pid)
        copy.join()


def _awaited(pipe: Connection, pid: int, seconds: float) -> Verdict | None:
    allowance = Allowance(pid, seconds)
    while not pipe.poll(POLL_SECONDS):
        if why := allowance.overrun():
            with suppress(OSError, EOFError):
                os.kill(pid, signal.SIGINT)
                if (
                    pipe.poll(LAST_WORDS_SECONDS)
                    and isinstance(place := pipe.recv(), str)
                    and place
                ):
                    why += f" It had got to: {place}."
            raise Stopped(why)
    try:
        answer: Verdict | str | None = pipe.recv()
    except EOFError:
        raise Stopped("It crashed Python, or made it exit.") from None
    if isinstance(answer, str):
        raise Stopped(answer)
    return answer


def serve() -> None:
    requests, replies = (os.fdopen(os.dup(fd), mode) for fd, mode in ((0, "rb"), (1, "wb")))
    for fd in (0, 1):  # so that no print or input of the learner's can reach those
        os.dup2(os.open(os.devnull, os.O_RDWR), fd)
    torch.set_num_threads(1)  # a pool of threads would not survive the copying
    torch.optim.SGD([torch.zeros(1)]).zero_grad()  # the first optimizer takes a second or two
    with suppress(EOFError):
        while True:
            pickle.dump(verdicts_on(*pickle.load(requests)), replies)
            replies.flush()


if __name__ == "__main__":
    serve()
