"""`tinysql-tui watch`"""

import json
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from core.errors import TinySQLError
from core.runs.folder import RunFolder
from core.runs.watching import supervisor
from tinysql_tui.cli import options, view
from tinysql_tui.cli.output import warn
from tinysql_tui.text.printable import printable

Command = Annotated[
    list[str],
    Argument(metavar="SCRIPT [ARGS]", help="Or, after --, a whole command such as torchrun's."),
]
Python = Annotated[
    str | None, Option(metavar="PATH", help="The Python that runs it. It needs only torch.")
]
TRACEBACK = "Traceback (most recent call last)"


def watch(
    command: Command,
    checkpoint: Annotated[
        str | None,
        Option(metavar="DIR", help="The run folder. [default: a new one in checkpoints/]"),
    ] = None,
    python: Python = None,
    tokens: Annotated[
        str | None,
        Option(metavar="FILE", help="Names for its tokens: JSON, a line each, or hf:NAME."),
    ] = None,
    no_app: Annotated[
        bool, Option("--no-app", help="Only record, and pass on its output and exit status.")
    ] = False,
    no_braille: options.NoBraille = False,
    light: options.Light = False,
) -> None:
    """Watch your own training script, unchanged. Our options go before it, and its own after."""
    words = supervisor.command_for(command, python)
    if not no_app:
        view.check_terminal("--no-app")
    folder = new_run(checkpoint, supervisor.name_of(command), tokens)
    if no_app:
        warn(f"To watch, run: tinysql-tui --checkpoint {folder.path}")
        status = supervisor.supervise(folder, words, echo=True)
        with suppress(TinySQLError):
            if not status and (message := folder.read_status().message):
                warn(f"{message}.")
        raise Exit(status)
    supervisor.start_apart(folder, words)
    raise Exit(show_script(folder, light, not no_braille))


def new_run(checkpoint: str | None, name: str, tokens: str | None = None) -> RunFolder:
    names = None
    if tokens:
        from core.runs.watching.token_files import read_names

        names = read_names(tokens)
    folder = RunFolder.named(checkpoint) if checkpoint else RunFolder.reserve(Path(name).stem)
    supervisor.prepare(folder, name)
    if names:
        (folder.path / "tokens.json").write_text(json.dumps(names | {"encode": False}))
    return folder


def show_script(folder: RunFolder, light: bool, braille: bool, notice: str = "") -> int:
    from tinysql_tui.inference.jobs import Jobs
    from tinysql_tui.inference.request import ModelRef
    from tinysql_tui.state.controller import Controller
    from tinysql_tui.state.subject import Subject

    controller = Controller(Subject(ModelRef("")), Jobs())
    try:
        controller.open(str(folder.path))
        controller.notice = notice or controller.notice
        status = view.show(controller, light, braille)
    finally:
        for fault in controller.tracebacks:
            print(printable(fault, keep="\n"), file=sys.stderr)
        controller.close()
    ending = folder.read_status()
    if ending.state == "failed":
        print_traceback(folder)
        warn(ending.message)
    elif ending.alive and not folder.read_control().stop:
        warn(f"It is still running. Come back with: tinysql-tui --checkpoint {folder.path}")
    return status


def print_traceback(folder: RunFolder) -> None:
    """The script's own, whole."""
    output = folder.output.read_text("utf-8", "replace")
    start = output.find(TRACEBACK)
    print(printable(output[start if start >= 0 else -2000 :], keep="\n\t"), end="", file=sys.stderr)
