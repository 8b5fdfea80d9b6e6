"""`tinysql-tui lessons`"""

from typing import Annotated

from typer import Option

from core.model.sampling_options import MAX_SEED
from tinysql_tui.cli.options import AsJson
from tinysql_tui.cli.output import say, say_json
from tinysql_tui.text.wording import aligned


def lessons(
    check: Annotated[
        str | None,
        Option(
            metavar="NAME|FILE",
            help="Play it with no screen, test its claims, and print the answer key.",
        ),
    ] = None,
    seed: Annotated[
        int | None,
        Option(min=0, max=MAX_SEED, help="With --check: for every run, in place of the lesson's."),
    ] = None,
    download: Annotated[
        bool, Option("--download", help="With --check: allow models to be downloaded.")
    ] = False,
    figures: Annotated[bool, Option("--figures", help="List what a lesson may quote.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the lessons, or check one. Open one with tinysql-tui --lesson NAME."""
    from tinysql_tui.lessons.checking import answer_key
    from tinysql_tui.lessons.figures import NUMBERS, WORDS
    from tinysql_tui.lessons.lesson import SHIPPED, read_lesson

    if check:
        for stop in answer_key(read_lesson(check, seed), seed or 0, download):
            for line in stop.splitlines():
                say(line)
        say("Every claim holds.")
        return
    if figures:
        rows = [{"name": name, "about": about} for name, (about, _) in (NUMBERS | WORDS).items()]
    else:
        rows = [
            {"name": one.name, "title": one.title, "about": one.about}
            for one in map(read_lesson, SHIPPED)
        ]
    if as_json:
        say_json(rows)
        return
    for line in aligned([[row["name"], row["about"]] for row in rows], widest=100):
        say(line)
