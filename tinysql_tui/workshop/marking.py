"""A student's handed-in file, checked again, as cells of the class's table."""

from pathlib import Path

from tinysql_tui.lessons.results import Row
from tinysql_tui.workshop.checker import Checker
from tinysql_tui.workshop.mysteries import number_of, train_and_judge

AFTER_THE_LESSONS = 1000  # a place among the columns


def mark(checker: Checker, path: Path) -> Row:
    if number := number_of(path):
        marked = [(AFTER_THE_LESSONS + 1000 + number, f"mystery {number}", train_and_judge(path))]
    else:
        verdicts = enumerate(checker.check(path), AFTER_THE_LESSONS)
        marked = [(place, f"workshop {one.name}", one) for place, one in verdicts]
    cells: Row = {}
    for place, title, verdict in marked:
        cells[place, title, 0, "right"] = {"right": "yes", "wrong": "no", "todo": ""}[verdict.state]
        if verdict.state != "todo":
            said = verdict.mistake or verdict.message if verdict.state == "wrong" else "(right)"
            cells[place, title, 0, "answer"] = said
    return cells
