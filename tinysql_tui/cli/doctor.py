"""`tinysql-tui doctor`"""

import tempfile
import threading
import time
from pathlib import Path
from textwrap import fill
from typing import Annotated

from typer import Argument, Exit, Option

from core.doctor.facts import read_facts
from core.doctor.report import Report, examine_folder
from core.doctor.training import PASSES_WITH_NO_UPDATE
from core.errors import TinySQLError
from core.runs.folder import Control, RunFolder
from core.runs.watching import supervisor
from tinysql_tui.cli import options, watch
from tinysql_tui.cli.output import say, say_json, warn

# After its first step: how long it is left to train; and how long, if its steps are slow.
SECONDS, LONGEST, FEWEST_STEPS = 9, 90, 13
SETTLING_SECONDS, POLL_SECONDS = 30, 0.1
COULD_NOT_LOOK = 2


def doctor(
    command: Annotated[
        list[str] | None, Argument(metavar="[SCRIPT [ARGS]]", help="Or, after --, a whole command.")
    ] = None,
    checkpoint: Annotated[
        str | None,
        Option(metavar="DIR", help="A run to read or, with a script, where to keep its run."),
    ] = None,
    python: watch.Python = None,
    as_json: options.AsJson = False,
) -> None:
    """Say what is wrong with a training script or a run.

    The script runs for about ten seconds after its first step, and does all that it would, such as
    saving files. It exits 0 with no finding, 1 with some, and 2 if it could not look.
    """
    try:
        if not command:
            report = examine_folder(RunFolder.named(options.checkpoint_or_newest(checkpoint)))
        else:
            words = supervisor.command_for(command, python)
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
                folder = watch.new_run(
                    checkpoint or str(Path(scratch, "run")), supervisor.name_of(command)
                )
                report = _examine_script(folder, words)
        if not (report.findings or report.passed):
            raise TinySQLError(
                f"nothing could be checked: {next(iter(report.not_checked.values()))}"
            )
    except TinySQLError as error:
        warn(f"error: {error}")
        raise Exit(COULD_NOT_LOOK) from None
    if as_json:
        say_json(report.to_json())
    else:
        _print(report)
    raise Exit(1 if report.findings else 0)


def _examine_script(folder: RunFolder, words: list[str]) -> Report:
    running = threading.Thread(target=supervisor.supervise, args=[folder, words, False])
    running.start()
    try:
        _wait_until_enough(folder, running)
        report, status = examine_folder(folder), folder.read_status()
    finally:
        folder.write_control(Control(paused=True, stop=True))
        running.join()
    if status.state == "failed":
        watch.print_traceback(folder)
        if not report.findings:
            raise TinySQLError(status.message)
        warn(status.message)
    return report


def _wait_until_enough(folder: RunFolder, running: threading.Thread) -> None:
    """It is then held between two steps, so that stopping it cuts no file of its own short."""
    reader, began = folder.reader(), 0.0
    while running.is_alive():
        time.sleep(POLL_SECONDS)
        began = began or (time.monotonic() if folder.read_record().parameters else 0)
        seconds, step = time.monotonic() - began if began else 0, reader.read().step
        if not step and read_facts(folder).get("passes", 0) >= PASSES_WITH_NO_UPDATE:
            return
        if seconds > LONGEST or (seconds > SECONDS and step >= FEWEST_STEPS):
            break
    folder.write_control(Control(paused=True))
    deadline = time.monotonic() + SETTLING_SECONDS
    while (
        running.is_alive()
        and folder.read_status().state == "running"
        and time.monotonic() < deadline
    ):
        folder.mark_watched()
        time.sleep(POLL_SECONDS)


def _print(report: Report) -> None:
    for number, (name, sentence, evidence, advice) in enumerate(report.findings, 1):
        say(fill(f"{number}. {sentence} [{name}]", 88, subsequent_indent="   "))
        for text in (evidence, advice):
            say(fill(text, 88, initial_indent="   ", subsequent_indent="   "))
        say()
    if not report.findings:
        say("Nothing was found to be wrong.\n")
    lines = [f"Passed: {', '.join(report.passed)}."] if report.passed else []
    for why in dict.fromkeys(report.not_checked.values()):
        names = [name for name, reason in report.not_checked.items() if reason == why]
        lines.append(f"Not checked, since {why}: {', '.join(names)}.")
    for line in lines:
        say(fill(line, 88, subsequent_indent="  ", break_on_hyphens=False))
