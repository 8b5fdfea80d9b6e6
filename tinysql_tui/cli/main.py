"""The `tinysql-tui` command."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress

import typer

from core.errors import explained
from tinysql_tui.cli import (
    ask,
    compare,
    data,
    evaluate,
    explain,
    export,
    generate,
    ladder,
    lessons,
    train,
    view,
    why,
)
from tinysql_tui.cli.output import ReaderLeft, warn

INTERRUPTED = 130

cli = typer.Typer(
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
cli.callback(invoke_without_command=True)(view.view)
COMMANDS: dict[str, Callable[..., None]] = {
    "train": train.train,
    "generate": generate.generate,
    "ask": ask.ask,
    "explain": explain.explain,
    "why": why.why,
    "eval": evaluate.evaluate,
    "compare": compare.compare,
    "ladder": ladder.ladder,
    "lessons": lessons.lessons,
    "export": export.export,
    "data": data.data,
}
for _name, _command in COMMANDS.items():
    cli.command(_name)(_command)


def main() -> None:
    status = run(sys.argv[1:])
    with suppress(OSError):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status)  # everything is saved, and unloading torch would take most of a second


def run(arguments: list[str]) -> int:
    try:
        return cli(_each_file_flagged(arguments), "tinysql-tui", standalone_mode=False) or 0
    except typer.TyperException as error:
        command = getattr(getattr(error, "ctx", None), "command_path", "tinysql-tui")
        warn(f"error: {error.format_message()} See {command} --help.")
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
    flagged: list[str] = []
    for word in arguments:
        listing = flagged[-2:-1] == ["--data"] or "".join(flagged[-1:]).startswith("--data=")
        flagged += (
            ["--data", word] if listing and word[:1] != "-" and word not in COMMANDS else [word]
        )
    return flagged
