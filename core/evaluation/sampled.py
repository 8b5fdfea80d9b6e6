"""Judging a model as a reward does: by what it writes at a temperature of 1."""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import torch

from core.data.corpus import Example
from core.data.tokenizers import Ids
from core.evaluation.answers import brief
from core.evaluation.budget import budget_for
from core.evaluation.scorer import logged
from core.evaluation.scores import Sample, Scores, judge
from core.language_model import LanguageModel
from core.model.sampling_options import Sampling
from core.progress import Progress, reporting
from core.share import Share
from core.tasks.rewards import Marker
from core.training.samples import Samples

MOST_PROMPTS = 64  # at once: the more there are, the more they differ in length
MANY, SHOWN = 16, 16


def samples_at(
    lm: LanguageModel,
    prompts: Sequence[Ids],
    times: int,
    longest: int,
    seed: int,
    progress: Progress | None = None,
) -> list[Example]:
    """Those at one prompt stand together."""
    if len(prompts) == 1:
        length = min(longest, lm.config.context - len(prompts[0]))
        written = lm.sample(prompts[0], times, length, Sampling(1.0), seed)
        return [Example(tuple(ids), len(prompts[0])) for ids in written]
    count = max(1, min(MOST_PROMPTS, budget_for(lm).at_once // times))
    ordered, samples = sorted(prompts, key=len), []
    for start in reporting(range(0, len(ordered), count), progress):
        some = ordered[start : start + count]
        answers = lm.continued(some, times, longest, Sampling(1.0), (seed + start) % 2**63)
        samples += [
            Example((*prompt, *answer), len(prompt))
            for at, prompt in enumerate(some)
            for answer in answers[at :: len(some)]
        ]
    return samples


@torch.no_grad()
def score_samples(
    lm: LanguageModel, base: LanguageModel, marker: Marker, count: int, final: bool
) -> tuple[list[Example], dict[str, Any]]:
    """Samples at unseen prompts, and what would show that a reward for them misleads.

    Every score draws the same random numbers, so its curves are steady.
    """
    few = budget_for(lm).judged_samples[0]
    prompts = marker.unseen[:few]
    times = max(1, count // len(prompts))
    samples = samples_at(lm, prompts, times, marker.longest, seed=1)
    # One for each question, or with none the first so many, so that all scores count alike.
    some = samples[::times] if lm.task.mark else samples[:few]
    batch = Samples.of(some[:: 1 if final or lm.config.is_large else 2], lm.model)
    log_ratios = batch.answer_log_probs(lm.model) - batch.answer_log_probs(base.model)
    found: dict[str, Any] = {
        "distance": log_ratios.mean().item(),
        "different": Share(len({ids[first:] for ids, first in some}), len(some)),
    }
    if not lm.task.mark:
        return samples, found | logged(judge(lm.task, [list(one.ids) for one in samples], None))
    rights, name = marker.right(samples), "exact" if lm.task.cannot_execute else "rows_match"
    shown = range(0, len(samples), times * max(1, len(prompts) // SHOWN))
    listed = [Sample(brief(lm, samples[at].ids), {name: rights[at]}) for at in shown]
    found |= {"first_try": Share.of(rights), "samples": logged(Scores(listed))["samples"]}
    if not lm.task.cannot_execute:
        found["executes"] = Share.of(one.error is None for one in marker.fetched(samples))
    return samples, found


def pass_at(k: int, samples: int, right: int) -> float:
    """The chance that k of the samples, picked at random, hold a right one (Chen et al., 2021)."""
    return 1 - math.comb(samples - right, k) / math.comb(samples, k)


def evaluated_samples(
    lm: LanguageModel, marker: Marker, count: int, seed: int, progress: Progress | None
) -> list[Example]:
    most, times = budget_for(lm).passes
    if not lm.task.mark:
        times = count if lm.config.is_large else 4 * count
    return samples_at(lm, marker.unseen[: min(most, count)], times, marker.longest, seed, progress)


def passes(lm: LanguageModel, marker: Marker, samples: Sequence[Example]) -> dict[str, float]:
    """How often it is right at once, and within 16 samples."""
    verdicts, times = marker.right(samples), budget_for(lm).passes[1]
    groups = [verdicts[start : start + times] for start in range(0, len(verdicts), times)]
    rights = [group.count(True) for group in groups if None not in group]
    ks = (1, MANY) if rights else ()
    return {f"pass_at_{k}": fmean(pass_at(k, times, right) for right in rights) for k in ks}
