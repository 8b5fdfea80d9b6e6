"""`tinysql-tui workshop`"""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from core.errors import TinySQLError, did_you_mean
from core.runs.folder import RunFolder
from core.runs.watching import supervisor
from tinysql_tui.cli import options, view, watch
from tinysql_tui.cli.output import say, say_json
from tinysql_tui.workshop import mysteries
from tinysql_tui.workshop.bench import Bench
from tinysql_tui.workshop.checker import Checker
from tinysql_tui.workshop.syllabus import (
    FILE_NAME,
    HERE,
    blank_file,
    read_syllabus,
    write_unless_there,
)


def workshop(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="Where your gpt.py is kept.")] = Path(
        "my-gpt"
    ),
    check: Annotated[
        bool, Option("--check", help="Print the state of each exercise, with no app.")
    ] = False,
    at: Annotated[
        str, Option(metavar="A,B", help="Begin at these exercises.", show_default=False)
    ] = "",
    as_json: options.AsJson = False,
    extra: options.Extra = None,
    light: options.Light = False,
) -> None:
    """Write your own GPT, a function at a time, and watch it learn.

    It writes DIR/gpt.py with its functions blank, unless that is there. Edit it in your own editor:
    each save is checked, by running it.
    """
    folder, exercises = folder.expanduser(), read_syllabus(extra or ()).exercises
    names, wanted = [one.name for one in exercises], at.replace(",", " ").split()
    if unknown := [name for name in wanted if name not in names]:
        raise TinySQLError(f"there is no exercise {unknown[0]}.{did_you_mean(unknown[0], names)}")
    if folder.name == FILE_NAME and not folder.is_dir():
        folder = folder.parent
    path = write_unless_there(folder, blank_file(exercises))
    if not (check or as_json):
        view.check_terminal(f"--check. Your file is {path}")
    with Checker(exercises) as checker:
        if not (check or as_json):
            raise Exit(work_at(Bench(path, "Workshop", checker, wanted=wanted), light))
        verdicts = [one.to_json() for one in checker.check(path)]
    if as_json:
        say_json(verdicts)
        return
    for one in verdicts:
        say(f"{one['state']:6} {one['name']:17} {one['message']}".rstrip())


def work_at(bench: Bench, light: bool) -> int:
    """The workshop's screen and the three panes, by turns."""
    view.set_up_textual()
    from tinysql_tui.workshop.app import WorkshopApp

    while (app := WorkshopApp(bench, light)).run():
        try:
            run = _train(bench, light)
        except TinySQLError as error:
            bench.notice = str(error)
            continue
        status = run.read_status()
        bench.notice = status.message if status.state == "failed" else ""
        if bench.mystery:
            bench.verdicts, bench.notice = [mysteries.judge(run)], ""
    return app.return_code or 0


def _train(bench: Bench, light: bool) -> RunFolder:
    run = RunFolder.reserve(bench.path.absolute().parent.name or "gpt")
    supervisor.prepare(run, FILE_NAME, is_puzzle=bool(bench.mystery))
    if bench.mystery:
        command, whose = [str(bench.path)], "This is the mystery."
    else:
        command = [str(HERE / "stand_in.py"), str(bench.path), *bench.blanks]
        whose = "This is your file" + ", with ours in its blanks" * bool(bench.blanks) + "."
    supervisor.start_apart(run, [sys.executable, *command])
    watch.show_script(run, light, True, f"{whose} q goes back.")
    return run
