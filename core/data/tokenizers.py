"""Text to token ids and back: what every tokenizer does, and those by character and by byte."""

import codecs
import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self

from core.errors import TinySQLError

MAX_PROMPT_CHARACTERS = 20_000
END_OF_TEXT = "<|endoftext|>"  # stands between the documents of a text
Record = tuple[str, ...]  # the tokens of one query, or of any other whole that a task writes
Ids = tuple[int, ...]


def answer_start(ids: Sequence[int], mark: Ids) -> int | None:
    """Where the answer begins. A mark of one token comes once; a chat's comes in every turn."""
    if len(mark) == 1:
        return ids.index(mark[0]) + 1 if mark[0] in ids else None
    ends = range(len(ids), len(mark) - 1, -1) if mark else ()
    return next((end for end in ends if tuple(ids[end - len(mark) : end]) == mark), None)


class Turn(NamedTuple):
    role: str
    text: str


class Chat(Protocol):
    def render(self, message: str) -> str:
        """The prompt that asks the model to answer `message`."""

    def render_all(self, chats: Sequence[Sequence[Turn]]) -> list[str]:
        """The same for whole conversations."""


class Tokenizer(ABC):
    kind: str
    start: int | None = None  # put in front of every prompt
    stop: int | None = None  # closes a query; None for text
    mark: Ids = ()  # ends a question: what follows it is the answer
    ends: tuple[int, ...] = ()  # end a sample: a query's `;`, or a text's end-of-text tokens
    chat: "Chat | None" = None  # an instruct model's template
    cuts_any_text = False  # or else it has only whole words
    separator = ""
    slides = False  # whether a prompt may be longer than the context

    def __init__(self, vocabulary: Sequence[str]) -> None:
        self.vocabulary = tuple(vocabulary)

    @property
    def noun(self) -> str:
        """For its tokens."""
        return self.kind

    @cached_property
    def ids(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.vocabulary)}

    @property
    def ranks(self) -> Mapping[tuple[bytes, bytes], int]:
        """If its tokens were made by joining pairs: each pair's place among the merges."""
        return {}

    def unmerged(self, index: int) -> tuple[bytes, ...]:
        """The pieces that a token was, before any merge."""
        return (self.bytes_of(index),)

    def bytes_of(self, index: int) -> bytes:
        return self.vocabulary[index].encode()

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

    def answer_at(self, ids: Sequence[int]) -> int | None:
        """None until the question has ended."""
        return answer_start(ids, self.mark)

    def one_answer(self, ids: Sequence[int], asked: int) -> Ids:
        """A model that has not learned to stop may go on to ask and answer its own questions."""
        while (start := self.answer_at(ids)) and start > asked:
            ids = ids[: start - len(self.mark)]
        return tuple(ids)

    def asked(self, ids: Sequence[int]) -> list[int]:
        """The prompt that asks what has been typed so far."""
        return [*ids, *self.mark]

    def question_in(self, ids: Sequence[int]) -> str:
        """Without its context."""
        return self.decode(ids[: self.answer_at(ids)])

    def is_finished(self, ids: Sequence[int]) -> bool:
        return self.stop in ids

    def record_start(self) -> list[int]:
        """What goes in front of a record's own tokens."""
        return self.blank_prompt()

    def with_vocabulary(self, vocabulary: Sequence[str]) -> Self:
        """The same, on a vocabulary that holds all of this one."""
        stored = self.to_json() | {"vocabulary": vocabulary}
        return type(self)(**{key: value for key, value in stored.items() if key != "kind"})

    def answer_in(self, ids: Sequence[int]) -> str:
        """The part of a record that a database could run."""
        return self.decode(ids)

    def blank_prompt(self) -> list[int]:
        """What the model reads when there is no prompt: it cannot predict from nothing."""
        return [self.ids.get("\n", 0) if self.start is None else self.start]

    def kind_of(self, token: str) -> str:
        """The group a token is shown in."""
        bare = token.strip()
        bare = bare.strip("'\"") or bare  # a quoted word is a word
        if not bare:
            return "space"
        if bare[0].isalpha():
            return "capitals" if bare[0].isupper() else "letters"
        return "digits" if bare[0].isdigit() else "symbols"

    def to_json(self) -> dict[str, Any]:
        return {"kind": self.kind, "vocabulary": self.vocabulary}


class CharacterTokenizer(Tokenizer):
    kind = "characters"
    slides = cuts_any_text = True

    def __init__(self, vocabulary: Sequence[str]) -> None:
        super().__init__(vocabulary)
        if END_OF_TEXT in self.vocabulary:
            self.ends = (self.vocabulary.index(END_OF_TEXT),)

    def cut(self, text: str) -> list[int]:
        """Of any length, and with nothing put in front."""
        return self._encode(text) if text else []

    def knowing(self, characters: Iterable[str], marks: Sequence[str] = ()) -> Self:
        """With a token for each of these that it has none for, after its own."""
        new = [token for token in (*sorted(characters), *marks) if token not in self.ids]
        return self.with_vocabulary([*self.vocabulary, *new])

    def _encode(self, text: str) -> list[int]:
        return self._look_up(self._characters(unicodedata.normalize("NFC", text)))

    def _characters(self, text: str) -> Iterable[str]:
        return re.findall(f"{re.escape(END_OF_TEXT)}|.", text, re.DOTALL) if self.ends else text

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

    def bytes_of(self, index: int) -> bytes:
        return self._pieces[index]

    def _encode(self, text: str) -> list[int]:
        spelled: list[str] = []
        for character in self._characters(text):
            parts = [bytes([byte]).decode(errors="backslashreplace") for byte in character.encode()]
            in_bytes = character != END_OF_TEXT and all(part in self.ids for part in parts)
            spelled += parts if in_bytes else [character]
        return self._look_up(spelled)

    def stream(self, ids: Iterable[int]) -> Iterator[str]:
        return codecs.iterdecode((self._pieces[index] for index in ids), "utf-8", "replace")

    def knowing(self, characters: Iterable[str], marks: Sequence[str] = ()) -> Self:
        single = sorted({bytes([byte]) for byte in "".join(characters).encode()})
        new = [one for one in (*single, *map(str.encode, marks)) if one not in self._pieces]
        return type(self)([*self._pieces, *new])

    def to_json(self) -> dict[str, Any]:
        return {"kind": self.kind, "pieces": [piece.hex() for piece in self._pieces]}
