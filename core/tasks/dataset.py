"""A corpus and its task. Training is handed only the first."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from core.data.corpus import Corpus, Example, RecordCorpus, TextCorpus, compact_type, encode_records
from core.data.tokenizers import Ids, Record
from core.errors import TinySQLError
from core.tasks.source import STANDARD_SEED
from core.tasks.task import Task


@dataclass(frozen=True, eq=False)
class Dataset:
    corpus: Corpus
    task: Task
    notes: list[str]  # what was left out, and why
    answers: Mapping[Ids, str] = field(default_factory=dict)  # unseen ones, as a file wrote them
    extras: Mapping[str, Sequence[Example]] = field(default_factory=dict)  # a stage's own
    whole: Corpus | None = None  # if `corpus` has only some of its records

    @classmethod
    def of_records(
        cls,
        task: Task,
        records: list[Record],
        notes: Sequence[str] = (),
        unseen: Sequence[Record] = (),
    ) -> "Dataset":
        """With no `unseen` ones, the last tenth of the records validates."""
        tokenizer = task.tokenizer
        train, val = (encode_records(tokenizer, some) for some in (records, unseen))
        corpus = RecordCorpus(train, len(tokenizer.vocabulary), val, tokenizer.mark)
        return cls(corpus, replace(task, sha256=fingerprint([*records, *unseen])), list(notes))

    @classmethod
    def of_writing(cls, task: Task, examples: Sequence[Example]) -> "Dataset":
        size = len(task.tokenizer.vocabulary)
        ids = np.array([index for example in examples for index in example.ids], compact_type(size))
        return cls(TextCorpus(ids, size), task, [])

    @classmethod
    def drawn(cls, task: Task, notes: Sequence[str] = ()) -> "Dataset":
        assert task.grammar
        records = task.grammar.sample(task.grammar.records, STANDARD_SEED)
        if not task.grammar.unseen:
            return cls.of_records(task, records, notes)
        unseen = dict.fromkeys(filter(task.is_unseen, records))
        seen = [record for record in records if record not in unseen]
        if not seen or not unseen:
            raise TinySQLError(
                "it has too few different questions to keep some unseen: add more, or"
                " change `unseen`"
            )
        return cls.of_records(task, seen, notes, list(unseen))


def as_text(records: Sequence[Record]) -> str:
    return "\n".join(map(" ".join, records))


def fingerprint(records: Sequence[Record]) -> str:
    return hashlib.sha256(as_text(records).encode()).hexdigest()
