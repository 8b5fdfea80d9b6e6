"""A corpus as token ids, with nothing of what they mean. The first 90% trains."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from core.data.tokenizers import (
    END_OF_TEXT,
    CharacterTokenizer,
    Ids,
    Record,
    Tokenizer,
    answer_start,
)
from core.errors import TinySQLError
from core.progress import with_pauses

Stream = NDArray[np.unsignedinteger[Any]]
MAX_VOCABULARY = 30_000


class Example(NamedTuple):
    """A record or a stretch of text, of which the tokens from `first` on are taught."""

    ids: Ids
    first: int = 1


def training_share(length: int) -> int:
    return length * 9 // 10


def check_vocabulary(name: str, size: int) -> None:
    if size > MAX_VOCABULARY:
        raise TinySQLError(f"{name} has {size:,} different tokens; the limit is {MAX_VOCABULARY:,}")


def compact_type(vocab_size: int) -> np.dtype[Any]:
    return np.min_scalar_type(vocab_size - 1)


def outside_a_mark(text: str, at: int) -> int:
    """This place or, if it is inside an end of text, the start of that."""
    reach = len(END_OF_TEXT) - 1
    found = text.find(END_OF_TEXT, max(0, at - reach), at + reach)
    return at if found < 0 else found


def encode_text(tokenizer: CharacterTokenizer, text: str, chunk: int) -> Stream:
    """So many characters at a time, lest a large text be held as a list."""
    starts = [
        outside_a_mark(text, at) if tokenizer.ends else at for at in range(0, len(text), chunk)
    ]
    pieces = (tokenizer.cut(text[start:end]) for start, end in pairwise([*starts, len(text)]))
    return np.fromiter(chain.from_iterable(pieces), compact_type(len(tokenizer.vocabulary)))


class Corpus(ABC):
    vocab_size: int
    mark: Ids = ()  # if there is one, only what follows it in a record is taught
    longest = 0  # of its records, in tokens
    train: Sequence[Ids] = ()  # its records. A text has none

    @property
    @abstractmethod
    def streams(self) -> tuple[Stream, Stream]:
        """The training and validation splits, each as one run of ids."""

    @abstractmethod
    def example(self, place: float, window: int, validation: bool = False) -> Example:
        """The one that lies this far along a split, from 0 to just under 1."""


class TextCorpus(Corpus):
    def __init__(self, ids: Stream, vocab_size: int, cut: int | None = None) -> None:
        """Those before the `cut` are trained on."""
        self._ids, self.vocab_size = ids, vocab_size
        self._cut = training_share(len(ids)) if cut is None else cut

    @property
    def streams(self) -> tuple[Stream, Stream]:
        return self._ids[: self._cut], self._ids[self._cut :]

    def example(self, place: float, window: int, validation: bool = False) -> Example:
        stream = self.streams[validation]
        start = int(place * max(1, len(stream) - window))
        return Example(tuple(stream[start : start + window + 1].tolist()))


class RecordCorpus(Corpus):
    """Whole records, such as queries, each from a start token to a stop token."""

    def __init__(
        self, records: Sequence[Ids], vocab_size: int, val: Sequence[Ids] = (), mark: Ids = ()
    ) -> None:
        cut, records = len(records) if val else training_share(len(records)), [*records, *val]
        self.mark = mark
        self.train, self.val, self.vocab_size = records[:cut], records[cut:], vocab_size
        self.distinct = set(records)
        self.longest = max(map(len, self.distinct))

    def example(self, place: float, window: int, validation: bool = False) -> Example:
        records = self.val if validation else self.train
        ids = records[int(place * len(records))]
        return Example(ids, answer_start(ids, self.mark) or 1)

    @cached_property
    def streams(self) -> tuple[Stream, Stream]:
        dtype = compact_type(self.vocab_size)
        return (
            np.fromiter(chain.from_iterable(with_pauses(self.train, 1000)), dtype),
            np.fromiter(chain.from_iterable(self.val), dtype),
        )


def encode_records(tokenizer: Tokenizer, records: Sequence[Record]) -> list[Ids]:
    start, id_of = tokenizer.record_start(), tokenizer.ids.__getitem__
    encoded = {record: (*start, *map(id_of, record)) for record in with_pauses(set(records), 500)}
    return [encoded[record] for record in records]
