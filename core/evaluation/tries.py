"""Judging a model as a reward does: by what it writes at a temperature of 1."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from core.data.corpus import Example, TextCorpus, compact_type
from core.data.tokenizers import Ids
from core.language_model import LanguageModel
from core.model.config import LARGE
from core.model.sampling_options import Sampling
from core.progress import Progress, reporting
from core.tasks.dataset import Dataset
from core.tasks.reward_names import PYTHON
from core.tasks.rewards import Marker

AT_ONCE, AT_ONCE_WHEN_LARGE = 640, 32  # tries
MOST_PROMPTS = 64  # at once: the more there are, the more they differ in length
MANY = 16
# Of `eval`: (the most questions, tries at each). With no questions, there are so many samples.
EVALUATED, EVALUATED_WHEN_LARGE = (300, 20), (8, MANY)
UNPROMPTED_TIMES = 4


class Passes(NamedTuple):
    """None where there is nothing to measure."""

    reward: float | None = None
    pass_at_1: float | None = None
    pass_at_16: float | None = None
    questions: int = 0


def tries_at(
    lm: LanguageModel,
    marker: Marker,
    prompts: Sequence[Ids],
    times: int,
    seed: int,
    progress: Progress | None = None,
) -> list[Example]:
    """Those at one prompt stand together."""
    at_once = AT_ONCE_WHEN_LARGE if lm.config.parameters > LARGE else AT_ONCE
    if len(prompts) == 1:
        length = min(marker.longest, lm.config.context - len(prompts[0]))
        samples = lm.sample(prompts[0], times, length, Sampling(1.0), seed)
        return [Example(tuple(ids), len(prompts[0])) for ids in samples]
    count = max(1, min(MOST_PROMPTS, at_once // times))
    ordered, tries = sorted(prompts, key=len), []
    for start in reporting(range(0, len(ordered), count), progress):
        some = ordered[start : start + count]
        answers = lm.continued(some, times, marker.longest, Sampling(1.0), (seed + start) % 2**63)
        tries += [
            Example((*prompt, *answer), len(prompt))
            for at, prompt in enumerate(some)
            for answer in answers[at :: len(some)]
        ]
    return tries


def own_writing_of(lm: LanguageModel) -> Dataset:
    """It stands in for a first model's data, where that cannot be had."""
    assert lm.first
    size = len(lm.vocabulary)
    ids = np.array([index for one in lm.first.examples for index in one.ids], compact_type(size))
    return Dataset(TextCorpus(ids, size), lm.task, [])


def pass_at(k: int, tries: int, right: int) -> float:
    """The chance that k of the tries, picked at random, hold a right one (Chen et al., 2021)."""
    return 1 - math.comb(tries - right, k) / math.comb(tries, k)


def best_reward(rewards: Sequence[float], beta: float) -> float:
    """The mean reward of the best model there can be, from samples of the first one.

    That model gives each answer the first model's probability, times exp(reward / β), normalised.
    """
    most = max(rewards)
    if not beta:
        return most
    weights = [math.exp((reward - most) / beta) for reward in rewards]
    return fmean(rewards, weights)


def passes(
    lm: LanguageModel, marker: Marker, samples: int, seed: int, progress: Progress | None = None
) -> Passes:
    large, name = lm.config.parameters > LARGE, lm.first and lm.first.reward
    name = None if not name or name.startswith(PYTHON) else name
    most, times = EVALUATED_WHEN_LARGE if large else EVALUATED
    if not lm.task.mark:
        times = samples if large else UNPROMPTED_TIMES * samples
    if not samples or not (name or lm.task.mark):
        return Passes()
    tries = tries_at(lm, marker, marker.unseen[: min(most, samples)], times, seed, progress)
    reward = fmean(marker.rewards(name, tries)) if name else None
    verdicts = marker.right(tries) if lm.task.mark else []
    groups = [verdicts[start : start + times] for start in range(0, len(verdicts), times)]
    if not (rights := [group.count(True) for group in groups if None not in group]):
        return Passes(reward)
    first, many = (fmean(pass_at(k, times, right) for right in rights) for k in (1, MANY))
    return Passes(reward, first, many, len(rights))
