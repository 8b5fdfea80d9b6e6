"""`tinysql-tui train`"""

import gc
import signal
import sys
import threading
from dataclasses import asdict
from typing import Annotated

import typer
from typer import Option

from core.errors import TinySQLError
from core.runs.folder import Control, RunFolder
from core.runs.planning import check, folder_name
from core.settings import Settings
from core.startup import import_torch
from tinysql_tui.cli import options
from tinysql_tui.cli.output import progress_bar, say, warn


@options.with_training_options
def train(
    ctx: typer.Context,
    settings: Settings,
    checkpoint: Annotated[
        str | None,
        Option(metavar="DIR", help="The run folder. [default: a new one in checkpoints/]"),
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Carry on an unfinished run.")] = False,
    print_every: Annotated[
        int | None, Option(min=1, metavar="N", help="Steps between lines of progress.")
    ] = None,
) -> None:
    """Train a model without the app."""
    if resume:
        folder = RunFolder.named(options.checkpoint_or_newest(checkpoint))
        _check_unchanged(
            options.training_options_typed(ctx), settings.absolute(), folder.read_record().settings
        )
    else:
        check(settings.absolute())
        folder = (
            RunFolder.named(checkpoint) if checkpoint else RunFolder.reserve(folder_name(settings))
        )
    say(run_to_the_end(folder, None if resume else settings, print_every))


def run_to_the_end(
    folder: RunFolder,
    settings: Settings | None,
    print_every: int | None = None,
    quiet: bool = False,
) -> str:
    """Returns a line that sums the run up. On ctrl+c, it saves its place and the command ends."""
    from tinysql_tui.cli.training_log import TrainingLog

    stop, existed = threading.Event(), folder.path.exists()
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def begin() -> None:  # until now there was nothing to save, so ctrl+c just ended the command
        gc.freeze()  # or every full collection walks through the whole corpus
        for number in handlers:
            signal.signal(number, lambda *_: stop.set())

    try:
        import_torch()
        from core.runs import runner

        with progress_bar("Training") as bar:
            log = TrainingLog(folder, sys.maxsize if quiet else print_every, begin, bar)
            state = runner.train(folder, settings, stop, log.hear, Control())
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if not existed or folder.reserved:
            folder.discard_if_unused()
    if state != "finished":
        warn(
            f"Stopped at step {log.step}. Carry on with:"
            f" tinysql-tui train --resume --checkpoint {folder.path}"
        )
        raise typer.Exit(130)
    return log.summary()


def _check_unchanged(names: set[str], given: Settings, stored: Settings) -> None:
    """Repeating the first command with --resume added is fine; changing it is not."""
    ours, theirs = (asdict(settings) | asdict(settings.source) for settings in (given, stored))
    for name in sorted(names):
        if ours[name] != theirs[name]:
            flag = "from" if name == "start" else name.replace("_", "-")
            raise TinySQLError(f"a resumed run keeps its settings, so --{flag} cannot change")
