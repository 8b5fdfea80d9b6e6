"""Judging samples: do they run in SQLite, do they pass their grammar's checks, and are they new?"""

from collections.abc import Collection
from dataclasses import dataclass, field

import torch

from core.data.framing import FramedTokenizer
from core.data.tokenizers import Ids
from core.errors import TinySQLError
from core.evaluation.bigram import Bigram
from core.language_model import LanguageModel
from core.model.sampling import collect, generate
from core.model.sampling_options import Sampling
from core.share import Share
from core.tasks.task import Task

SAMPLES = 500
MODEL_SAMPLING, BIGRAM_SAMPLING = Sampling(temperature=0.8), Sampling(temperature=1.0)
# A mistake shows when SQLite compiles a query or on its first rows, so there is no need to wait.
SECONDS_A_QUERY = 0.005


Verdicts = dict[str, bool | None]  # None where a check does not apply


@dataclass(frozen=True)
class Sample:
    text: str
    verdicts: Verdicts

    def to_json(self) -> dict[str, str | bool | None]:
        return {"text": self.text, **self.verdicts}


@dataclass(frozen=True)
class Scores:
    samples: list[Sample]
    not_run: str | None = None  # why the database could not be asked
    counted: dict[str, Share] = field(default_factory=dict)  # over more than the samples

    @property
    def shares(self) -> dict[str, Share]:
        names = self.samples[0].verdicts if self.samples else ()
        return {
            name: Share.of(s.verdicts.get(name) for s in self.samples) for name in names
        } | self.counted


def score_samples(
    lm: LanguageModel,
    count: int = SAMPLES,
    seed: int = 0,
    known: Collection[Ids] | None = None,
    quick: bool = False,
    sampling: Sampling = MODEL_SAMPLING,
) -> Scores:
    """All wait for the longest, so a `quick` score cuts off any that outgrows its grammar."""
    length = _length(lm, known)
    if quick and lm.task.grammar:
        length = min(length, lm.task.grammar.longest)
    return judge(lm.task, list(lm.sample("", count, length, sampling, seed)), known)


def _length(lm: LanguageModel, known: Collection[Ids] | None) -> int:
    """A sample twice as long as any query has gone astray, however much more would fit."""
    longest = (
        lm.task.grammar.longest
        if lm.task.grammar
        else max(map(len, known or ()), default=lm.config.context)
    )
    return min(lm.config.context, max(64, 2 * longest)) - 1


def score_bigram(
    bigram: Bigram, lm: LanguageModel, count: int, seed: int, known: Collection[Ids]
) -> Scores:
    start, context = lm.encode(""), lm.config.context
    steps = generate(
        lambda ids, **_: bigram(ids[:, -1])[:, None],
        [start],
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
    texts = [
        tokenizer.answer_in(ids)
        if isinstance(tokenizer, FramedTokenizer)
        else tokenizer.decode(ids)
        for ids in samples
    ]
    results, not_run = None, None
    try:
        results = database and database.run_all(texts, SECONDS_A_QUERY, rows=0)
    except TinySQLError as error:
        not_run = str(error)
    checks = task.grammar.checks if task.grammar else {}

    def verdicts(ids: list[int], text: str) -> Verdicts:
        tokens = [tokenizer.vocabulary[index] for index in ids]
        return {
            "executes": results[text].executed if results else None,
            **{name: check(tokens) for name, check in checks.items()},
            "novel": None if known is None else tuple(ids) not in known,
        }

    return Scores(
        [Sample(text, verdicts(ids, text)) for ids, text in zip(samples, texts, strict=True)],
        not_run,
    )
