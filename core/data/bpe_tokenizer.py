"""A tokenizer of byte pairs that were learned here. Ids 0 to 255 are the bytes themselves."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, Self

from core.data.bpe import BYTES, WORD, Pair, Pieces, bytes_of, merging
from core.data.tokenizers import ByteTokenizer

LONGEST_PIECE = 200  # bytes


class BPETokenizer(ByteTokenizer):
    kind, noun = "learned byte pairs", "learned byte pairs"

    def __init__(self, merges: Sequence[Pair], marks: Sequence[str] = ()) -> None:
        """`marks` are tokens that fine-tuning has added, and that no text is cut into."""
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
        ids = [index for word in WORD.findall(text) for index in self._cut_word(word)]
        return ids or self.blank_prompt()

    def _ids_of_word(self, word: str) -> list[int]:
        pieces = bytes_of(word)
        for _, fewer in merging(pieces, self._ranks):
            pieces = fewer
        return [self._id_of[piece] for piece in pieces]

    def knowing(self, characters: Iterable[str], marks: Sequence[str] = ()) -> Self:
        return type(self)(list(self._ranks), list(dict.fromkeys([*self._marks, *marks])))

    def to_json(self) -> dict[str, Any]:
        merges = [[self._id_of[piece] for piece in pair] for pair in self._ranks]
        return {"kind": self.kind, "merges": merges, "marks": self._marks}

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
        return cls(merges, stored["marks"])
