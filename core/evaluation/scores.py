"""Judging samples: do they run in SQLite, does GROUP BY agree with SELECT, and are they new?"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch

from core.data.corpus import Ids
from core.errors import TinySQLError
from core.evaluation.bigram import Bigram
from core.language_model import LanguageModel
from core.model.sampling import collect, generate
from core.model.sampling_options import Sampling
from core.tasks.sql.grammar import LONGEST_QUERY
from core.tasks.task import Task

SAMPLES = 500
MODEL_SAMPLING, BIGRAM_SAMPLING = Sampling(temperature=0.8), Sampling(temperature=1.0)
# A mistake shows when SQLite compiles a query or on its first rows, so there is no need to wait.
SECONDS_A_QUERY = 0.005


class Share(NamedTuple):
    passed: int
    total: int

    @classmethod
    def of(cls, verdicts: Iterable[bool | None]) -> "Share":
        counted = [verdict for verdict in verdicts if verdict is not None]
        return cls(sum(counted), len(counted))

    @property
    def fraction(self) -> float | None:
        return self.passed / self.total if self.total else None


@dataclass(frozen=True)
class Sample:
    """A verdict is None where it does not apply."""

    text: str
    executes: bool | None = None
    groupby_agrees: bool | None = None
    novel: bool | None = None


@dataclass(frozen=True)
class Scores:
    samples: list[Sample]
    not_run: str | None = None  # why the database could not be asked

    @property
    def executes(self) -> Share:
        return Share.of(sample.executes for sample in self.samples)

    @property
    def groupby_agrees(self) -> Share:
        return Share.of(sample.groupby_agrees for sample in self.samples)

    @property
    def novel(self) -> Share:
        return Share.of(sample.novel for sample in self.samples)

    @property
    def shares(self) -> dict[str, Share]:
        return {
            "executes": self.executes,
            "groupby_agrees": self.groupby_agrees,
            "novel": self.novel,
        }


def score_model(
    lm: LanguageModel, count: int = SAMPLES, seed: int = 0, known: Collection[Ids] | None = None
) -> Scores:
    return judge(
        lm.task, list(lm.sample("", count, _length(lm, known), MODEL_SAMPLING, seed)), known
    )


def _length(lm: LanguageModel, known: Collection[Ids] | None) -> int:
    """A sample twice as long as any query has gone astray, however much more would fit."""
    longest = (
        LONGEST_QUERY if lm.task.grammar else max(map(len, known or ()), default=lm.config.context)
    )
    return min(lm.config.context, max(64, 2 * longest)) - 1


def score_bigram(
    bigram: Bigram, lm: LanguageModel, count: int, seed: int, known: Collection[Ids]
) -> Scores:
    start, context = lm.encode(""), lm.config.context
    steps = generate(
        lambda ids, _: bigram(ids[:, -1]),
        start,
        count=count,
        length=_length(lm, known),
        context=context,
        ends=lm.task.tokenizer.ends,
        sampling=BIGRAM_SAMPLING,
        generator=torch.Generator().manual_seed(seed),
    )
    return judge(lm.task, [start + sample for sample in collect(steps, count)], known)


def judge(task: Task, samples: list[list[int]], known: Collection[Ids] | None) -> Scores:
    tokenizer, database = task.tokenizer, task.database
    texts = [tokenizer.decode(ids) for ids in samples]
    results, not_run = None, None
    try:
        results = database and database.run_all(texts, SECONDS_A_QUERY, rows=0)
    except TinySQLError as error:
        not_run = str(error)
    return Scores(
        [
            Sample(
                text,
                results[text].executed if results else None,
                groupby_agrees([tokenizer.vocabulary[i] for i in ids]) if task.grammar else None,
                None if known is None else tuple(ids) not in known,
            )
            for ids, text in zip(samples, texts, strict=True)
        ],
        not_run,
    )


def groupby_agrees(tokens: Sequence[str]) -> bool | None:
    """Whether the column after GROUP BY is the first one selected. None without a GROUP BY."""
    for at in range(len(tokens) - 1):
        if (tokens[at], tokens[at + 1]) == ("GROUP", "BY"):
            if "SELECT" not in tokens[:at]:
                return False
            selected = tokens[tokens.index("SELECT") + 1]
            return at + 2 < len(tokens) and tokens[at + 2] == selected
    return None
