"""A class's files of answers, as one table."""

import csv
import io
from collections.abc import Callable
from pathlib import Path

from core.errors import TinySQLError
from tinysql_tui.lessons.answers import LONGEST_ANSWER, Answers, read_answers
from tinysql_tui.lessons.lesson import SHIPPED
from tinysql_tui.text.printable import printable

MOST_FILES, MOST_COLUMNS = 10_000, 5000
FORMULA = tuple("=+-@＝＋－＠")  # a spreadsheet runs a cell that begins with one of these
Column = tuple[int, str, int, str]  # the lesson's place in the course, its name, a stop, and what
Row = dict[Column, str]
TOTALS = ("student", "file", "lessons done", "goals met", "answered", "right")


def results_of(folder: Path, problem: Callable[[str], None]) -> str:
    """CSV. `problem` is told of each file that cannot be read."""
    rows: list[tuple[list[object], Row]] = []
    columns: set[Column] = set()
    for path in _files_in(folder):
        try:
            answers = read_answers(path)
            if len(columns.union(cells := _cells(answers))) > MOST_COLUMNS:
                raise TinySQLError(f"{path} would take the table past {MOST_COLUMNS:,} columns")
        except TinySQLError as error:
            problem(str(error))
            continue
        columns |= cells.keys()
        names = answers["student"] or path.stem, path.relative_to(folder).as_posix()
        rows.append(([*map(as_text, names), *_totals(answers)], cells))
    if not rows:
        raise TinySQLError(f"{folder} holds no file of answers that can be read")
    ordered, out = sorted(columns), io.StringIO()
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    titles = (
        f"{lesson} {stop} {what}" if stop else f"{lesson} {what}"
        for _, lesson, stop, what in ordered
    )
    writer.writerow([*TOTALS, *map(as_text, titles)])
    for totals, cells in sorted(rows, key=lambda row: str(row[0][0]).casefold()):
        writer.writerow([*totals, *(as_text(cells.get(column, "")) for column in ordered)])
    return out.getvalue()


def as_text(cell: str) -> str:
    """An apostrophe in front stops it from being taken for a formula."""
    cell = printable(cell[:LONGEST_ANSWER])
    return f"'{cell}" if cell.lstrip().startswith(FORMULA) else cell


def _files_in(folder: Path) -> list[Path]:
    """At any depth, since a school's system often gives each student a folder."""
    if not folder.is_dir():
        raise TinySQLError(f"--results takes a folder of students' files, and {folder} is not one")
    files = []
    for path in folder.rglob("*"):
        hidden = any(part.startswith((".", "__MACOSX")) for part in path.relative_to(folder).parts)
        if path.is_file() and not hidden and path.suffix.lower() != ".csv":
            files.append(path)
        if len(files) > MOST_FILES:
            raise TinySQLError(f"{folder} holds more than {MOST_FILES:,} files")
    return sorted(files)


def _cells(answers: Answers) -> Row:
    cells = {}
    for lesson, taken in answers["lessons"].items():
        place = SHIPPED.index(lesson) if lesson in SHIPPED else len(SHIPPED)
        cells[place, lesson, 0, "done"] = "yes" if taken["done"] else f"no, at stop {taken['at']}"
        for stop, marks in taken["stops"].items():
            right = {True: "yes", False: "no", None: None}[marks.get("right")]
            answer = "(gave up)" if marks.get("answer") == "" else marks.get("answer")
            found = {"answer": answer, "right": right, "goal": marks.get("goal")}
            cells |= {
                (place, lesson, int(stop), what): text for what, text in found.items() if text
            }
    return cells


def _totals(answers: Answers) -> list[int]:
    lessons = answers["lessons"].values()
    stops = [marks for taken in lessons for marks in taken["stops"].values()]
    return [
        sum(taken["done"] for taken in lessons),
        sum(marks.get("goal") == "met" for marks in stops),
        sum(bool(marks.get("answer")) for marks in stops),
        sum(marks.get("right", False) for marks in stops),
    ]
