"""The tokens of a tiny model that answers questions: tidied words, placeholders and SQL."""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

from core.data.words import START, WordTokenizer
from core.errors import TinySQLError
from core.tasks.questions.drafts import REFUSALS
from core.tasks.questions.phrasebook import Phrasebook
from core.tasks.questions.query import KEYWORDS, SYMBOLS
from core.tasks.questions.reader import BY_ENDING, NUMBERS, TEXT, WORD, Read, Reader
from core.tasks.questions.values import Values, sampled, stored
from core.tasks.sql.database import Database

MARK, STOP, VALUE = "?", ";", "<value>"
_ANSWERED = re.compile(rf"\?\s*(?=$|(?i:select)\b|{'|'.join(REFUSALS)})")


class QuestionTokenizer(WordTokenizer):
    kind, noun = "questions", "words, placeholders and SQL tokens"

    def __init__(
        self,
        vocabulary: Sequence[str] | None,
        phrasebook: dict[str, Any],
        database: Database | None = None,
    ) -> None:
        self.book = Phrasebook.from_json(phrasebook)
        self.reader = Reader(self.book)
        self.database = database  # where values beyond the sample are looked up
        super().__init__(vocabulary or sorted(self.kinds), STOP, MARK)

    @cached_property
    def kinds(self) -> dict[str, str]:
        tables = self.book.catalog.tables
        flags = (term.flag or () for topic in self.book.topics for term in topic.terms)
        stand_ins = [*self.reader.placeholders.values(), TEXT, WORD, *BY_ENDING.values()]
        groups = {
            "keywords": KEYWORDS,
            "tables": [table.token for table in tables],
            "columns": [column.token for table in tables for column in table.columns],
            "values": [VALUE, *NUMBERS, "1", *(literal for flag in flags for literal in flag)],
            "symbols": [*SYMBOLS, MARK, START],
            "refusals": REFUSALS,
            "placeholders": stand_ins,
            "words": sorted(self.book.known_words),
        }
        kinds: dict[str, str] = {}
        for kind, tokens in groups.items():
            kinds |= {token: kind for token in tokens if token not in kinds}
        return kinds

    def read(self, question: str) -> Read:
        return self.reader.read(question, self._all_values)

    def question(self, question: str, context: str = "") -> list[int]:
        self.check_length(question + context)
        if context.strip():
            raise TinySQLError("this model was trained on questions with no context")
        if not (ids := self._tidied(question)):
            raise TinySQLError("the question is empty")
        return [*self.blank_prompt(), *ids, *self.mark]

    def _encode(self, text: str) -> list[int]:
        question, answer = split_prompt(text.strip().removeprefix(START))
        ids = [*self.blank_prompt(), *self._tidied(question)]
        return ids if answer is None else [*ids, *self.mark, *self._sql(answer)]

    def _tidied(self, question: str) -> list[int]:
        """Tokens that were decoded from a prompt are taken as they stand."""
        tokens = re.findall(r"<[^\s<>=][^<>]*>|\S+", question)
        was_decoded = any(len(token) > 2 and token[0] + token[-1] == "<>" for token in tokens)
        if not (was_decoded and set(tokens) <= self.ids.keys() - {MARK, STOP}):
            tokens = self.read(question).tokens
        return [self.ids[token] for token in tokens]

    def _sql(self, text: str) -> list[int]:
        """Here `from` is the keyword, and not the word of a question."""
        tokens = re.findall(r"`[^`]*`|'[^']*'|<[\w-]+>|[!<>]=|\w+|\S", text)
        names = {t.casefold(): t for t, kind in self.kinds.items() if kind != "words"}
        return [self.find(names.get(token.casefold(), token)) for token in tokens]

    @cached_property
    def _all_values(self) -> Values:
        catalog = self.book.catalog
        found = [*sampled(catalog), *(stored(catalog, self.database) if self.database else ())]
        return Values(dict.fromkeys(found), self.book.lexicon["aliases"]["values"])

    def with_vocabulary(self, vocabulary: Sequence[str]) -> Self:
        return type(self)(vocabulary, self.book.to_json(), self.database)

    def to_json(self) -> dict[str, Any]:
        return {"kind": self.kind, "vocabulary": self.vocabulary, "phrasebook": self.book.to_json()}


def split_prompt(text: str) -> tuple[str, str | None]:
    """The question, and the answer so far: None until the question has ended in its mark."""
    if found := _ANSWERED.search(text):
        return text[: found.start()].strip(), text[found.end() :]
    return text.strip(), None
