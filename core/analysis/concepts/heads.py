"""Naming heads by where they look, measured over many inputs."""

import random
from collections import defaultdict
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any

import torch
from torch import Tensor

from core.language_model import LanguageModel
from core.model.parts import Part
from core.progress import Progress, part, reporting
from core.tasks.grammar import Habit
from core.tasks.habits import GENERAL_HABITS

# A name needs this mean weight, and this much more than even attention would put there.
LEAST_SCORE, LEAST_MARGIN = 0.45, 0.25
FEWEST_CASES = 10
TEXTS, QUICK_INPUTS = 12, 24
LONGEST_PERIOD, FEWEST_PERIODS = 28, 4
RESTING = "first token"  # where a head with nothing to do looks, so any other habit says more


@dataclass(frozen=True)
class HeadRole:
    layer: int
    head: int
    scores: dict[str, float]  # pattern -> the mean weight on the positions it names
    label: str | None  # None when the evidence is weak


ON_ORDINARY_INPUT = {name: GENERAL_HABITS[name] for name in ("previous token", RESTING)}
ON_REPEATED_NOISE = {name: GENERAL_HABITS[name] for name in ("same token", "induction")}


def name_heads(lm: LanguageModel, *, progress: Progress | None = None) -> list[HeadRole]:
    habits = {**ON_ORDINARY_INPUT, **(lm.task.grammar.habits if lm.task.grammar else {})}
    on_noise = {name: habit for name, habit in ON_REPEATED_NOISE.items() if name not in habits}
    inputs = [(ids, habits) for ids in lm.ordinary_inputs()]
    return _roles(lm, inputs + [(ids, on_noise) for ids in _repeated_noise(lm)], progress)


def best_at(lm: LanguageModel, habit: str) -> dict[str, Any]:
    """The head with most of a habit, measured quickly, and whether it has enough for the name."""
    wanted = {habit: GENERAL_HABITS[habit]}
    roles = _roles(lm, [(ids, wanted) for ids in lm.ordinary_inputs()[:QUICK_INPUTS]], None)
    best = max(roles, key=lambda role: role.scores.get(habit, 0))
    name = Part(best.layer, best.head).name(lm.config)
    return {"head": name, "score": best.scores.get(habit, 0), "formed": best.label is not None}


def _roles(
    lm: LanguageModel, inputs: list[tuple[list[int], dict[str, Habit]]], progress: Progress | None
) -> list[HeadRole]:
    weights: dict[str, list[Tensor]] = defaultdict(list)  # each [heads, cases]
    even: dict[str, list[float]] = defaultdict(list)
    for ids, wanted in reporting(inputs, part(progress, 0.2, 1)):
        trace = lm.trace(ids)
        attention = trace.attention.flatten(0, 1)
        if trace.copy_attention is not None:
            attention = torch.cat([attention, trace.copy_attention[None]])
        for name, pattern in wanted.items():
            for at in range(len(ids)):
                if keys := pattern(trace.tokens, at):
                    weights[name].append(attention[:, at, keys].sum(-1))
                    even[name].append(len(keys) / (at + 1))

    measured = [name for name in weights if len(weights[name]) >= FEWEST_CASES]
    means = {name: torch.stack(weights[name]).mean(0).tolist() for name in measured}
    needed = {n: max(LEAST_SCORE, sum(even[n]) / len(even[n]) + LEAST_MARGIN) for n in measured}
    roles = []
    for index, (layer, head) in enumerate(lm.heads):
        scores = {name: means[name][index] for name in measured}
        strong = {name: score for name, score in scores.items() if score >= needed[name]}
        label = max(strong, key=lambda name: (name != RESTING, scores[name]), default=None)
        roles.append(HeadRole(layer, head, scores, label))
    return roles


def _repeated_noise(lm: LanguageModel) -> list[list[int]]:
    """Random tokens, twice over: only looking back can predict the second half.

    Each has another length, or a head that always looks equally far back would seem to do it.
    """
    rng, start = random.Random(0), lm.encode("")
    words = [token for token in range(len(lm.vocabulary)) if token not in start]
    longest = min(LONGEST_PERIOD, (lm.config.context - 1) // 2, len(words))
    periods = range(longest, 2, -1)[:TEXTS]
    if len(periods) < FEWEST_PERIODS:
        return []
    return [start + rng.sample(words, period) * 2 for period in islice(cycle(periods), TEXTS)]
