"""Text to pretrain on. It has the words of questions and the forms of SQL, but never together."""

import random

from core.data.tokenizers import Record
from core.data.words import STOP
from core.tasks.questions.drafts import REFUSALS
from core.tasks.questions.tokenizer import MARK
from core.tasks.task import Task

SEED = 7  # not that of the questions which are later answered
QUESTIONS_TO_A_QUERY = 4


def posts_about(task: Task, count: int, longest: int) -> list[Record]:
    """A question and then the same in other words; or else a query alone.

    To guess the second wording a model must understand the first, which is what it will need.
    """
    wordings: dict[Record, list[Record]] = {}
    queries = []
    for record in task.records(count, SEED):
        at = record.index(MARK) + 1
        if not task.is_unseen(record) and record[at] not in REFUSALS:
            wordings.setdefault(record[at:], []).append(record[:at])
            queries.append(record[at:])
    rng, posts = random.Random(SEED), queries[::QUESTIONS_TO_A_QUERY]
    for alike in wordings.values():
        for question in alike:
            if others := [other for other in alike if other != question]:
                posts.append(question + rng.choice(others))
    rng.shuffle(posts)
    return [(*post, STOP) for post in posts if len(post) + 2 <= longest]
