"""`tinysql-tui` with no command: the app."""

import os
import signal
import sys
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from core.errors import TinySQLError
from core.runs.folder import RUNS, Control, RunFolder, check_checkpoint
from core.runs.planning import check
from core.settings import Settings
from core.startup import importing
from tinysql_tui import __version__
from tinysql_tui.cli import options
from tinysql_tui.cli.output import USE_UTF8, can_show, say, warn
from tinysql_tui.inference.jobs import Jobs
from tinysql_tui.inference.request import ModelRef
from tinysql_tui.lessons.answers import ANSWERS, AnswerFile
from tinysql_tui.state.subject import Subject
from tinysql_tui.text.printable import printable

if TYPE_CHECKING:
    from tinysql_tui.state.controller import Controller

GUIDE_OFFERED = RUNS / ".tour-offered"
BOX_DRAWING = "┃╭▏⠒"


@options.with_training_options
def view(
    ctx: typer.Context,
    settings: Settings,
    checkpoint: options.Checkpoint = None,
    new: Annotated[
        bool, Option("--new", help="Start a new run. Options that shape a run imply it.")
    ] = False,
    prompt: Annotated[str | None, Option(help="The prompt to open on.")] = None,
    chat: options.Chat = False,
    paused: Annotated[
        bool, Option("--paused", help="Hold training until you press s or S.")
    ] = False,
    pace: Annotated[
        float | None, Option(min=0.01, metavar="N", help="Training steps a second.")
    ] = None,
    pin: options.Pin = None,
    lesson: Annotated[
        str | None, Option(metavar="NAME|FILE", help="A lesson, or a saved screen. Try basics.")
    ] = None,
    student: Annotated[
        str | None, Option(metavar="NAME", help=f"Your name, for {ANSWERS}.")
    ] = None,
    view: Annotated[str | None, Option(help="Such as matrix or forward.")] = None,
    step: options.Step = None,
    off: options.Off = None,
    layer: Annotated[int | None, Option(help="The selected head's layer.")] = None,
    head: Annotated[int | None, Option(help="The selected head.")] = None,
    no_braille: options.NoBraille = False,
    light: options.Light = False,
    version: Annotated[bool, Option("--version", help="Print the version.")] = False,
) -> None:
    """Watch a small GPT learn SQL, step its generation, and look inside it.

    \b
    tinysql-tui                            open the newest run, or train one
    tinysql-tui --lesson basics            take a guided tour
    tinysql-tui --data book.txt            watch it learn a file of your own
    tinysql-tui compare --vary layers=1,2  run an experiment
    tinysql-tui COMMAND --help             see a command's own options
    """
    if version:
        say(f"tinysql-tui {__version__}")
        raise typer.Exit
    if ctx.invoked_subcommand:
        if options.typed(ctx):
            raise TinySQLError(
                f"options go after the command: tinysql-tui {ctx.invoked_subcommand} …"
            )
        return
    settings = settings.absolute()
    check(settings)
    wanted = {"view": view, "off": off, "layer": layer, "head": head}
    if wanted := {key: value for key, value in wanted.items() if value is not None}:
        from tinysql_tui.lessons import staging

        staging.check(wanted)
    if lesson:
        from tinysql_tui.lessons.lesson import read_lesson
        from tinysql_tui.lessons.player import Player

        chosen = read_lesson(lesson)
        if chosen.runs and (
            unused := options.typed(ctx) - {"lesson", "light", "no_braille", "student"}
        ):
            raise TinySQLError(
                "this lesson sets up its own runs, so it takes no"
                f" --{min(unused).replace('_', '-')}"
            )
    check_terminal("tinysql-tui train, generate, explain, eval or export")
    if pin:
        check_checkpoint(pin)
    from tinysql_tui.state import actions
    from tinysql_tui.state.controller import Controller

    controller = Controller(Subject(ModelRef(""), seed=settings.seed), Jobs())
    controller.answers = ANSWERS
    if student is not None:
        AnswerFile().name_student(student)
    # The seed is sampling's too, and the other two say only where a run would train.
    new = new or bool(options.training_options_typed(ctx) - {"seed", "threads", "device"})
    try:
        if not (lesson and chosen.runs):
            pause_at = step if new else None
            control = Control(paused or pause_at is not None, pause_at or 0, pace)
            controller.open(_begin(controller, checkpoint, settings, new, control), prompt)
            if not controller.run.starting and options.typed(ctx) & {"threads", "device"}:
                controller.notice = "--threads and --device are for a new run: add --new."
        if step is not None and not new:
            _go_to_snapshot(controller, step)
        if wanted:
            controller.act(lambda state: staging.staged(state, state.subject, wanted))
        if lesson:
            Player(chosen, controller).begin()
        if chat:
            controller.act(partial(actions.set_message, text=prompt or "Hello!"))
        if pin:
            controller.pin(pin)
        with suppress(OSError):
            controller.offering_guide = not (lesson or GUIDE_OFFERED.exists())
            GUIDE_OFFERED.touch()
        status = show(controller, light, not no_braille)
    finally:
        for fault in controller.tracebacks:
            print(printable(fault, keep="\n"), file=sys.stderr)
        controller.close()
    if (
        (run := controller.run).trainer
        and run.folder.exists
        and run.folder.read_status().state == "stopped"
    ):
        warn(f"Training stopped, and {run.folder.path} is kept. Open it and press s to carry on.")
    raise typer.Exit(status)


def check_terminal(otherwise: str) -> None:
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        raise TinySQLError(f"the app needs a terminal. Without one, use {otherwise}.")
    if not can_show(BOX_DRAWING):
        raise TinySQLError(
            f"the app draws with characters that {sys.stdout.encoding} lacks. {USE_UTF8}"
        )


def _begin(
    controller: "Controller",
    checkpoint: str | None,
    settings: Settings,
    new: bool,
    control: Control,
) -> str:
    if new or not (checkpoint := checkpoint or options.newest_run()):
        return controller.runs.train(
            settings, control, RunFolder.named(checkpoint) if checkpoint else None
        )
    check_checkpoint(checkpoint)
    if control != Control():
        try:
            controller.runs.ask(controller.runs.follow(checkpoint), control)
        except TinySQLError:
            raise TinySQLError(
                f"{checkpoint} is not training, so --paused and --pace need --new"
            ) from None
    return checkpoint


def _go_to_snapshot(controller: "Controller", step: int) -> None:
    if step not in (run := controller.run).snapshots:
        raise TinySQLError(
            f"{run.checkpoint} has snapshots at steps {run.snapshots}, not at {step}"
        )
    controller.subject = controller.subject.at_snapshot(step)


def set_up_textual() -> None:
    """It reads these when it is first imported."""
    os.environ.setdefault("TEXTUAL_FPS", "250")  # frames come only on a change: a wait is all lag
    # Kitty's protocol reports keys rather than characters: shift alone, the keypad, and ctrl with
    # a Cyrillic letter would each need handling, and no key here needs the protocol. But Textual's
    # Windows driver asks for it regardless, and then escape and ctrl+c must be read in it.
    os.environ["TEXTUAL_DISABLE_KITTY_KEY"] = "0" if sys.platform == "win32" else "1"


def show(controller: "Controller", light: bool, braille: bool) -> int:
    set_up_textual()
    sys.__stderr__ = sys.__stdout__  # type: ignore[misc]  # Textual draws on it, even after 2>log
    sys.setswitchinterval(0.0001)  # or a key waits 5 ms for each turn against the jobs' threads
    with importing():
        from tinysql_tui.app import TinySQLApp

    app = TinySQLApp(controller, light, braille)
    signal.signal(signal.SIGTERM, lambda *_: app.exit())
    app.run()
    return app.return_code or 0
