"""Putting a question in free wording to a model, and choosing the answer to give."""

import math
from collections.abc import Sequence

from core.data.tokenizers import Tokenizer
from core.tasks.questions.drafts import REFUSALS
from core.tasks.questions.grammar import typical_sql
from core.tasks.questions.query import sql_tokens
from core.tasks.questions.reply import REASONS, explained
from core.tasks.questions.tokenizer import QuestionTokenizer, split_prompt
from core.tasks.sql.catalog import Catalog
from core.tasks.wording import Answerer, Reply, Wording

# Probabilities of a whole answer: of a refusal that is final, and of the least that is offered.
SURE_TO_DECLINE, WORTH_SHOWING = 0.8, 0.02
OTHER_SAMPLES = 48


class FreeWording(Wording):
    """A tiny model reads a question tidied by its tokenizer. An open model reads it as typed."""

    reach = (
        "It answers about one table at a time: columns or whole rows, counts, totals, averages, the"
        " highest and lowest, different values, up to two conditions, per group, sorted, or the top"
        " few."
    )

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog

    def question_in(self, prompt: str) -> str:
        return split_prompt(prompt)[0]

    def reply(self, model: Answerer, question: str, ids: Sequence[int] | None) -> Reply:
        """The likeliest token each time or, if that will not do, the best of a few samples."""
        if ids is not None:
            return self._judged(model, question, ids)
        asked = model.tokenizer.question(question)
        first = self._judged(model, question, model.answers(asked, 1, 0)[0])
        refuses = first.confidence > SURE_TO_DECLINE and first.doubt in REASONS.values()
        if first.sql or refuses or not isinstance(model.tokenizer, QuestionTokenizer):
            return first
        others = dict.fromkeys(model.answers(asked, OTHER_SAMPLES, 1.2))
        runnable = [reply for ids in others if (reply := self._judged(model, question, ids)).sql]
        best = max(runnable, key=lambda reply: reply.confidence, default=first)
        return best if best.confidence >= WORTH_SHOWING else first

    def runnable(self, tokenizer: Tokenizer, ids: Sequence[int]) -> str:
        if not isinstance(tokenizer, QuestionTokenizer):
            return tokenizer.answer_in(ids)
        answer = ids[tokenizer.answer_at(ids) :]
        return typical_sql([tokenizer.vocabulary[index] for index in answer], self.catalog)

    def is_refusal(self, answer: str) -> bool:
        return answer.partition(" ")[0] in REFUSALS

    def _judged(self, model: Answerer, question: str, ids: Sequence[int]) -> Reply:
        tokenizer = model.tokenizer
        start = tokenizer.answer_at(ids) or len(ids)
        confidence = math.prod(model.token_probs(ids, start))
        reply = Reply(tuple(ids), tokenizer.decode(ids[:start]), confidence)
        if isinstance(tokenizer, QuestionTokenizer):
            answer = [tokenizer.vocabulary[index] for index in ids[start:]]
            return explained(reply, answer, tokenizer.read(question), self.catalog)
        return explained(reply, sql_tokens(tokenizer.answer_in(ids)), None, self.catalog)
