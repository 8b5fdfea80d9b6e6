"""`tinysql-tui mystery`"""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from tinysql_tui.cli import options, view
from tinysql_tui.cli.output import say, say_json
from tinysql_tui.cli.workshop import work_at
from tinysql_tui.workshop.bench import Bench
from tinysql_tui.workshop.mysteries import number_of, train_and_judge, write_mystery
from tinysql_tui.workshop.syllabus import FILE_NAME, read_syllabus


def mystery(
    number: Annotated[
        int | None, Argument(metavar="[N]", help="[default: the first that you have not begun]")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where its gpt.py is kept. [default: mystery-N]")
    ] = None,
    listing: Annotated[bool, Option("--list", help="Print their numbers.")] = False,
    check: Annotated[
        bool, Option("--check", help="Train it with no app, and exit 0 only if it is mended.")
    ] = False,
    as_json: options.AsJson = False,
    extra: options.Extra = None,
    light: options.Light = False,
) -> None:
    """Mend a GPT that has one bug: watch it train, and work out from the panes what is wrong."""
    syllabus = read_syllabus(extra or ())
    numbers = list(range(1, len(syllabus.mysteries) + 1))
    if listing:
        say(json.dumps(numbers) if as_json else " ".join(map(str, numbers)))
        return
    if number is None:
        new = (one for one in numbers if not Path(f"mystery-{one}").exists())
        begun = [one for one in numbers if Path(f"mystery-{one}").exists()]
        if out:
            number = number_of(out.expanduser() / FILE_NAME) or next(new, 1)
        else:
            number = begun[-1] if check and begun else next(new, 1)
    path = write_mystery(number, (out or Path(f"mystery-{number}")).expanduser(), syllabus)
    if check:
        verdict = train_and_judge(path)
        is_mended = verdict.state == "right"
        if as_json:
            say_json(verdict.to_json())
        else:
            say(f"{'Mended' if is_mended else 'Not mended yet'}. {verdict.message}")
        raise Exit(not is_mended)
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        say(str(path))
        return
    view.check_terminal("--check")
    bench = Bench(path, f"Mystery {number}", mystery=syllabus.mysteries[number - 1])
    raise Exit(work_at(bench, light))
