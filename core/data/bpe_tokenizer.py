"""A tokenizer of byte pairs that were learned here. Ids 0 to 255 are the bytes themselves."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, Self

from core.data.bpe import BYTES, WORD, Pair, Pieces, bytes_of, merging
from core.data.tokenizers import END_OF_TEXT, ByteTokenizer

LONGEST_PIECE = 200  # bytes
# How text is cut into words. A file names one of these, since a pattern of its own could hang.
PATTERNS = {
    "whole words": WORD,
    "split at marks": re.compile(
        r"'(?:[sdmt]|ll|ve|re)| ?[^\W\d_]{1,32}| ?\d{1,32}| ?(?:[^\s\w]|_){1,32}"
        r"|\s{1,32}(?!\S)|\s{1,32}"
    ),
}


class BPETokenizer(ByteTokenizer):
    kind, noun = "learned byte pairs", "learned byte pairs"

    def __init__(
        self, merges: Sequence[Pair], marks: Sequence[str] = (), pattern: str = "whole words"
    ) -> None:
        """`marks` are tokens that no merge makes, such as the end of a text."""
        self._pattern_name, self.pattern = pattern, PATTERNS[pattern]
        pieces = [*BYTES, *(left + right for left, right in merges)]
        super().__init__([*pieces, *map(str.encode, marks)])
        self._ranks, self._marks = {pair: rank for rank, pair in enumerate(merges)}, list(marks)
        self._id_of = {piece: index for index, piece in enumerate(pieces)}
        self._cut_word = lru_cache(maxsize=200_000)(self._ids_of_word)

    @property
    def ranks(self) -> dict[Pair, int]:
        return self._ranks

    def unmerged(self, index: int) -> Pieces:
        piece = self._pieces[index]
        return tuple(BYTES[byte] for byte in piece) if piece in self._id_of else (piece,)

    def _encode(self, text: str) -> list[int]:
        ids = [index for word in self.pattern.findall(text) for index in self._cut_word(word)]
        return ids or self.blank_prompt()

    def _ids_of_word(self, word: str) -> list[int]:
        if word == END_OF_TEXT and self.ends:
            return list(self.ends)
        pieces = bytes_of(word)
        for _, fewer in merging(pieces, self._ranks):
            pieces = fewer
        return [self._id_of[piece] for piece in pieces]

    def knowing(self, characters: Iterable[str], marks: Sequence[str] = ()) -> Self:
        marks = list(dict.fromkeys([*self._marks, *marks]))
        return type(self)(list(self._ranks), marks, self._pattern_name)

    def to_json(self) -> dict[str, Any]:
        merges = [[self._id_of[piece] for piece in pair] for pair in self._ranks]
        own = {"merges": merges, "marks": self._marks, "pattern": self._pattern_name}
        return {"kind": self.kind, **own}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        pieces, merges = list(BYTES), []
        for left, right in stored["merges"]:
            if not 0 <= min(left, right) <= max(left, right) < len(pieces):
                raise ValueError("a merge names a token that is yet to be made")
            merges.append((pieces[left], pieces[right]))
            pieces.append(pieces[left] + pieces[right])
            if len(pieces[-1]) > LONGEST_PIECE:
                raise ValueError("a token is longer than any word")
        return cls(merges, stored["marks"], stored["pattern"])
