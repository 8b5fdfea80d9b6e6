"""Putting a question in free wording to a model, and choosing the answer to give."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch

from core.data.tokenizers import Ids
from core.errors import TinySQLError
from core.model.config import LARGE
from core.model.sampling_options import Sampling
from core.tasks.questions.query import sql_tokens
from core.tasks.questions.reply import Reply, explained
from core.tasks.questions.tokenizer import QuestionTokenizer

if TYPE_CHECKING:
    from core.language_model import LanguageModel

# Probabilities of a whole answer: of a refusal that is final, and of the least that is offered.
SURE_TO_DECLINE, WORTH_SHOWING = 0.8, 0.02
OTHER_TRIES = 48


def best_reply(lm: LanguageModel, question: str) -> Reply:
    """The likeliest token each time or, if that will not do, the best of a few samples."""
    asked = lm.encode(lm.task.tokenizer.question(question))
    first = judged(lm, question, written(lm, asked, 1, Sampling(0))[0])
    if first.sql or (first.confidence > SURE_TO_DECLINE and first.declines):
        return first
    tries = 0 if lm.config.parameters > LARGE else OTHER_TRIES
    others = dict.fromkeys(written(lm, asked, tries, Sampling(1.2)))
    runnable = [reply for ids in others if (reply := judged(lm, question, ids)).sql]
    best = max(runnable, key=lambda reply: reply.confidence, default=first)
    return best if best.confidence >= WORTH_SHOWING else first


def written(lm: LanguageModel, asked: list[int], count: int, sampling: Sampling) -> list[Ids]:
    samples = lm.sample(asked, count, None, sampling, 0)
    return [lm.task.tokenizer.one_answer(ids, len(asked)) for ids in samples]


def judged(lm: LanguageModel, question: str, ids: Sequence[int]) -> Reply:
    tokenizer, catalog = lm.task.tokenizer, lm.task.catalog
    if not catalog:
        raise TinySQLError("this model takes no free wording: train one with --task ask")
    start = tokenizer.answer_at(ids) or len(ids)
    chances = lm.run(torch.tensor([ids]), last=len(ids) - start + 1)[0, :-1].softmax(-1)
    confidence = chances[range(len(chances)), list(ids[start:])].prod().item()
    reply = Reply(tuple(ids), tokenizer.decode(ids[:start]), confidence)
    if isinstance(tokenizer, QuestionTokenizer):
        answer = [lm.vocabulary[index] for index in ids[start:]]
        return explained(reply, answer, tokenizer.read(question), catalog)
    return explained(reply, sql_tokens(tokenizer.answer_in(ids)), None, catalog)
