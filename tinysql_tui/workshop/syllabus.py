"""The exercises and the mysteries, ours and a teacher's, and the learner's file made from them."""

import ast
import textwrap
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from core.errors import TinySQLError
from core.tasks.catalogue import read_toml

HERE = Path(__file__).parent
PLAIN_GPT, FILE_NAME = HERE / "gpt.py", "gpt.py"
MAIN = '\n\nif __name__ == "__main__":'
EXTRAS = "\n\n# 6. Extras: nothing above uses these.\n"
Change = tuple[str, str]  # some text, and what takes its place


class Strict(Struct, forbid_unknown_fields=True):
    pass


class Example(Strict):
    call: str
    gives: str
    why: str = ""
    shown: str = ""  # in place of a call that is hard to read


class Case(Strict):
    call: str
    about: str = ""
    within: float = 0  # for a result that is left to chance


class Mistake(Strict):
    name: str
    old: str
    new: list[str]  # each is a way to make it
    says: str = ""  # or else as the one before says


class Exercise(Strict):
    name: str
    task: str
    cases: Annotated[list[Case], Meta(min_length=1)]
    purpose: str = ""
    shapes: str = ""
    example: Example | None = None
    hints: list[str] = []
    solution: str = ""
    setup: str = ""
    banned: list[str] = []
    keeps_input: bool = False
    also_right: list[Change] = []
    mistakes: list[Mistake] = msgspec.field(default=[], name="mistake")

    @property
    def is_extra(self) -> bool:
        return f"\ndef {self.name}(" not in plain_gpt()


class Mystery(Strict):
    changes: Annotated[list[Change], Meta(min_length=1)]
    answer: str
    hints: list[str] = []


class Syllabus(Strict):
    exercises: list[Exercise] = msgspec.field(default=[], name="exercise")
    mysteries: list[Mystery] = msgspec.field(default=[], name="mystery")


def read_syllabus(extra: Sequence[Path] = ()) -> Syllabus:
    """None of the code in these files is run here."""
    ours, whole = functions_in(plain_gpt() + (HERE / "extras.py").read_text("utf-8")), Syllabus()
    for path in (HERE / "exercises.toml", HERE / "mysteries.toml", *extra):
        try:
            part = msgspec.convert(read_toml(path.expanduser()), Syllabus)
            for exercise in part.exercises:
                if any(exercise.name == other.name for other in whole.exercises):
                    raise ValueError(f"there is already an exercise called {exercise.name}")
                exercise.solution = exercise.solution or ours.get(exercise.name, "")
                _complete(exercise)
                whole.exercises.append(exercise)
            for mystery in part.mysteries:
                ast.parse(changed(plain_gpt(), mystery.changes))
                whole.mysteries.append(mystery)
        except SyntaxError as error:
            raise TinySQLError(f"{path}: {error.msg}, in {(error.text or '').strip()}") from None
        except (msgspec.ValidationError, ValueError) as error:
            raise TinySQLError(f"{path}: {error}") from None
    return whole


def _complete(exercise: Exercise) -> None:
    if exercise.name not in functions_in(exercise.solution):
        raise ValueError(f"the solution must define a function called {exercise.name}")
    for code in (exercise.setup, *(case.call for case in exercise.cases)):
        ast.parse(code)
    says = ""
    for mistake in exercise.mistakes:
        says = mistake.says = mistake.says or says
        for new in mistake.new:
            ast.parse(changed(exercise.solution, [(mistake.old, new)]))


@cache
def plain_gpt() -> str:
    return PLAIN_GPT.read_text("utf-8")


def changed(source: str, changes: Sequence[Change]) -> str:
    for old, new in changes:
        if old not in source:
            raise ValueError(f"{old!r} is not in the code that it is to change")
        source = source.replace(old, new)
    return source


def functions_in(source: str) -> dict[str, str]:
    lines = source.splitlines(keepends=True)
    return {
        node.name: "".join(lines[node.lineno - 1 : node.end_lineno])
        for node in ast.parse(source).body
        if isinstance(node, ast.FunctionDef)
    }


def signature(exercise: Exercise) -> str:
    source = functions_in(exercise.solution)[exercise.name]
    function = ast.parse(source).body[0]
    assert isinstance(function, ast.FunctionDef)
    return "".join(source.splitlines(keepends=True)[: function.body[0].lineno - 1])


def blank(exercise: Exercise) -> str:
    paragraphs = (textwrap.fill(text, 92) for text in (exercise.task, exercise.shapes) if text)
    words = "\n\n".join(paragraphs).replace("\\", "\\\\").replace('"""', "'''")
    body = f'"""{words}\n"""\nraise NotImplementedError  # your code goes here\n'
    return signature(exercise) + textwrap.indent(body, "    ")


def blank_file(exercises: Sequence[Exercise]) -> str:
    source, in_the_gpt, extras = plain_gpt(), functions_in(plain_gpt()), []
    for exercise in exercises:
        if not exercise.is_extra:
            source = source.replace(in_the_gpt[exercise.name], blank(exercise))
        else:
            extras.append(f"\n\n{blank(exercise)}")
    return source.replace(MAIN, EXTRAS + "".join(extras) + MAIN)


def write_unless_there(folder: Path, source: str) -> Path:
    path = folder / FILE_NAME
    if folder.is_file():
        raise TinySQLError(f"{folder} is a file. Name a folder, which holds {FILE_NAME}")
    folder.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError), path.open("x", encoding="utf-8") as file:
        file.write(source)
    return path
