"""A site's tensor over many prompts, and ordinary prompts with what is true at each token."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache

import torch
from torch import Tensor

from core.data.batches import padded
from core.data.tokenizers import Ids
from core.errors import TinySQLError
from core.language_model import LanguageModel, Prompt
from core.model.sites import Sites
from core.progress import Progress, reporting
from core.tasks.facts import drawn_with_facts, token_facts
from core.tasks.grammar import Facts
from core.tasks.task import Task

TOKENS_AT_ONCE, TOKENS_WHEN_LARGE = 2048, 512
MOST_NUMBERS = 500_000_000  # 2 GB
RECORDS, SEED = 1200, 40_000  # of a grammar: to learn from, and as many more to test on
TEXT_TIMES, TEXT_TIMES_WHEN_LARGE = 50, 15  # `ordinary_inputs`, where there is no grammar


class _Enough(Exception):
    """The rest of the pass is not needed."""


class _Collecting(Sites):
    def found(self, name: str, value: Tensor) -> None:
        self.seen[name] = value
        if len(self.seen) == len(self._keep):
            raise _Enough


def collect(
    lm: LanguageModel, prompts: Iterable[Prompt], site: str, *, progress: Progress | None = None
) -> list[Tensor]:
    """For each prompt, what `lm.activations(prompt)[site]` gives. Many are read at once."""
    if isinstance(prompts, str):
        raise TinySQLError("collect takes a list of prompts, and this is one text")
    return collect_all(lm, [lm.window(prompt) for prompt in prompts], [site], progress)[site]


def collect_all(
    lm: LanguageModel,
    prompts: Sequence[Sequence[int]],
    sites: Sequence[str],
    progress: Progress | None = None,
) -> dict[str, list[Tensor]]:
    known = lm.intact.activations([0])
    if unknown := [site for site in sites if site not in known]:
        raise TinySQLError(f"this model has no site {unknown[0]}: `activations` lists them")
    by_key = {site: site.endswith(("scores", "weights")) for site in sites}
    size = sum(known[s].numel() * len(ids) ** (1 + by_key[s]) for s in sites for ids in prompts)
    if size > MOST_NUMBERS:
        raise TinySQLError(f"that is {size:,} numbers, and the limit is {MOST_NUMBERS:,}")
    found: dict[str, dict[int, Tensor]] = {site: {} for site in sites}
    for some in reporting(_batches(lm, prompts), progress):
        reader = _Collecting(sites, lm.all_edits())
        with suppress(_Enough):
            lm.run(padded([prompts[at] for at in some])[0], reader)
        for site, value in reader.seen.items():
            for row, at in zip(value.expand(len(some), *value.shape[1:]), some, strict=True):
                real = row[..., : len(prompts[at]), : len(prompts[at]) if by_key[site] else None]
                found[site][at] = real
    return {site: [rows[at] for at in range(len(prompts))] for site, rows in found.items()}


def _batches(lm: LanguageModel, prompts: Sequence[Sequence[int]]) -> list[list[int]]:
    """Places in `prompts`, with those of like length together."""
    batches: list[list[int]] = []
    most = TOKENS_WHEN_LARGE if lm.config.is_large else TOKENS_AT_ONCE
    for at in sorted(range(len(prompts)), key=lambda at: len(prompts[at])):
        full = not batches or (len(batches[-1]) + 1) * len(prompts[at]) > most
        if full or (lm.has_functions and len(prompts[at]) > len(prompts[batches[-1][0]])):
            batches.append([])
        batches[-1].append(at)
    return batches


@dataclass(frozen=True, eq=False)
class Labelled:
    """Its positions leave out each prompt's first token, whose numbers are like no other's."""

    prompts: list[Ids]
    facts: list[Facts]  # at each position
    learned: "Labelled | None" = None  # the records that these are to test

    @classmethod
    def of(
        cls, records: Sequence[tuple[Ids, list[Facts]]], learned: "Labelled | None" = None
    ) -> "Labelled":
        facts = [known for _, all_ in records for known in all_]
        return cls([ids for ids, _ in records], facts, learned)

    @cached_property
    def places(self) -> list[tuple[Ids, int]]:
        return [(ids, at) for ids in self.prompts for at in range(1, len(ids))]

    @cached_property
    def unseen(self) -> list[int]:
        """The positions fit for a test. Most records begin as some learned one does."""
        last = {ids[: at + 1]: index for index, (ids, at) in enumerate(self.places)}
        for ids, at in self.learned.places if self.learned else ():
            last.pop(ids[: at + 1], None)
        return sorted(last.values())

    @property
    def unseen_facts(self) -> list[Facts]:
        return [self.facts[index] for index in self.unseen]

    def read(
        self, lm: LanguageModel, sites: Sequence[str], progress: Progress | None = None
    ) -> list[Tensor]:
        """For each site, [positions, channels]."""
        distinct = {ids: at for at, ids in enumerate(dict.fromkeys(self.prompts))}
        found = collect_all(lm, list(distinct), sites, progress)
        return [torch.cat([found[s][distinct[ids]][1:] for ids in self.prompts]) for s in sites]


def ordinary(lm: LanguageModel, progress: Progress | None = None) -> tuple[Labelled, Labelled]:
    """Some to learn from, and some fresh ones. With no grammar, all that is known is the tokens."""
    if lm.task.grammar:
        return _of_the_grammar(lm.task)
    times = TEXT_TIMES_WHEN_LARGE if lm.config.is_large else TEXT_TIMES
    inputs = lm.ordinary_inputs(times, progress)
    records = [(tuple(ids), token_facts(lm.task, ids)) for ids in inputs if len(ids) > 1]
    if len(records) < 4:
        raise TinySQLError("this model has too little ordinary input to measure that on")
    cut = len(records) * 3 // 4
    return (learned := Labelled.of(records[:cut])), Labelled.of(records[cut:], learned)


@lru_cache(maxsize=2)
def _of_the_grammar(task: Task) -> tuple[Labelled, Labelled]:
    records = drawn_with_facts(task, 2 * RECORDS, SEED)
    return (learned := Labelled.of(records[:RECORDS])), Labelled.of(records[RECORDS:], learned)
