"""Words as tokens, with nothing lost between them: any text decodes to itself.

Most gaps need no token, since a file nearly always has the same gap at the same kind of joint: a
space between two words, and none before a comma. Only a gap that is not the usual one is a token.
"""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import regex

from core.data.words import ANSWER, QUESTION, QUOTES, START, STOP, WordTokenizer
from core.errors import TinySQLError

NO_GAP = "<nospace>"  # the token for no gap, where there usually is one
EDGE = ""  # stands for the word before a text's first, and after its last
# Chinese, Japanese, Thai and their like put no spaces between words, so each character is a token.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=Complex_Context}]"
UNSPACED = regex.compile(_UNSPACED)
_WORDS = regex.compile(rf"(\d+\.\d+|[\w--{_UNSPACED}]+|\S\p{{M}}*)", regex.VERSION1)
_SPACE = regex.compile(r"\s+")
_LETTER = regex.compile(r"\w")


class _Cut(NamedTuple):
    words: list[str]
    gaps: list[str]  # before, between and after them
    joints: list[str]  # one for each gap


class Spacing(NamedTuple):
    gaps: Mapping[str, Sequence[str]]  # joint -> the gaps that a file has there, the usual first

    @classmethod
    def learned(cls, texts: Sequence[str]) -> tuple["Spacing", list[list[str]]]:
        """From these texts; and the tokens of each."""
        cut = {text: _cut(text) for text in dict.fromkeys(texts)}
        counts: Counter[tuple[str, str]] = Counter()
        for one in cut.values():
            counts.update(zip(one.joints, one.gaps, strict=True))
        gaps = defaultdict(list)
        for (joint, gap), _ in counts.most_common():
            gaps[joint].append(gap)
        spacing = cls(dict(gaps))
        tokens = {text: spacing.tokens(one) for text, one in cut.items()}
        return spacing, [tokens[text] for text in texts]

    def tokens(self, text: _Cut) -> list[str]:
        """A gap that the file never has at its joint is taken for the usual one."""
        tokens, known = [], self.gaps
        for joint, gap, word in zip(text.joints, text.gaps, [*text.words, EDGE], strict=True):
            if joint in known and gap != known[joint][0] and gap in known[joint]:
                tokens.append(gap or NO_GAP)
            tokens.append(word)
        return tokens[:-1]

    def usual(self, before: str, after: str, quote: str) -> str:
        if known := self.gaps.get(_joint(before, after, quote)):
            return known[0]
        return " " if before and after else ""


class SpacingTokenizer(WordTokenizer):
    """For pairs: `context <q> question <a> answer </s>`. Each part has its own usual gaps."""

    kind = "words and gaps"

    def __init__(
        self,
        vocabulary: Sequence[str],
        gaps: Mapping[str, Mapping[str, Sequence[str]]],
        usual_context: str = "",
    ) -> None:
        """`usual_context` stands in where none is given: every pair had it."""
        super().__init__(vocabulary, STOP, ANSWER)
        self._gaps, self._usual_context = gaps, usual_context
        self._first = "context" if "context" in gaps else "question"

    def _encode(self, text: str) -> list[int]:
        text, marked, answer = text.lstrip().removeprefix(START).partition(ANSWER)
        ids = self.blank_prompt()
        if self._first == "context":
            context, asked, text = text.partition(QUESTION)
            if not asked and (marked or not self._may_open_context(context)):
                context, asked, text = self._usual_context, QUESTION, context
            ids += self._ids("context", context.strip())
            ids += [self.ids[QUESTION]] if asked else []
        ids += self._ids("question", text.strip())
        if not marked:
            return ids
        ids.append(self.ids[ANSWER])
        answer = answer.removeprefix(" ")
        if not answer.rstrip().endswith(STOP):
            return ids + self._ids("answer", answer, whole=False)
        answer = answer.rstrip().removesuffix(STOP).removesuffix(" ")
        return [*ids, *self._ids("answer", answer), self.ids[STOP]]

    def question(self, question: str, context: str = "") -> list[int]:
        self.check_length(question + context)
        if not question.strip():
            raise TinySQLError("the question is empty")
        ids = self.blank_prompt()
        if self._first == "context":
            ids += self._ids("context", context.strip() or self._usual_context)
            ids.append(self.ids[QUESTION])
        elif context.strip():
            raise TinySQLError("this model was trained on questions with no context")
        return [*ids, *self._ids("question", question.strip()), self.ids[ANSWER]]

    def stream(self, ids: Iterable[int]) -> Iterator[str]:
        space = ""  # sets a mark apart from the text on either side
        for piece, is_mark in self._pieces(ids, self._first):
            if piece:
                yield f" {piece}" if is_mark else space + piece
                space = " " if is_mark else ""

    def answer_in(self, ids: Sequence[int]) -> str:
        ids = ids[self.answer_at(ids) :]
        return "".join(piece for piece, _ in self._pieces(ids, "answer") if piece != STOP)

    def kind_of(self, token: str) -> str:
        return "gaps" if is_gap(token) else super().kind_of(token)

    def to_json(self) -> dict[str, Any]:
        own = {"gaps": self._gaps, "usual_context": self._usual_context}
        return {"kind": self.kind, "vocabulary": self.vocabulary, **own}

    def _may_open_context(self, text: str) -> bool:
        return not self._usual_context or self._usual_context.startswith(text.strip())

    def _ids(self, role: str, text: str, whole: bool = True) -> list[int]:
        tokens = Spacing(self._gaps[role]).tokens(_cut(unicodedata.normalize("NFC", text)))
        if not whole and tokens[-1:] == [NO_GAP]:
            tokens.pop()
        # A gap may be in no record that was short enough to keep.
        return [self.find(token) for token in tokens if token in self.ids or not is_gap(token)]

    def _pieces(self, ids: Iterable[int], role: str) -> Iterator[tuple[str, bool]]:
        """Each token's text with the gap before it, and whether it is a mark."""
        before, quote, gap_given = EDGE, "", False
        for index in ids:
            token, spacing = self.vocabulary[index], Spacing(self._gaps.get(role, {}))
            if token == START:
                continue
            if is_gap(token):
                yield "" if token == NO_GAP else token, False
                gap_given = True
            elif token in (QUESTION, ANSWER, STOP):
                yield "" if gap_given else spacing.usual(before, EDGE, quote), False
                yield token, True
                role = "question" if token == QUESTION else "answer"
                before, quote, gap_given = EDGE, "", False
            else:
                yield "" if gap_given else spacing.usual(before, token, quote), False
                yield token, False
                before, quote, gap_given = token, _open_after(token, quote), False


def is_gap(token: str) -> bool:
    return token == NO_GAP or _SPACE.fullmatch(token) is not None


def _cut(text: str) -> _Cut:
    parts = _WORDS.split(text)
    words, joints, before, quote = parts[1::2], [], EDGE, ""
    for word in (*words, EDGE):
        joints.append(_joint(before, word, quote))
        before = word
        if word in QUOTES:
            quote = _open_after(word, quote)
    return _Cut(words, parts[::2], joints)


@lru_cache(maxsize=100_000)
def _joint(before: str, after: str, quote: str) -> str:
    """What lies on either side of a gap, and any quote that is open there."""
    return f"{_sort_of(before)} {_sort_of(after)} {quote}"


@lru_cache(maxsize=100_000)
def _sort_of(word: str) -> str:
    if not _LETTER.match(word):
        return word
    if UNSPACED.match(word):
        return "character"
    if word[0].isdigit():
        return "number"
    return "capitals" if word.isupper() else "word"


def _open_after(word: str, quote: str) -> str:
    if word == quote:
        return ""
    return word if word in QUOTES and not quote else quote
