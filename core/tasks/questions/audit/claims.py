"""A question's words, and which of them a query has laid claim to."""

import tomllib
from collections.abc import Collection, Iterable
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from core.tasks.questions.audit.lookups import Lookups
from core.tasks.questions.english import words
from core.tasks.questions.names import parts
from core.tasks.questions.phrasebook import Phrasebook, Term
from core.tasks.questions.query import Query
from core.tasks.questions.reader import Said
from core.tasks.questions.templates import phrases_in
from core.tasks.sql.catalog import Column
from core.tasks.sql.lexer import unquote

_WRITTEN = tomllib.loads(Path(__file__).with_name("cues.toml").read_text("utf-8"))
CUES = {name: set(words(text)) for name, text in _WRITTEN.items()}
LONGEST_NAME = 6  # words


class Unaccounted(Exception):
    """Why the query is not the answer, in a sentence."""


class Mention(NamedTuple):
    places: range
    terms: list[Term]  # the columns that go by these words
    is_table: bool


class Claims:
    def __init__(self, said: list[Said], query: Query, book: Phrasebook, lookups: Lookups) -> None:
        self.said, self.query, self.book, self.lookups = said, query, book, lookups
        self.words = [one.word for one in said]
        self.topic = next(topic for topic in book.topics if topic.table.name == query.table.name)
        self.terms = {term.columns[0]: term for term in self.topic.terms if len(term.columns) == 1}
        self.conditions = [*query.where, *filter(None, [query.having])]
        self.items = [*query.select, *(one.item for one in self.conditions)]
        self.items += [query.order] if query.order else []
        self.columns = {item.column for item in self.items if item.column} | set(query.group)
        self.mentions = self._mentions()
        self.claimed: set[int] = set()
        self._spent: set[int] = set()  # numbers and values: each serves once

    def word(self, at: int) -> str:
        return self.words[at] if 0 <= at < len(self.words) else ""

    def find(self, wanted: Collection[str]) -> list[int]:
        return [at for at, word in enumerate(self.words) if word in wanted]

    def unclaimed(self, wanted: Collection[str]) -> list[int]:
        return [at for at in self.find(wanted) if at not in self.claimed]

    def claim(self, wanted: Collection[str]) -> bool:
        self.claimed.update(found := self.find(wanted))
        return bool(found)

    def claim_literal(self, literal: str) -> int | None:
        """Where the question gives this number or value."""
        for at, one in enumerate(self.said):
            spellings = [one.typed, one.number or one.typed] if one.number or one.value else []
            if one.value:
                spellings += chain([one.value.typed], *one.value.holders.values())
            if at not in self._spent and unquote(literal) in spellings:
                self._spent.add(at)
                # A value that is also an ordinary word has that word before it.
                self.claimed.update(n for n in range(at + 1) if self.said[n].start == one.start)
                return at
        return None

    def own(self, term: Term, *roles: str) -> list[range]:
        """Where the question has one of a column's own wordings, such as "oldest" for an age."""
        wordings = [term.own[role] for role in roles if role in term.own]
        phrases = [self.tidy(phrase) for one in wordings for phrase in phrases_in([one])]
        return [
            range(at, at + len(phrase))
            for phrase in filter(None, phrases)
            for at in range(len(self.words))
            if tuple(self.words[at : at + len(phrase)]) == phrase
        ]

    def is_used(self, term: Term) -> bool:
        return set(term.columns) <= self.columns

    def mentions_of(self, column: Column) -> list[Mention]:
        return [one for one in self.mentions if any(column in term.columns for term in one.terms)]

    def require_mention(self, column: Column) -> None:
        """By words that could mean no column that the query does without."""
        term, mentions = self.terms[column], self.mentions_of(column)
        unused = [one for one in self.terms if one not in self.columns]
        telling = set(parts(column.name)) - name_words(unused) - CUES["glue"] - self.table_words
        rivals = [[t.columns[0] for t in one.terms if not self.is_used(t)] for one in mentions]
        said = set(self.words) - self.table_words
        # "The name of the song", where there is a song_name too.
        fuller = [one for one in unused if name_words([column]) < name_words([one]) <= said]
        if not fuller and (not all(rivals) or self.own(term, *term.own) or self.find(telling)):
            return
        if others := fuller or [other for some in rivals for other in some]:
            raise Unaccounted(f"It cannot tell whether you mean {column.name} or {others[0].name}.")
        raise Unaccounted(f"It would use {column.name}, which the question does not mention.")

    @property
    def table_words(self) -> set[str]:
        return {word for phrase in self.topic.phrases for word in words(phrase)}

    def tidy(self, phrase: str) -> tuple[str, ...]:
        return tuple(word for word in words(phrase) if word not in self.book.small)

    def _mentions(self) -> list[Mention]:
        """The longest name at each place."""
        named: dict[tuple[str, ...], list[Term]] = {}
        for term in self.topic.terms:
            for text in set(term.phrases):
                named.setdefault(self.tidy(text), []).append(term)
        table = set(map(self.tidy, self.topic.phrases))
        found, at = [], 0
        while at < len(self.words):
            phrases = (tuple(self.words[at : at + n]) for n in range(LONGEST_NAME, 0, -1))
            phrase = next((one for one in phrases if one in named or one in table), ())
            if (
                self.words[at : at + 2] == ["number", "of"]
                and self.word(at + 2) in self.table_words
            ):
                phrase = ()  # the number of flights is no flight number
            if phrase:
                places = range(at, at + len(phrase))
                found.append(Mention(places, named.get(phrase, []), phrase in table))
            at += len(phrase) or 1
        return found


def name_words(columns: Iterable[Column]) -> set[str]:
    return {word for column in columns for word in parts(column.name)}
