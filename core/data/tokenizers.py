"""Text to token ids and back: by SQL word, by character, or by byte."""

import codecs
import difflib
import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from core.data.dialects import DIALECTS, FIRST_RELEASE
from core.data.lexer import KEYWORDS, START, STOP, is_name, lex, quote_value, unquote
from core.errors import TinySQLError

MAX_PROMPT_CHARACTERS = 20_000
NUMBER = re.compile(r"-?\d+(\.\d+)?")


class Tokenizer(ABC):
    kind: str
    start: int | None = None  # put in front of every prompt
    stop: int | None = None  # closes a query; None for text
    end: int | None = None  # ends a sample: a query's `;`, or a text's end-of-text token
    separator = ""
    slides = False  # whether a prompt may be longer than the context

    def __init__(self, vocabulary: Sequence[str]) -> None:
        self.vocabulary = tuple(vocabulary)

    @cached_property
    def ids(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.vocabulary)}

    def encode(self, text: str) -> list[int]:
        if len(text) > MAX_PROMPT_CHARACTERS:
            raise TinySQLError(f"a prompt may have at most {MAX_PROMPT_CHARACTERS:,} characters")
        return self._encode(text.encode(errors="replace").decode())  # no lone surrogates

    @abstractmethod
    def _encode(self, text: str) -> list[int]: ...

    def find(self, token: str) -> int:
        if token not in self.ids:
            raise TinySQLError(f"{token!r} is not a token of this model")
        return self.ids[token]

    def decode(self, ids: Iterable[int]) -> str:
        return "".join(self.stream(ids))

    def stream(self, ids: Iterable[int]) -> Iterator[str]:
        """The text in pieces, each as soon as it is whole."""
        gap = ""
        for place, index in enumerate(ids):
            if place or index != self.start:
                yield gap + self.vocabulary[index]
                gap = self.separator

    def blank_prompt(self) -> list[int]:
        """What the model reads when there is no prompt: it cannot predict from nothing."""
        return [self.ids.get("\n", 0) if self.start is None else self.start]

    def kind_of(self, token: str) -> str:
        """The group a token is shown in."""
        bare = token.strip()
        if not bare:
            return "space"
        if bare[0].isalpha():
            return "capitals" if bare[0].isupper() else "letters"
        return "digits" if bare[0].isdigit() else "symbols"

    def to_json(self) -> dict[str, Any]:
        return {"kind": self.kind, "vocabulary": self.vocabulary}


class WordTokenizer(Tokenizer):
    kind = "words"
    separator = " "

    def __init__(self, vocabulary: Sequence[str]) -> None:
        super().__init__(vocabulary)
        self.start = self.ids[START]
        self.stop = self.end = self.ids[STOP]

    def _encode(self, text: str) -> list[int]:
        """The vocabulary may come from files in any dialect, so a prompt may be in any too."""
        faults = []
        subscripts = ["postgres"] * ("[" in self.ids)  # elsewhere, [this] is a name
        for dialect in (*subscripts, *DIALECTS, FIRST_RELEASE):
            try:
                return self._look_up(lex(unicodedata.normalize("NFC", text), dialect))
            except TinySQLError as fault:
                faults.append(fault)
        raise faults[0]

    def _look_up(self, words: list[str]) -> list[int]:
        if words[:1] != [START]:
            words.insert(0, START)
        return [self.find(word) for word in words]

    def kind_of(self, token: str) -> str:
        if token in KEYWORDS:
            return "keywords"
        if is_name(token):
            return "names"
        if token[-1] in "'\"":
            return "values"
        return "numbers" if token[-1].isdigit() else "symbols"

    @cached_property
    def _spellings(self) -> dict[str, int]:
        """Other ways to type each token: SQL ignores the case and quoting of a name."""
        spellings: dict[str, int] = {}
        keywords_last = sorted(self.ids.items(), key=lambda item: item[0] in KEYWORDS)
        for token, index in keywords_last:
            composed = unicodedata.normalize("NFC", token)
            spellings.setdefault(unquote(composed).lower() if is_name(token) else composed, index)
        return spellings

    def find(self, token: str) -> int:
        if token in self.ids or not token:
            return super().find(token)
        bare = unquote(token)
        readings = [bare.lower()] if is_name(token) else [token]
        if token[0] == '"':  # as in SQLite: a name if there is one, and otherwise a value
            readings = [bare.lower(), quote_value(bare)]
        for reading in readings:
            if reading in self._spellings:
                return self._spellings[reading]
        hint = f" Did you mean {' or '.join(near)}?" if (near := self._near(bare[:80])) else ""
        raise TinySQLError(f"{token[:80]} is not in this model's vocabulary.{hint}")

    def _near(self, word: str) -> list[str]:
        numbers = [token for token in self.vocabulary if NUMBER.fullmatch(token)]
        if numbers and NUMBER.fullmatch(word):
            return sorted(numbers, key=lambda number: abs(float(number) - float(word)))[:3]
        by_bare = {unquote(token).lower(): token for token in self.vocabulary}
        return [by_bare[match] for match in difflib.get_close_matches(word.lower(), by_bare)]


class CharacterTokenizer(Tokenizer):
    kind = "characters"
    slides = True

    def _encode(self, text: str) -> list[int]:
        return self._look_up(unicodedata.normalize("NFC", text))

    def _look_up(self, tokens: Iterable[str]) -> list[int]:
        try:
            return [self.ids[token] for token in tokens] or self.blank_prompt()
        except KeyError as error:
            unknown = error.args[0]
            near = (unknown.swapcase(), unicodedata.normalize("NFD", unknown)[0])
            hint = next((f" Did you mean {token!r}?" for token in near if token in self.ids), "")
            raise TinySQLError(f"{unknown!r} is not in this model's vocabulary.{hint}") from None


class ByteTokenizer(CharacterTokenizer):
    """Tokens that are bytes of UTF-8. A piece of a character is spelled like `\\xe2`."""

    kind = "bytes"

    def __init__(self, pieces: Sequence[bytes]) -> None:
        super().__init__([piece.decode(errors="backslashreplace") for piece in pieces])
        self._pieces = pieces

    def _encode(self, text: str) -> list[int]:
        spelled: list[str] = []
        for character in text:
            parts = [bytes([byte]).decode(errors="backslashreplace") for byte in character.encode()]
            spelled += parts if all(part in self.ids for part in parts) else [character]
        return self._look_up(spelled)

    def stream(self, ids: Iterable[int]) -> Iterator[str]:
        return codecs.iterdecode((self._pieces[index] for index in ids), "utf-8", "replace")


def tokenizer_from_json(stored: dict[str, Any]) -> Tokenizer:
    kinds = {WordTokenizer.kind: WordTokenizer, CharacterTokenizer.kind: CharacterTokenizer}
    tokenizer: Tokenizer = kinds[stored["kind"]](stored["vocabulary"])
    return tokenizer
