"""`tinysql-tui` with no command: the app."""

import os
import signal
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from core.errors import TinySQLError
from core.training.run_folder import RUNS, Control, RunFolder, check_checkpoint
from core.training.settings import Settings
from tinysql_tui import __version__
from tinysql_tui.cli.options import (
    Checkpoint,
    newest_run,
    training_options_typed,
    typed,
    with_training_options,
)
from tinysql_tui.cli.output import USE_UTF8, can_show, say, warn
from tinysql_tui.lab import Lab
from tinysql_tui.subject import ModelRef, Subject

if TYPE_CHECKING:
    from tinysql_tui.workbench import Workbench

TOUR_OFFERED = RUNS / ".tour-offered"
BOX_DRAWING = "┃╭▏⠒"


@with_training_options
def view(
    ctx: typer.Context,
    settings: Settings,
    checkpoint: Checkpoint = None,
    new: Annotated[
        bool, Option("--new", help="Start a new run. Any training option but --seed implies it.")
    ] = False,
    prompt: Annotated[str | None, Option(help="The prompt to open on.")] = None,
    paused: Annotated[
        bool, Option("--paused", help="Hold training until you press s or S.")
    ] = False,
    pace: Annotated[
        float | None, Option(min=0.01, metavar="N", help="Training steps a second.")
    ] = None,
    pin: Annotated[
        str | None, Option(metavar="PATH", help="A second model to compare with.")
    ] = None,
    light: Annotated[bool, Option("--light", help="Use the light theme.")] = False,
    version: Annotated[bool, Option("--version", help="Print the version.")] = False,
) -> None:
    """Watch a small GPT learn SQL, step its generation, and look inside it.

    With no command, the app opens on the newest run, or starts training if there is none.
    """
    if version:
        say(f"tinysql-tui {__version__}")
        raise typer.Exit
    if ctx.invoked_subcommand:
        if typed(ctx):
            raise TinySQLError(
                f"options go after the command: tinysql-tui {ctx.invoked_subcommand} …"
            )
        return
    settings = settings.absolute()
    settings.check()
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        raise TinySQLError(
            "the app needs a terminal. Without one, use tinysql-tui train, generate, explain,"
            " eval or export."
        )
    if not can_show(BOX_DRAWING):
        raise TinySQLError(
            f"the app draws with characters that {sys.stdout.encoding} lacks. {USE_UTF8}"
        )
    if pin:
        check_checkpoint(pin)
    from tinysql_tui.workbench import Workbench

    bench = Workbench(Subject(ModelRef(""), seed=settings.seed), Lab())
    new = new or bool(training_options_typed(ctx) - {"seed"})  # that one also seeds the sampling
    try:
        bench.open(_begin(bench, checkpoint, settings, new, Control(paused, pace=pace)), prompt)
        if pin:
            bench.pin(pin)
        with suppress(OSError):
            bench.offering_tour = not TOUR_OFFERED.exists()
            TOUR_OFFERED.touch()
        status = _show(bench, light)
    finally:
        bench.close()
    if (
        (watch := bench.watch).trainer
        and watch.folder.exists
        and watch.folder.read_status().state == "stopped"
    ):
        warn(f"Training stopped, and {watch.folder.path} is kept. Open it and press s to carry on.")
    raise typer.Exit(status)


def _begin(
    bench: "Workbench", checkpoint: str | None, settings: Settings, new: bool, control: Control
) -> str:
    if new or not (checkpoint := checkpoint or newest_run()):
        return bench.train(settings, control, RunFolder.named(checkpoint) if checkpoint else None)
    check_checkpoint(checkpoint)
    if control != Control():
        try:
            bench.follow(checkpoint).ask(control)
        except TinySQLError:
            raise TinySQLError(
                f"{checkpoint} is not training, so --paused and --pace need --new"
            ) from None
    return checkpoint


def _show(bench: "Workbench", light: bool) -> int:
    os.environ.setdefault("TEXTUAL_FPS", "250")  # frames come only on a change: a wait is all lag
    # Kitty's protocol reports keys rather than characters: shift alone, the keypad, and ctrl with
    # a Cyrillic letter would each need handling, and no key here needs the protocol.
    os.environ["TEXTUAL_DISABLE_KITTY_KEY"] = "1"
    sys.__stderr__ = sys.__stdout__  # type: ignore[misc]  # Textual draws on it, even after 2>log
    sys.setswitchinterval(0.0001)  # or a key waits 5 ms for each turn against the lab's threads
    from tinysql_tui.app import TinySQLApp

    app = TinySQLApp(bench, light)
    signal.signal(signal.SIGTERM, lambda *_: app.exit())
    app.run()
    return app.return_code or 0
