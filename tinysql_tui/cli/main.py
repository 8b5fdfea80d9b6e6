"""The `tinysql-tui` command."""

import os
import sys
from contextlib import suppress

import typer

from core.errors import TinySQLError
from tinysql_tui.cli import data, evaluate, explain, export, generate, ladder, train, view
from tinysql_tui.cli.output import ReaderLeft, warn

INTERRUPTED = 130

cli = typer.Typer(
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
cli.callback(invoke_without_command=True)(view.view)
cli.command()(train.train)
cli.command()(generate.generate)
cli.command()(explain.explain)
cli.command("eval")(evaluate.evaluate)
cli.command()(ladder.ladder)
cli.command()(export.export)
cli.command()(data.data)


def main() -> None:
    status = run(sys.argv[1:])
    with suppress(OSError):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status)  # everything is saved, and unloading torch would take most of a second


def run(arguments: list[str]) -> int:
    try:
        return cli(arguments, "tinysql-tui", standalone_mode=False) or 0
    except TinySQLError as error:
        warn(f"error: {error}")
        return 1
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
