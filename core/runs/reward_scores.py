"""Measuring a reward run as it trains: the reward, and what would show that it misleads."""

from statistics import fmean

import torch

from core.evaluation.answers import brief
from core.evaluation.scores import Sample, judge
from core.evaluation.tries import tries_at
from core.language_model import LanguageModel
from core.model.config import LARGE
from core.runs.metrics import Point
from core.runs.rewarding import Rewarding
from core.share import Share
from core.training.tries import Tries

QUICK_TRIES, FINAL_TRIES, TRIES_WHEN_LARGE = 256, 1024, 16
SHOWN = 16


def score_tries(lm: LanguageModel, rewarding: Rewarding, final: bool) -> tuple[Point, list[Sample]]:
    """On unseen questions. Every score draws the same random numbers, so its curves are steady."""
    marker, large = rewarding.marker, lm.config.parameters > LARGE
    count = TRIES_WHEN_LARGE if large else FINAL_TRIES if final else QUICK_TRIES
    prompts = marker.unseen[: min(count, QUICK_TRIES)]
    times = max(1, count // len(prompts))
    tries = tries_at(lm, marker, prompts, times, seed=1)
    # One try for each question, or with none the first so many, so that all scores count alike.
    some = tries[::times] if lm.task.mark else tries[:QUICK_TRIES]
    with torch.no_grad():
        packed = Tries(some[:: 1 if final or large else 2], lm.model)
        drifts = packed.log_probs(lm.model) - packed.log_probs(rewarding.first.model)
    point: Point = {
        "reward": fmean(rewarding.judge(tries)),
        "distance": drifts.mean().item(),
        "different": Share(len({ids[first:] for ids, first in some}), len(some)),
    }
    if not lm.task.mark:
        scores = judge(lm.task, [list(one.ids) for one in tries], None)
        return point | scores.shares, scores.samples
    rights, name = marker.right(tries), "exact" if lm.task.cannot_execute else "rows_match"
    point["first_try"] = Share.of(rights)
    if not lm.task.cannot_execute:
        point["executes"] = Share.of(found.error is None for found in marker.fetched(tries))
    shown = range(0, len(tries), times * max(1, len(prompts) // SHOWN))
    return point, [Sample(brief(lm, tries[at].ids), {name: rights[at]}) for at in shown]
