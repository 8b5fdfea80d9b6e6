"""The plain GPT, and how soon a save is checked."""

import sys
from functools import partial
from pathlib import Path

from benchmarks.measure import run, seconds, show
from tinysql_tui.workshop.checker import Checker
from tinysql_tui.workshop.syllabus import PLAIN_GPT, blank, blank_file, read_syllabus


def plain_gpt() -> None:
    built_in = seconds(partial(run, "train"))
    took = seconds(partial(run, PLAIN_GPT, program=sys.executable))
    show("launch to exit", took, "the built-in run", built_in)


def checks() -> None:
    exercises, path = read_syllabus().exercises, Path("gpt.py")
    solved = blank_file(exercises)
    for exercise in exercises:
        solved = solved.replace(blank(exercise), exercise.solution)
    importing = seconds(partial(run, "-c", "import torch", program=sys.executable))
    files = {
        "all right": solved,
        "one unknown mistake": solved.replace("weights @ v", "weights @ v + 1"),
    }
    with Checker(exercises) as checker:
        for name, source in files.items():
            path.write_text(source, "utf-8")
            show(name, seconds(partial(checker.check, path), 5), "import torch", importing)
