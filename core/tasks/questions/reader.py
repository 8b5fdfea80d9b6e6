"""Tidying a question into the tokens that a tiny model reads.

Words are made small and singular, and the smallest are dropped. A number becomes <number1>, a value
becomes the names of the columns that hold it, and any other word that it has no token for becomes
<word>. Nothing here chooses a table, a column or a clause.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

from core.tasks.questions import english
from core.tasks.questions.names import parts
from core.tasks.questions.phrasebook import Phrasebook
from core.tasks.questions.values import Holders, Values, sampled

NUMBERS = tuple(f"<number{count}>" for count in range(1, 5))
TEXT = "<text>"  # in quotes or with a capital, but not in the database
WORD = "<word>"
BY_ENDING = {"ed": "<word-ed>", "ing": "<word-ing>", "est": "<word-est>"}
MOST_HOLDERS = 4


class Value(NamedTuple):
    typed: str
    holders: Holders  # none, if the database does not have it
    sure: bool  # or else it is also an ordinary word, as "high" is


class Said(NamedTuple):
    """A word, a number or a value of the question. The smallest words are left out."""

    word: str  # as it was understood. Empty for a number or a value
    typed: str
    start: int  # in the question
    opens: bool  # whether it begins a clause
    number: str | None = None
    value: Value | None = None


@dataclass
class Read:
    said: list[Said] = field(default_factory=list)
    tokens: list[str] = field(default_factory=list)
    numbers: list[str] = field(default_factory=list)
    values: list[Value] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    respelled: list[tuple[str, str]] = field(default_factory=list)
    stand_ins: list[tuple[str, str]] = field(default_factory=list)


class Reader:
    def __init__(self, book: Phrasebook) -> None:
        self.book, self._known, self._small = book, book.known_words, book.small
        self.values = Values(sampled(book.catalog), book.lexicon["aliases"]["values"])
        tables, shared = book.catalog.tables, Counter(book.column_names)
        reserved = {TEXT, WORD, "<s>", "<value>", *NUMBERS}
        self.placeholders = {
            (t.name, c.name): f"<{t.name}.{c.name}>"
            if shared[c.name] > 1 or f"<{c.name}>" in reserved
            else f"<{c.name}>"
            for t in tables
            for c in t.columns
            if c.kind == "text"
        }
        names = [*book.column_names, *(table.name for table in tables)]
        self._run_together = {english.tidy("".join(parts(name))): parts(name) for name in names}
        # Of a column in millions, "2 million" is 2.
        named = {word for name in names for word in parts(name)}
        self._scales = {word: by for word, by in english.SCALES.items() if word not in named}
        self._respelled = lru_cache(maxsize=5000)(self._nearest_word)

    def read(self, question: str, values: Values | None = None, to_audit: bool = True) -> Read:
        """`values` are all of the database's, where the catalog has only a sample."""
        text, read, at = english.normal(question), Read(), 0
        pieces = english.pieces(text)
        said, quoted = [piece.word for piece in pieces], english.quoted(text)
        capitals_tell = sum(map(str.islower, text.split())) > len(pieces) / 4
        while at < len(pieces):
            word, start, end = pieces[at]
            typed, taken = text[start:end], 1
            quote = next((s for s in quoted if s[0] <= start < s[1]), None) if quoted else None
            opens = not at or text[pieces[at - 1].end : start].strip()[:1] in (".", "?", "!")
            marked = bool(quote) or (capitals_tell and typed[0].isupper() and not opens)
            before = len(read.tokens), len(read.values), len(read.numbers)
            understood = None  # if that is not what the tokens say
            if found := self._value_at(said, at, values, typed, marked):
                taken, holders = found
                typed = text[start : pieces[at + taken - 1].end]
                self._add_value(read, typed, said[at : at + taken], holders, bool(quote))
            elif named := self._numbered_name(said, at):
                read.tokens += named
            elif number := english.number_at(said, at, self._scales):
                taken = number[1]
                self._add_number(read, text[start : pieces[at + taken - 1].end], number[0])
            elif word + "".join(said[at + 1 : at + 2]) in self._compounds and at + 1 < len(said):
                read.tokens.append(word + said[at + 1])  # "home town"
                taken = 2
            elif quote and word not in self.book.name_words:
                taken = sum(piece.start < quote[1] for piece in pieces[at:])
                self._add_value(read, text[slice(*quote)], [], {}, True)
            elif word in self._known:
                read.tokens.append(word)
            elif word in self._run_together:
                read.tokens += [part for part in self._run_together[word] if part in self._known]
            elif word in self._small:
                pass
            elif near := self._respelled(word):
                read.respelled.append((typed, near))
                if found := self._value_at([near], 0, None, near, False):
                    self._add_value(read, typed, [near], found[1], False)
                else:
                    read.tokens.append(near)
                # "Returned" may be a condition, where "return" is only a way to ask.
                if english.root(word) == english.root(near) and near not in self.book.name_words:
                    understood = [word]
            elif marked:
                while at + taken < len(pieces) and self._goes_on(text, pieces, at + taken):
                    taken += 1
                self._add_value(read, text[start : pieces[at + taken - 1].end], [], {}, True)
            else:
                read.ignored.append(typed)
                ending = next((end for end in BY_ENDING if word[3:].endswith(end)), "")
                read.tokens.append(BY_ENDING.get(ending, WORD))
                understood = [word]
            typed = text[start : pieces[at + taken - 1].end]
            at += taken
            if not to_audit:
                continue
            begun = read.said[-1].start if read.said else 0
            clause = bool(re.search(r"[.,?!;] |\band\b", text[begun:start]))
            new = [token for token in read.tokens[before[0] :] if token in self._known]
            value, figure = read.values[before[1] :], read.numbers[before[2] :]
            read.said += [
                Said(one, typed, start, clause) for one in (new if value else understood or new)
            ]
            if value or figure or (word not in self._small and not new and not understood):
                given = next(iter(figure), None), next(iter(value), None)
                read.said.append(Said("", typed, start, clause, *given))
        return read

    def _numbered_name(self, said: list[str], at: int) -> list[str]:
        """The words of a name such as Q2 or week 1, whose number is no amount."""
        if not self.book.lexicon["names"].get("numbered") or said[at].isalpha():
            return []
        if not said[at].isdecimal():
            return list(split) if (split := parts(said[at])) in self._pairs else []
        beside = {tuple(said[max(0, at - 1) : at + 1]), tuple(said[at : at + 2])}
        return [said[at]] if beside & self._pairs else []

    @cached_property
    def _pairs(self) -> set[tuple[str, ...]]:
        """Of words side by side in a column's name, one of which is a number."""
        pairs = (pair for name in self.book.column_names for pair in pairwise(parts(name)))
        return {
            pair for pair in pairs if any(map(str.isdecimal, pair)) and set(pair) <= self._known
        }

    def _value_at(
        self, said: list[str], at: int, values: Values | None, typed: str, marked: bool
    ) -> tuple[int, Holders] | None:
        for length, holders in (values or self.values).at(said, at):
            these = said[at : at + length]
            if not all(word in self._known or word in self._small for word in these):
                return length, holders
            if all(word in self._small or len(word) <= 2 for word in these):  # "in", and Indiana
                if any(typed in spellings for spellings in holders.values()) and (at or marked):
                    return length, holders
                if marked and typed != "I":
                    return length, holders
            # Training has met those of the sample as ordinary words too, but not the rest.
            elif marked or any(length == known for known, _ in self.values.at(said, at)):
                return length, holders
        return None

    def _add_value(
        self, read: Read, typed: str, said: list[str], holders: Holders, quoted: bool
    ) -> None:
        ordinary = not quoted and all(word in self._known or word in self._small for word in said)
        if ordinary:
            read.tokens += [word for word in said if word in self._known]
        tokens = [self.placeholders[place] for place in holders][:MOST_HOLDERS] or [TEXT]
        read.tokens += tokens
        read.values.append(Value(typed, holders, not ordinary))
        read.stand_ins.append((typed, " ".join(tokens)))

    def _add_number(self, read: Read, typed: str, number: str) -> None:
        if len(read.numbers) == len(NUMBERS):
            read.ignored.append(typed)
            return
        read.tokens.append(NUMBERS[len(read.numbers)])
        read.stand_ins.append((typed, read.tokens[-1]))
        read.numbers.append(number)

    def _goes_on(self, text: str, pieces: list[english.Piece], at: int) -> bool:
        """Whether this word belongs to the same name as the one before."""
        gap = text[pieces[at - 1].end : pieces[at].start]
        return text[pieces[at].start].isupper() and gap in (" ", "-")

    def _nearest_word(self, word: str) -> str | None:
        """Another form of a known word, a name in full, or a slip of the keys."""
        if any(word in strays for strays in self.book.unknown_words.values()):
            return None
        if near := self._by_root.get(english.root(word)):
            return near
        for short in self._abbreviations:
            if english.is_short_for(short, word):
                return short
        if word in self._real_words:
            return None
        return next((known for known in self._spellings if english.is_a_slip(word, known)), None)

    @cached_property
    def _spellings(self) -> list[str]:
        """Names come first, since they are what a question is about."""
        names = sorted(self.book.name_words & self._known)
        return [*names, *self.values.single_words, *sorted(self._known)]

    @cached_property
    def _abbreviations(self) -> list[str]:
        """Words of the names that may be cut short, since they are no words that it knows of."""
        return sorted(self.book.name_words & self._known - self._real_words)

    @cached_property
    def _by_root(self) -> dict[str, str]:
        return {english.root(word): word for word in reversed(self._spellings) if len(word) > 2}

    @cached_property
    def _real_words(self) -> set[str]:
        """So that height is not taken for a slip of weight."""
        return set(english.words(str(self.book.lexicon)))

    @cached_property
    def _compounds(self) -> set[str]:
        return {word for word in self.book.name_words & self._known if len(word) > 5}
