"""A corpus as token ids. Its first 90% trains and the rest validates."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from core.data.language import Language
from core.data.lexer import Query
from core.data.tokenizers import Tokenizer

Ids = tuple[int, ...]
Stream = NDArray[np.unsignedinteger[Any]]
MAX_VOCABULARY = 30_000


def training_share(length: int) -> int:
    return length * 9 // 10


def compact_type(vocabulary_size: int) -> np.dtype[Any]:
    return np.min_scalar_type(vocabulary_size - 1)


class Corpus(ABC):
    longest = 0  # of its queries, in tokens

    def __init__(self, language: Language, sha256: str, notes: Sequence[str]) -> None:
        self.language = replace(language, sha256=sha256)
        self.notes = list(notes)  # what was left out, and why

    @property
    @abstractmethod
    def streams(self) -> tuple[Stream, Stream]:
        """The training and validation splits, each as one run of ids."""


class TextCorpus(Corpus):
    def __init__(self, language: Language, ids: Stream, sha256: str) -> None:
        super().__init__(language, sha256, [])
        self._ids = ids

    @property
    def streams(self) -> tuple[Stream, Stream]:
        cut = training_share(len(self._ids))
        return self._ids[:cut], self._ids[cut:]


class QueryCorpus(Corpus):
    """Each query starts with `<s>` and ends with `;`."""

    def __init__(self, language: Language, queries: list[Query], notes: Sequence[str] = ()) -> None:
        super().__init__(language, fingerprint(queries), notes)
        encoded = encode_queries(language.tokenizer, queries)
        cut = training_share(len(encoded))
        self.train, self.val = encoded[:cut], encoded[cut:]
        self.distinct = set(encoded)
        self.longest = max(map(len, self.distinct))

    @cached_property
    def streams(self) -> tuple[Stream, Stream]:
        dtype = compact_type(len(self.language.tokenizer.vocabulary))
        return (
            np.fromiter(chain.from_iterable(self.train), dtype),
            np.fromiter(chain.from_iterable(self.val), dtype),
        )


def encode_queries(tokenizer: Tokenizer, queries: Sequence[Query]) -> list[Ids]:
    start, id_of = tokenizer.blank_prompt(), tokenizer.ids.__getitem__
    encoded = {query: (*start, *map(id_of, query)) for query in set(queries)}
    return [encoded[query] for query in queries]


def as_text(queries: Sequence[Query]) -> str:
    return "\n".join(map(" ".join, queries))


def fingerprint(queries: Sequence[Query]) -> str:
    return hashlib.sha256(as_text(queries).encode()).hexdigest()
