"""`tinysql-tui lessons`"""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from core.errors import TinySQLError
from core.model.sampling_options import MAX_SEED
from tinysql_tui.cli.options import AsJson, Extra
from tinysql_tui.cli.output import say, say_json, say_utf8, warn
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
        bool, Option("--download", help="Allow a lesson's models to be downloaded.")
    ] = False,
    figures: Annotated[bool, Option("--figures", help="List what a lesson may quote.")] = False,
    as_json: AsJson = False,
    results: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="Print the students' files of answers there as one CSV."),
    ] = None,
    lesson: Annotated[
        list[str] | None,
        Option(metavar="FILE", help="With --results: a lesson of your own to mark. Repeatable."),
    ] = None,
    run_code: Annotated[
        bool,
        Option(
            "--run-code",
            help="With --results: mark workshop and mystery files too. This runs the students'"
            " code, with your rights.",
        ),
    ] = False,
    extra: Extra = None,
) -> None:
    """List the course, check a lesson, or mark a class. Open one with --lesson NAME."""
    from tinysql_tui.lessons.answers import AnswerFile
    from tinysql_tui.lessons.checking import answer_key
    from tinysql_tui.lessons.figures import NUMBERS, WORDS
    from tinysql_tui.lessons.lesson import CORE_PATH, SHIPPED, read_lesson
    from tinysql_tui.lessons.results import results_of
    from tinysql_tui.workshop.checker import Checker
    from tinysql_tui.workshop.marking import mark
    from tinysql_tui.workshop.syllabus import read_syllabus

    if results:
        own = [read_lesson(name) for name in lesson or ()]
        with ExitStack() as stack:
            mark_code = None
            if run_code:
                checker = stack.enter_context(Checker(read_syllabus(extra or ()).exercises))
                mark_code = partial(mark, checker)
            say_utf8(results_of(results.expanduser(), warn, own, download, mark_code))
        return
    if run_code or extra:
        raise TinySQLError("--run-code and --extra are for --results")
    if lesson:
        raise TinySQLError("here --lesson is for --results. To open one: tinysql-tui --lesson NAME")
    if check:
        for stop in answer_key(read_lesson(check, seed), seed or 0, download):
            for line in stop.splitlines():
                say(line)
        say("Every claim holds.")
        return
    rows: list[dict[str, Any]]
    if figures:
        rows = [{"name": name, "about": about} for name, (about, _) in (NUMBERS | WORDS).items()]
    else:
        done = AnswerFile().done()
        rows = [
            {"name": one.name, "title": one.title, "about": one.about}
            | {"done": one.name in done, "core": one.name in CORE_PATH}
            for one in map(read_lesson, SHIPPED)
        ]
    if as_json:
        say_json(rows)
        return
    for row in rows:
        part = "" if figures else "(core) " if row["core"] else "(optional) "
        row["about"] = "(done) " * row.get("done", False) + part + row["about"]
    for line in aligned([[row["name"], row["about"]] for row in rows], widest=100):
        say(line)
