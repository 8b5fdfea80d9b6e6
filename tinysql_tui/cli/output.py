"""Results to stdout; progress and errors to stderr. Nothing passes that commands a terminal."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from core.progress import Progress
from tinysql_tui.printable import printable


def say(text: str = "", end: str = "\n") -> None:
    text, encoding = printable(text, keep="\n\t"), sys.stdout.encoding
    try:
        print(text.encode(encoding, "replace").decode(encoding), end=end, flush=True)
    except BrokenPipeError:
        raise ReaderLeft from None


class ReaderLeft(Exception):
    """As in `generate | head`. Typer would turn the `BrokenPipeError` itself into a failure."""


def say_json(content: dict[str, Any]) -> None:
    say(json.dumps(content))


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


@contextmanager
def progress_bar(doing: str) -> Iterator[Progress | None]:
    """On a terminal, a bar that appears once there is progress to show, and then goes."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task(doing, total=1)

    def update(done: float) -> None:
        bar.start()
        bar.update(task, completed=done)

    try:
        yield update
    finally:
        if bar.live.is_started:
            bar.stop()
