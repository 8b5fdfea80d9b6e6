"""A token for each word and each mark of punctuation, in any language that has spaces."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

from core.data.tokenizers import Tokenizer
from core.errors import TinySQLError

START, QUESTION, ANSWER, STOP = "<s>", "<q>", "<a>", "</s>"
WORD = re.compile(r"\d+\.\d+|\w+|\S")
QUOTES = "'", '"', "`"


class WordTokenizer(Tokenizer):
    kind = "tokens"
    separator = " "

    def __init__(
        self,
        vocabulary: Sequence[str],
        stop: str,
        mark: str | None = None,
        tight: Collection[str] = (),
    ) -> None:
        """`tight` lists the joints with no space, in the answers of version 1.1's pairs."""
        super().__init__(vocabulary)
        self.start, self.stop, self.ends = self.ids[START], self.ids[stop], (self.ids[stop],)
        self.mark = () if mark is None else (self.ids[mark],)
        self._has_context = mark == ANSWER and QUESTION in self.ids
        self._own = {"stop": stop, "mark": mark, "tight": sorted(tight)}
        self._tight = set(tight)

    def _encode(self, text: str) -> list[int]:
        ids = self._words(text)
        return ids if ids[:1] == self.blank_prompt() else self.blank_prompt() + ids

    def question(self, question: str, context: str = "") -> list[int]:
        if not self.mark:
            return super().question(question, context)
        self.check_length(question + context)
        if context.strip() and not self._has_context:
            raise TinySQLError("this model was trained on questions with no context")
        marks = (START, QUESTION, ANSWER, STOP)
        ids = self.blank_prompt() + self._words(context, marks)
        ids += [self.ids[QUESTION]] if self._has_context else []
        asked = self._words(question, marks)
        if tuple(asked[-1:]) == self.mark:
            asked.pop()
        if not asked:
            raise TinySQLError("the question is empty")
        return [*ids, *asked, *self.mark]

    def question_in(self, ids: Sequence[int]) -> str:
        return super().question_in(ids).rpartition(QUESTION)[2].replace(ANSWER, "→").strip()

    def answer_in(self, ids: Sequence[int]) -> str:
        ids = ids[self.answer_at(ids) :]
        words = [self.vocabulary[i] for i in ids if self.vocabulary[i] not in (START, STOP)]
        gaps = ["" if joint in self._tight else " " for joint in joints(words)]
        return "".join(gap + word for gap, word in zip(["", *gaps], words, strict=False))

    def kind_of(self, token: str) -> str:
        return kind_of_word(token)

    def find(self, token: str) -> int:
        if (index := self.ids.get(token, self._any_case.get(token.casefold()))) is not None:
            return index
        close = difflib.get_close_matches(token[:80].casefold(), self._any_case)
        if token.isdecimal():
            numbers = [word for word in self._any_case if word.isdecimal() and len(word) < 80]
            close = sorted(numbers, key=lambda number: abs(int(number) - int(token[:80])))[:3]
        near = " or ".join(self.vocabulary[self._any_case[word]] for word in close)
        hint = f" Did you mean {near}?" if near else ""
        raise TinySQLError(
            f"“{token[:80]}” is unknown: this model has only the words it was trained on.{hint}"
        )

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | self._own

    def _words(self, text: str, never: Collection[str] = ()) -> list[int]:
        """The longest token that fits, each time: one may be several words, as 'New York' is."""
        text = " ".join(unicodedata.normalize("NFC", text).split())
        pieces, ids, at = list(WORD.finditer(text)), [], 0
        while at < len(pieces):
            for last in range(min(len(pieces), at + self._most_words) - 1, at - 1, -1):
                token = text[pieces[at].start() : pieces[last].end()]
                if token.casefold() in self._any_case and token not in never:
                    break
            ids.append(self.find(token))
            at = last + 1
        return ids

    @cached_property
    def _any_case(self) -> dict[str, int]:
        """Of two spellings, the small one: a question has `from`, and its answer `FROM`."""
        ordered = sorted(self.vocabulary, key=lambda token: not token.isupper())
        return {
            unicodedata.normalize("NFC", token).casefold(): self.ids[token] for token in ordered
        }

    @cached_property
    def _most_words(self) -> int:
        return max(len(WORD.findall(token)) for token in self.vocabulary)


def kind_of_word(token: str) -> str:
    if len(token) > 1 and token[-1] == "'":
        return "values"
    if token[-1].isdigit() and not token[0].isalpha():
        return "numbers"
    if token[0].isalnum() or (len(token) > 1 and token[0] in '_"'):
        return "keywords" if token.isupper() and len(token) > 1 else "words"
    return "symbols"


def joints(words: Iterable[str]) -> Iterator[str]:
    """What lies on either side of each gap between words, and any quote that is open there."""
    quote = ""
    for pair in pairwise(words):
        if pair[0] in QUOTES and quote in ("", pair[0]):
            quote = "" if quote else pair[0]
        yield "".join("w" if word[0].isalnum() or word[0] == "_" else word for word in pair) + quote
