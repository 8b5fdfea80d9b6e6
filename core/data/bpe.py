"""Byte-pair encoding. Begin with single bytes, and again and again join the commonest pair.

Text is first cut into words, much as GPT-2 cuts it, and no token crosses the edge of a word. Of
pairs that are equally common, the one that is met first in the text is joined.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise
from re import Pattern

import regex

from core.data.tokenizers import END_OF_TEXT

Pieces = tuple[bytes, ...]
Pair = tuple[bytes, bytes]
BYTES = [bytes([byte]) for byte in range(256)]
# The end of a text; an ending such as 's; letters, digits or symbols, with the space before them;
# or spaces. A run is cut after 32 characters, since a merge rewrites each word that it is in.
_END = regex.escape(END_OF_TEXT)
_LETTERS = r"\p{L}\p{M}\u200c\u200d"  # with their vowel signs, accents and joiners
WORD: Pattern[str] = regex.compile(
    _END + r"|'(?:[sdmt]|ll|ve|re)"
    rf"| ?[{_LETTERS}]{{1,32}}| ?\p{{N}}{{1,32}}| ?(?:(?!{_END})[^\s{_LETTERS}\p{{N}}]){{1,32}}"
    r"|\s{1,32}(?!\S)|\s{1,32}"
)


def bytes_of(word: str) -> Pieces:
    return tuple(map(BYTES.__getitem__, word.encode()))


def joined(pieces: Pieces, pair: Pair) -> Pieces:
    """With the pair made one, wherever it stands, from left to right."""
    (left, right), result = pair, list[bytes]()
    for piece in pieces:
        if piece == right and result and result[-1] == left:
            result[-1] += piece
        else:
            result.append(piece)
    return tuple(result)


def merging(pieces: Pieces, ranks: Mapping[Pair, int]) -> Iterator[tuple[int, Pieces]]:
    """How any word is cut: by the merges that fit it, the earliest learned first."""
    while known := [pair for pair in pairwise(pieces) if pair in ranks]:
        pair = min(known, key=ranks.__getitem__)
        yield ranks[pair], (pieces := joined(pieces, pair))


class PairCounts:
    """How often each pair stands side by side in a text, as it is now cut.

    Counting afresh after each merge would be slow. Only the words that held the pair can have
    changed, so only they are counted again.
    """

    def __init__(self, text: str, pattern: Pattern[str]) -> None:
        words = Counter(match[0] for match in pattern.finditer(text))  # in the order they are met
        del words[END_OF_TEXT]  # it is a token already
        self._words, self._times = list(map(bytes_of, words)), list(words.values())
        self._counts: dict[Pair, int] = defaultdict(int)
        self._holders: dict[Pair, set[int]] = defaultdict(set)  # words that have held each pair
        for index, word in enumerate(self._words):
            for pair in pairwise(word):
                self._counts[pair] += self._times[index]
                self._holders[pair].add(index)
        # The commonest is on top. An entry may be too hopeful, and is put right when it gets there.
        self._heap = [(-count, 0, 0, pair) for pair, count in self._counts.items()]
        heapq.heapify(self._heap)

    def commonest(self, count: int = 1) -> list[tuple[Pair, int]]:
        found: list[tuple[int, int, int, Pair]] = []
        while self._heap and len(found) < count:
            entry = heapq.heappop(self._heap)
            if not (times := self._counts[pair := entry[-1]]):
                continue
            place = self._first_place(pair) if entry[0] == -times else (0, 0)
            if entry == (true := (-times, *place, pair)):
                found.append(entry)
            else:
                heapq.heappush(self._heap, true)
        for entry in found:
            heapq.heappush(self._heap, entry)
        return [(pair, -negative) for negative, _, _, pair in found]

    def merge(self, pair: Pair) -> None:
        counts, piece, made = self._counts, b"".join(pair), set()
        for index in self._holders.pop(pair):
            old, times = self._words[index], self._times[index]
            new = self._words[index] = joined(old, pair)
            for gone in pairwise(old):
                counts[gone] -= times
            for come in pairwise(new):
                counts[come] += times
                if piece in come:
                    self._holders[come].add(index)
                    made.add(come)
        for come in made:
            heapq.heappush(self._heap, (-counts[come], 0, 0, come))

    def _first_place(self, pair: Pair) -> tuple[int, int]:
        """Which word, and how many bytes into it."""
        while pair not in (pairs := list(pairwise(self._words[index := min(self._holders[pair])]))):
            self._holders[pair].remove(index)
        return index, sum(map(len, self._words[index][: pairs.index(pair)]))


def learn(
    text: str, merges: int, rivals: int = 1, pattern: Pattern[str] = WORD
) -> Iterator[list[tuple[Pair, int]]]:
    """For each merge, the commonest pairs and their counts. The first of them is the one joined."""
    counts = PairCounts(text, pattern)
    for _ in range(merges):
        commonest = counts.commonest(rivals)
        if not commonest or commonest[0][1] < 2:  # a token that is used once saves nothing
            return
        yield commonest
        counts.merge(commonest[0][0])
