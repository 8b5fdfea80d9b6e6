"""Whether a push along a direction does what its name says, beside a push at random."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from core.analysis.concepts.collecting import Labelled, collect, ordinary
from core.analysis.concepts.features import Features
from core.data.tokenizers import Ids
from core.errors import TinySQLError
from core.language_model import LanguageModel, Prompt
from core.model.sampling_options import Sampling
from core.model.sites import Edit
from core.progress import Progress, reporting
from core.share import Share
from core.tasks.grammar import Facts

PLACES, RANDOM_PUSHES, WRITTEN, WRITTEN_TOKENS = 100, 3, 48, 32
PURITY, FEWEST_CASES = 0.9, 3  # for a token to belong to a value
USUAL = 0.02  # of a feature's strong firings, that a token must follow
PLAUSIBLE, FAVOURITES = 200, 20  # tokens: the likeliest after the lists; of those, each one's own


class Aim(NamedTuple):
    """A push works at a place if the wanted tokens then outweigh their rivals."""

    wanted: list[int]
    rivals: list[int] | None  # by default, all the rest
    places: list[tuple[Ids, int]]
    opening: Ids = ()  # of the samples that are written


class Trial(NamedTuple):
    strength: float
    works: Share  # of fresh places, at which the model wanted something else
    at_random: Share  # the same, for other directions of the same length
    runs: Share  # of whole samples, if there is a database
    sample: str


def aim_at_fact(lm: LanguageModel, fact: str, value: str) -> Aim:
    """The tokens that follow only where the fact has this value. It is tried where another
    value's tokens follow.
    """
    seen, fresh = ordinary(lm)
    after: dict[int, Counter[str]] = {}
    for token, known in _followed(seen):
        if fact in known and token >= 0:
            after.setdefault(token, Counter())[known[fact]] += 1
    owners = {}
    for token, counts in after.items():
        ((owner, count),) = counts.most_common(1)
        if count >= max(FEWEST_CASES, PURITY * counts.total()):
            owners[token] = owner
    followed = map(_followed(fresh).__getitem__, fresh.unseen)
    places = [
        fresh.places[index]
        for index, (token, known) in zip(fresh.unseen, followed, strict=True)
        if known.get(fact, value) != value and owners.get(token) == known[fact]
    ]
    return Aim([token for token, owner in owners.items() if owner == value], None, places)


def aim_at_feature(found: Features, feature: int) -> Aim:
    """The tokens that follow where it fires strongly. It is tried where it does not fire."""
    values, name, fresh = found.fired[:, feature], found.names[feature], found.fresh
    fires = (values > max(values.max().item() / 2, name.threshold if name else 0)).tolist()
    followers = Counter(token for (token, _), on in zip(_followed(fresh), fires, strict=True) if on)
    wanted = [
        token for token, count in followers.most_common() if count >= USUAL * followers.total()
    ]
    places = [fresh.places[index] for index in fresh.unseen if not values[index]]
    return Aim([token for token in wanted if token >= 0], None, places)


def aim_at_list(lm: LanguageModel, lists: Mapping[str, Sequence[Prompt]], label: str) -> Aim:
    """The tokens that are likelier after this list's prompts, against those likelier after the
    others'. It is tried on ordinary input, which is in neither.
    """
    means = {
        name: torch.stack([lm.next_probs(prompt) for prompt in prompts]).mean(0)
        for name, prompts in lists.items()
    }
    ours, theirs = means.pop(label), torch.stack([*means.values()]).mean(0)
    plausible = (ours + theirs).topk(min(PLAUSIBLE, len(ours) // 2)).indices
    ranked = plausible[(ours / theirs)[plausible].argsort(descending=True)].tolist()
    count = max(1, min(FAVOURITES, len(ranked) // 2))
    places = [(tuple(ids), at) for ids in lm.ordinary_inputs() for at in range(1, len(ids))]
    opening = tuple(lm.window(lists[next(iter(means))][0]))
    return Aim(ranked[:count], ranked[-count:], places, opening)


def trials(
    lm: LanguageModel,
    site: str,
    direction: Tensor,
    aim: Aim,
    strengths: Sequence[float],
    progress: Progress | None = None,
) -> list[Trial]:
    large, generator = lm.config.is_large, torch.Generator().manual_seed(0)
    others = torch.randn(1 if large else RANDOM_PUSHES, len(direction), generator=generator)
    others = direction.norm() * F.normalize(others, dim=1)
    distinct = list({ids[: at + 1]: (ids, at) for ids, at in aim.places}.values())
    aim = aim._replace(places=distinct[: 2 * PLACES] if aim.wanted else [])
    unmet = [place for place, met in zip(aim.places, _met(lm, aim), strict=True) if not met]
    aim, found = aim._replace(places=unmet[:PLACES]), []
    for strength in reporting(strengths, progress):
        pushed, *at_random = (
            replace(lm, edits=(*lm.edits, Edit(site, "add", value=strength * one)))
            for one in (direction, *others)
        )
        by_chance = Share.of(met for one in at_random for met in _met(one, aim))
        found.append(
            Trial(strength, Share.of(_met(pushed, aim)), by_chance, *_written(pushed, aim))
        )
    return found


def _met(lm: LanguageModel, aim: Aim) -> list[bool]:
    prompts = list(dict.fromkeys(ids for ids, _ in aim.places))
    logits = dict(zip(prompts, collect(lm, prompts, "logits"), strict=True))
    met = []
    for ids, at in aim.places:
        probs = logits[ids][at].softmax(-1)
        wanted = probs[aim.wanted].sum().item()
        met.append(wanted > (1 - wanted if aim.rivals is None else probs[aim.rivals].sum().item()))
    return met


def _written(lm: LanguageModel, aim: Aim) -> tuple[Share, str]:
    """How many of its samples run, and one of them: a failure, if most fail."""
    task, prompts = lm.task, [lm.encode(aim.opening)]
    if task.mark and not aim.opening:
        prompts = [ids[: task.tokenizer.answer_at(ids)] for ids in lm.ordinary_inputs()]
    count = 1 if task.cannot_execute or lm.config.is_large else WRITTEN
    prompts = prompts[:count]
    times = count // len(prompts)
    answers = lm.continued(prompts, times, WRITTEN_TOKENS, Sampling(0.8))
    texts = [task.runnable([*p, *a]) for p, a in zip(prompts * times, answers, strict=True)]
    with suppress(TinySQLError):
        if task.database:
            results = task.database.run_all(texts, 0.01, rows=0)
            runs = Share.of(results[text].executed for text in texts)
            usual = 2 * runs.passed >= runs.total
            return runs, max(
                (text for text in texts if results[text].executed == usual),
                key=partial(_shows, lm, aim),
            )
    return Share(0, 0), texts[0]


def _shows(lm: LanguageModel, aim: Aim, text: str) -> bool:
    """Whether a wanted token comes early enough in it to be seen."""
    return any(lm.vocabulary[token] in text[:40].split() for token in aim.wanted)


def _followed(records: Labelled) -> list[tuple[int, Facts]]:
    """The token after each position, or -1 at the end, with the facts there."""
    tokens = (ids[at + 1] if at + 1 < len(ids) else -1 for ids, at in records.places)
    return list(zip(tokens, records.facts, strict=True))
