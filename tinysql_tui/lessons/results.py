"""A class's files of answers, as one table."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from core import upgrade
from core.errors import TinySQLError
from tinysql_tui.lessons.answers import LONGEST_ANSWER, Answers, is_right, name_in, read_answers
from tinysql_tui.lessons.checking import accepted
from tinysql_tui.lessons.lesson import SHIPPED, Lesson, read_lesson
from tinysql_tui.text.printable import printable

MOST_FILES, MOST_COLUMNS = 10_000, 5000
# Where a spreadsheet would see a formula begin. One that splits at ; heeds none of our quoting.
FORMULA = re.compile(r'(?:^|(?<=;))(?=[\s"]*[-=+@＝＋－＠])')
GAVE_UP = "(gave up)"
Column = tuple[int, str, int, str]  # the lesson's place in the course, its key, a stop, and what
Row = dict[Column, str]
TOTALS = ("student", "file", "lessons done", "goals met", "answered", "right")


class Marker:
    """It marks by the lessons themselves, since a student's file can say anything."""

    def __init__(
        self, own: Sequence[Lesson], warn: Callable[[str], None], may_download: bool
    ) -> None:
        self._lessons = {lesson.key: lesson for lesson in (*map(read_lesson, SHIPPED), *own)}
        self._accepted = cache(lambda key: accepted(self._lessons[key], may_download))
        self._warn = cache(warn)

    def key_of(self, stored: str) -> str:
        """Earlier releases kept a lesson's answers under its file's stem alone."""
        alike = [key for key in self._lessons if key.rpartition("#")[0] == stored]
        return alike[0] if len(alike) == 1 and stored not in self._lessons else stored

    def mark(self, key: str, stop: int, answer: str) -> str:
        """Empty where there is nothing to mark it by."""
        if key in upgrade.FIRST_EDITIONS:
            accept = upgrade.FIRST_EDITIONS[key].get(stop)
            return "" if not accept else "yes" if is_right(answer, accept, chosen=False) else "no"
        if key not in self._lessons:
            self._warn(f"not marked: {key}. Name its file, as it was handed out, with --lesson.")
            return ""
        stops = self._lessons[key].stops
        if not (0 < stop <= len(stops) and stops[stop - 1].accept):
            return ""
        if not (accept := self._accepted(key)[stop - 1]):
            self._warn(f"not marked: {key} {stop}, whose answer depends on the student's model.")
            return ""
        return "yes" if is_right(answer, accept, bool(stops[stop - 1].choices)) else "no"


def results_of(
    folder: Path,
    warn: Callable[[str], None],
    own: Sequence[Lesson] = (),
    may_download: bool = False,
    mark_code: Callable[[Path], Row] | None = None,
) -> str:
    """CSV, with a row for each file. `own` are lessons that the class took besides the shipped."""
    rows: list[tuple[list[object], Row]] = []
    columns: set[Column] = set()
    marker = Marker(own, warn, may_download)
    for path in _files_in(folder):
        try:
            if path.suffix.lower() in (".html", ".htm"):
                raise TinySQLError(f"{path} is a web page. Ask for the file that a handout saves")
            if path.suffix.lower() != ".py":
                answers = read_answers(path)
                student, cells = answers["student"] or path.stem, _cells(answers, marker)
            elif mark_code:
                student, cells = _author(path.relative_to(folder)), mark_code(path)
            else:
                raise TinySQLError(f"{path} is code. To run it and mark it, add --run-code")
        except TinySQLError as error:
            warn(f"left out: {error}")
            continue
        if len(columns.union(cells)) > MOST_COLUMNS:
            warn(f"left out: {path} would take the table past {MOST_COLUMNS:,} columns")
            continue
        columns |= cells.keys()
        names = student, path.relative_to(folder).as_posix()
        rows.append(([*map(as_text, names), *_totals(cells)], cells))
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
    """An apostrophe in front stops a formula. Tabs and line ends become pictures of themselves."""
    return FORMULA.sub("'", printable(cell[:LONGEST_ANSWER]))


def _author(path: Path) -> str:
    """ada/gpt.py, ada/mystery-3/gpt.py and ada.py are all Ada's."""
    return path.parts[0] if path.stem == "gpt" and path.parent.name else path.stem


def _files_in(folder: Path) -> list[Path]:
    """At any depth, since a school's system often gives each student a folder."""
    if not folder.is_dir():
        raise TinySQLError(f"--results takes a folder of students' files, and {folder} is not one")
    files = []
    for path in folder.rglob("*"):
        hidden = any(part.startswith((".", "__")) for part in path.relative_to(folder).parts)
        if path.is_file() and not hidden and path.suffix.lower() != ".csv":
            files.append(path)
        if len(files) > MOST_FILES:
            raise TinySQLError(f"{folder} holds more than {MOST_FILES:,} files")
    return sorted(files)


def _cells(answers: Answers, marker: Marker) -> Row:
    cells: Row = {}
    for stored, taken in answers["lessons"].items():
        key = marker.key_of(stored)
        place = SHIPPED.index(name_in(key)) if name_in(key) in SHIPPED else len(SHIPPED)
        if cells.get(done := (place, key, 0, "done")) != "yes":
            cells[done] = "yes" if taken["done"] else f"no, at stop {taken['at']}"
        for number, marks in taken["stops"].items():
            at = place, key, int(number)
            if goal := marks.get("goal"):
                cells.setdefault((*at, "goal"), goal)
            if "answer" in marks and (*at, "answer") not in cells:  # only the first counts
                cells[*at, "answer"] = (answer := marks["answer"]) or GAVE_UP
                if answer and (mark := marker.mark(key, int(number), answer)):
                    cells[*at, "right"] = mark
    return cells


def _totals(cells: Row) -> list[int]:
    seen = Counter((what, text) for (*_, what), text in cells.items())
    answered = sum(what == "answer" for *_, what in cells) - seen["answer", GAVE_UP]
    return [seen["done", "yes"], seen["goal", "met"], answered, seen["right", "yes"]]
