"""Text to token ids and back: what every tokenizer does, and those by character and by byte."""

import codecs
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from core.errors import TinySQLError

MAX_PROMPT_CHARACTERS = 20_000
Record = tuple[str, ...]  # the tokens of one query, or of any other whole that a task writes


class Tokenizer(ABC):
    kind: str
    start: int | None = None  # put in front of every prompt
    stop: int | None = None  # closes a query; None for text
    mark: int | None = None  # ends a question: what follows it is the answer
    ends: tuple[int, ...] = ()  # end a sample: a query's `;`, or a text's end-of-text tokens
    chat: Callable[[str], str] | None = None  # wraps a message as an instruct model expects it
    separator = ""
    slides = False  # whether a prompt may be longer than the context

    def __init__(self, vocabulary: Sequence[str]) -> None:
        self.vocabulary = tuple(vocabulary)

    @cached_property
    def ids(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.vocabulary)}

    @staticmethod
    def check_length(text: str) -> None:
        if len(text) > MAX_PROMPT_CHARACTERS:
            raise TinySQLError(f"a prompt may have at most {MAX_PROMPT_CHARACTERS:,} characters")

    def encode(self, text: str) -> list[int]:
        self.check_length(text)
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

    def question(self, question: str, context: str = "") -> list[int]:
        """The prompt that asks it."""
        raise TinySQLError("this model answers no questions: train one with --task ask or --pairs")

    def answer_in(self, ids: Sequence[int]) -> str:
        """The part of a record that a database could run."""
        return self.decode(ids)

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
