"""Questions and answers for a model whose tokenizer cuts any text, and has no marks of ours."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from core.data.tokenizers import CharacterTokenizer, Tokenizer
from core.errors import TinySQLError


class Frame(NamedTuple):
    """The text around a question: from the model's chat template, if it has one."""

    before: str
    after: str


PLAIN = Frame("Question: ", "\nAnswer:")
NO_QUESTIONS = Frame("", "")
_LAST_CHARACTERS = "a?.1"


class FramedTokenizer(Tokenizer):
    kind = "framed"

    def __init__(self, inner: CharacterTokenizer, frame: Sequence[str], stop: int) -> None:
        super().__init__(inner.vocabulary)
        self.inner, self.frame, self.chat = inner, Frame(*frame), inner.chat
        self.start, self.stop = inner.start, stop
        self.ends = tuple(dict.fromkeys([stop, *inner.ends]))
        self._gap = " " if self.frame == PLAIN else ""  # before an answer
        # A question's last character may join the frame's first in a token, so the mark is what
        # all prompts end in.
        if self.frame != NO_QUESTIONS:
            cut = inner.knowing(set(_LAST_CHARACTERS)).cut
            backwards = [cut(last.join(self.frame))[::-1] for last in _LAST_CHARACTERS]
            for tokens in zip(*backwards, strict=False):
                if len(set(tokens)) > 1:
                    break
                self.mark = (tokens[0], *self.mark)

    def prompt(self, message: str, frame: Frame | None = None) -> list[int]:
        before, after = frame or self.frame
        if self.frame == NO_QUESTIONS:
            return self.blank_prompt()
        return self._opened(self.inner.cut(before + message + after), framed=True)

    def reply(self, answer: str) -> list[int]:
        assert self.stop is not None
        ids = self.inner.cut(self._gap + answer)
        if self.frame.after.endswith("\n"):
            line = self.inner.cut("\n")
            if self.inner.decode(line + ids) != "\n" + answer:  # SentencePiece put a space first
                ids = self.inner.cut("\n" + answer)[len(line) :]
        return [*ids, self.stop]

    def question(self, question: str, context: str = "") -> list[int]:
        if not self.mark:
            return super().question(question, context)
        self.check_length(question + context)
        if not question.strip():
            raise TinySQLError("the question is empty")
        return self.prompt(message_of(question, context))

    def asked(self, ids: Sequence[int]) -> list[int]:
        return self.question(self.decode(ids).removeprefix(self.frame.before))

    def question_in(self, ids: Sequence[int]) -> str:
        asked = super().question_in(ids).removesuffix(self.frame.after)
        return asked.removeprefix(self.frame.before).rpartition("\n")[2] + " →"

    def answer_in(self, ids: Sequence[int]) -> str:
        written = [index for index in ids[self._first(ids) :] if index not in self.ends]
        return self.inner.decode(written).removeprefix(self._gap)

    def is_finished(self, ids: Sequence[int]) -> bool:
        """In a chat, the stop token ends the earlier turns too."""
        first = self._first(ids)
        return first is not None and any(index in self.ends for index in ids[first:])

    def _encode(self, text: str) -> list[int]:
        ids = self.inner.cut(text)
        if self.frame == NO_QUESTIONS:
            return ids if ids[:1] == self.blank_prompt() else self.blank_prompt() + ids
        return self._opened(ids, framed=self.frame.after in text) or self.blank_prompt()

    def stream(self, ids: Iterable[int]) -> Iterator[str]:
        return self.inner.stream(ids)

    def blank_prompt(self) -> list[int]:
        return self.inner.blank_prompt()

    def record_start(self) -> list[int]:
        return []

    def to_json(self) -> dict[str, Any]:
        own = {"inner": self.inner.to_json(), "frame": self.frame, "stop": self.stop}
        return {"kind": self.kind, **own}

    def _first(self, ids: Sequence[int]) -> int | None:
        return self.answer_at(ids) if self.mark else 1

    def _opened(self, ids: list[int], framed: bool) -> list[int]:
        """With the start token, unless a chat template has chosen to do without."""
        if self.start is None or ids[:1] == [self.start]:
            return ids
        by_template = framed and self.frame != PLAIN
        if by_template and self.inner.cut(self.frame.before)[:1] != [self.start]:
            return ids
        return [self.start, *ids]


def message_of(question: str, context: str) -> str:
    return f"{context.strip()}\n\n{question.strip()}".strip()
