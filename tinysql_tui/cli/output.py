"""Results to stdout; progress and errors to stderr. Nothing passes that commands a terminal."""

import errno
import io
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from tinysql_tui.text.printable import printable

Bar = Callable[..., None]  # given the share that is done, and perhaps new words for it
USE_UTF8 = "Use a UTF-8 locale, such as LC_ALL=C.UTF-8, or set PYTHONUTF8=1."


def say(text: str = "", end: str = "\n") -> None:
    text, encoding = printable(text, keep="\n\t"), sys.stdout.encoding
    if not can_show(text):
        _warn_once(f"warning: characters that {encoding} lacks are printed as ?. {USE_UTF8}")
        text = text.encode(encoding, "replace").decode(encoding)
    try:
        print(text, end=end, flush=True)
    except OSError as error:
        if error.errno in (errno.EPIPE, errno.EINVAL):  # the second is Windows's word for it
            raise ReaderLeft from None
        raise


def say_utf8(content: str) -> None:
    """For a file's content: redirected on Windows, stdout would be in the local code page."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    say(content, end="")


def can_show(text: str) -> bool:
    try:
        text.encode(sys.stdout.encoding)
    except UnicodeError:
        return False
    return True


class ReaderLeft(Exception):
    """As in `generate | head`. Typer would turn the `BrokenPipeError` itself into a failure."""


def say_json(content: object) -> None:
    say(json.dumps(content))


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


_warn_once = cache(warn)


@contextmanager
def progress_bar(doing: str) -> Iterator[Bar | None]:
    """On a terminal, a bar that appears once there is progress to show, and then goes."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    text = progress.TextColumn("{task.description}", markup=False)
    columns = progress.BarColumn(), text, progress.TimeRemainingColumn()
    console = Console(stderr=True)
    bar = progress.Progress(*columns, console=console, transient=True, redirect_stdout=False)
    task = bar.add_task(doing, total=1)

    def update(done: float, doing: str = doing) -> None:
        bar.start()
        bar.update(task, completed=done, description=printable(doing))

    try:
        yield update
    finally:
        if bar.live.is_started:
            bar.stop()
