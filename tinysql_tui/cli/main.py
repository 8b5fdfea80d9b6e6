"""The `tinysql-tui` command."""

import os
import sys
from contextlib import suppress
from importlib import import_module

import typer

from core.errors import explained
from tinysql_tui.cli import view
from tinysql_tui.cli.help import App, Command
from tinysql_tui.cli.output import ReaderLeft, warn

INTERRUPTED = 130
HELP = ["-h", "--help"]
# Each is the function of that name, in the module of that name.
COMMANDS = {
    "train": "train",
    "workshop": "workshop",
    "mystery": "mystery",
    "watch": "watch",
    "doctor": "doctor",
    "generate": "generate",
    "ask": "ask",
    "explain": "explain",
    "why": "why",
    "eval": "evaluate",
    "compare": "compare",
    "ladder": "ladder",
    "lessons": "lessons",
    "export": "export",
    "data": "data",
}
RUN_A_SCRIPT = "watch", "doctor"  # all that follows its name is its own


def cli_for(arguments: list[str]) -> typer.Typer:
    """Only a command that is named is loaded, unless they are to be listed or one is misspelt."""
    cli = typer.Typer(
        cls=App,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": HELP, "max_content_width": 100},
    )
    cli.callback(invoke_without_command=True)(view.view)
    misspelt = any(word[:1] != "-" and word not in COMMANDS for word in arguments[:1])
    for command, name in COMMANDS.items():
        if misspelt or {command, *HELP} & set(arguments):
            module = import_module(f"tinysql_tui.cli.{name}")
            settings = {"allow_interspersed_args": command not in RUN_A_SCRIPT}
            cli.command(command, cls=Command, context_settings=settings)(getattr(module, name))
    return cli


def main() -> None:
    status = run(sys.argv[1:])
    with suppress(OSError):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status)  # everything is saved, and unloading torch would take most of a second


def run(arguments: list[str]) -> int:
    try:
        cli = cli_for(arguments)
        return cli(_each_file_flagged(arguments), "tinysql-tui", standalone_mode=False) or 0
    except typer.TyperException as error:
        command = getattr(getattr(error, "ctx", None), "command_path", "tinysql-tui")
        message = error.format_message()
        warn(f"error: {message}{'.' * message[-1:].isalnum()} See {command} --help.")
        return 2
    except (KeyboardInterrupt, typer.Abort):
        return INTERRUPTED
    except ReaderLeft:
        return 0
    except OSError as error:
        warn(f"error: {error.filename or 'cannot write'}: {error.strerror or error}")
        return 1
    except Exception as error:
        if not (problem := explained(error)):
            raise
        warn(f"error: {problem}")
        return 1


def _each_file_flagged(arguments: list[str]) -> list[str]:
    """The shell turns `--data *.sql` into one flag and many files."""
    if arguments[:1] and arguments[0] in RUN_A_SCRIPT:
        return arguments
    flagged: list[str] = []
    for word in arguments:
        listing = flagged[-2:-1] == ["--data"] or "".join(flagged[-1:]).startswith("--data=")
        flagged += (
            ["--data", word] if listing and word[:1] != "-" and word not in COMMANDS else [word]
        )
    return flagged
