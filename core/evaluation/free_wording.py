"""Scoring a model on questions that its grammar did not write."""

import json
from collections import Counter
from collections.abc import Iterable
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

from core.errors import TinySQLError
from core.language_model import LanguageModel
from core.progress import Progress, reporting
from core.tasks.sql.database import BUILTIN, Result

# On the built-in tables. A language model wrote them without sight of the grammar.
SHIPPED = Path(__file__).with_name("free_questions.jsonl")
MOST_ROWS, WIDEST_SHUFFLED = 10_000, 4


class Question(NamedTuple):
    text: str
    sql: str | None  # None if no query of one table answers it


class Tally(NamedTuple):
    answerable: int = 0
    right: int = 0
    wrong: int = 0  # the worst result. Any answer to an unanswerable one is among these
    declined: int = 0  # of the answerable
    unanswerable: int = 0


def read_questions(path: Path) -> list[Question]:
    rows = map(json.loads, path.read_text("utf-8").splitlines())
    return [Question(row["question"], row["sql"]) for row in rows]


def on_shipped_questions(lm: LanguageModel, progress: Progress | None = None) -> Tally:
    if not (lm.task.mark and lm.task.database and lm.task.database.location == BUILTIN):
        raise TinySQLError("this model answers no questions about the built-in tables")
    return tally(lm, reporting(read_questions(SHIPPED), progress))


def tally(lm: LanguageModel, questions: Iterable[Question]) -> Tally:
    database, counts = lm.task.database, Counter[str]()
    assert database
    for text, wanted in questions:
        counts["answerable" if wanted else "unanswerable"] += 1
        try:
            sql = lm.answer(text)
        except TinySQLError:
            counts["declined"] += bool(wanted)
            continue
        results = database.run_all(filter(None, [wanted, sql]), 1.0, MOST_ROWS)
        counts["right" if wanted and same_rows(results[wanted], results[sql]) else "wrong"] += 1
    return Tally(**counts)


def same_rows(wanted: Result, given: Result) -> bool:
    """With the rows in any order and, if they are few, the columns too."""
    width = len(wanted.columns)
    if given.error or len(given.columns) != width:
        return False
    orders = permutations(range(width)) if width <= WIDEST_SHUFFLED else [range(width)]
    return any(
        Counter(tuple(row[at] for at in order) for row in given.rows)
        == Counter(map(tuple, wanted.rows))
        for order in orders
    )
