"""Putting a question in free wording to a model, and choosing the answer to give."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

from core.data.tokenizers import Tokenizer
from core.tasks.questions.drafts import REFUSALS
from core.tasks.questions.grammar import typical_sql
from core.tasks.questions.phrasebook import Phrasebook
from core.tasks.questions.query import sql_tokens
from core.tasks.questions.reader import Read
from core.tasks.questions.reply import REASONS, explained
from core.tasks.questions.tokenizer import QuestionTokenizer, split_prompt
from core.tasks.sql.catalog import Catalog
from core.tasks.sql.database import Database
from core.tasks.wording import Answerer, Reply, Wording

# Probabilities of a whole answer: of a refusal that is final, and the least that is acted on.
SURE_TO_DECLINE, SURE_ENOUGH = 0.8, 0.05
CLEAR_LEAD = 3  # times as likely as any other answer that would do
OTHER_SAMPLES = 48


class FreeWording(Wording):
    """A tiny model reads a question tidied by its tokenizer. An open model reads it as typed."""

    reach = (
        "It answers about one table at a time: columns or whole rows, counts, totals, averages, the"
        " highest and lowest, different values, up to two conditions, per group, sorted, or the top"
        " few."
    )

    def __init__(self, catalog: Catalog, database: Database | None) -> None:
        self.catalog, self._database = catalog, database

    def question_in(self, prompt: str) -> str:
        return split_prompt(prompt)[0]

    def reply(self, model: Answerer, question: str, ids: Sequence[int] | None) -> Reply:
        """The likeliest token each time or, if unsure of that, the best of a few samples."""
        tokenizer = model.tokenizer
        asked, is_tiny = tokenizer.question(question), isinstance(tokenizer, QuestionTokenizer)
        reader = tokenizer if isinstance(tokenizer, QuestionTokenizer) else self._tokenizer
        judged = partial(self._judged, model, reader.read(question), reader.book)
        first = judged(model.answers(asked, 1, 0)[0] if ids is None else ids)
        settled = first.confidence > SURE_TO_DECLINE and (
            first.sql or first.doubt in REASONS.values()
        )
        others = [] if settled or not is_tiny else model.answers(asked, OTHER_SAMPLES, 1.2)
        replies = [first, *map(judged, set(others) - {first.ids})]
        fitting = sorted((one for one in replies if one.sql), key=lambda one: -one.confidence)
        best = fitting[0] if fitting and ids is None else first
        if not best.sql:
            return best
        if best.confidence < SURE_ENOUGH:
            why = f"It is not sure: it gives its query a chance of only {best.confidence:.0%}."
            return replace(best, sql=None, meaning=None, doubt=why)
        for rival in fitting:
            if _gist(rival) != _gist(best) and CLEAR_LEAD * rival.confidence > best.confidence:
                why = f"It is torn between two readings. {best.meaning} Or: {rival.meaning}"
                return replace(best, sql=None, meaning=None, doubt=why)
        return best

    @cached_property
    def _tokenizer(self) -> QuestionTokenizer:
        """To check the answers of a model that has its own."""
        return QuestionTokenizer(None, Phrasebook.of(self.catalog).to_json(), self._database)

    def runnable(self, tokenizer: Tokenizer, ids: Sequence[int]) -> str:
        if not isinstance(tokenizer, QuestionTokenizer):
            return tokenizer.answer_in(ids)
        answer = ids[tokenizer.answer_at(ids) :]
        return typical_sql([tokenizer.vocabulary[index] for index in answer], self.catalog)

    def is_refusal(self, answer: str) -> bool:
        return answer.partition(" ")[0] in REFUSALS

    def _judged(self, model: Answerer, read: Read, book: Phrasebook, ids: Sequence[int]) -> Reply:
        tokenizer = model.tokenizer
        start = tokenizer.answer_at(ids) or len(ids)
        confidence = math.prod(model.token_probs(ids, start))
        reply = Reply(tuple(ids), tokenizer.decode(ids[:start]), confidence)
        if not isinstance(tokenizer, QuestionTokenizer):
            return explained(
                reply, sql_tokens(tokenizer.answer_in(ids)), read, book, self._database
            )
        reply = replace(
            reply,
            ignored=tuple(read.ignored),
            respelled=tuple(read.respelled),
            stand_ins=tuple(read.stand_ins),
        )
        answer = [tokenizer.vocabulary[index] for index in ids[start:]]
        return explained(reply, answer, read, book, self._database)


def _gist(reply: Reply) -> list[str]:
    """The order of the columns makes no other reading, nor does leaving out repeated rows."""
    return sorted(str(reply.sql).replace("SELECT DISTINCT", "SELECT").split())
