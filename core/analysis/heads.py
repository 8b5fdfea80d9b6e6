"""Naming heads by where they look, measured over many inputs."""

import random
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle, islice

import torch
from torch import Tensor

from core.language_model import LanguageModel
from core.progress import Progress, part, reporting

# A name needs this mean weight, and this much more than even attention would put there.
LEAST_SCORE, LEAST_MARGIN = 0.45, 0.25
FEWEST_CASES = 10
TEXTS = 12
LONGEST_PERIOD, FEWEST_PERIODS = 28, 4
RESTING = "first token"  # where a head with nothing to do looks, so any other habit says more

# (tokens, a query's position) -> the positions that a head of this kind would look at
Pattern = Callable[[list[str], int], list[int]]


@dataclass(frozen=True)
class HeadRole:
    layer: int
    head: int
    scores: dict[str, float]  # pattern -> the mean weight on the positions it names
    label: str | None  # None when the evidence is weak


def _previous_token(tokens: list[str], at: int) -> list[int]:
    return [at - 1] if at >= 2 else []


def _first_token(tokens: list[str], at: int) -> list[int]:
    return [0] if at >= 2 else []


def _same_token(tokens: list[str], at: int) -> list[int]:
    return [before for before in range(1, at) if tokens[before] == tokens[at]]


def _induction(tokens: list[str], at: int) -> list[int]:
    """What followed this token the last time."""
    return [before + 1 for before in _same_token(tokens, at) if before + 1 < at]


def _select_column(tokens: list[str], at: int) -> list[int]:
    """GROUP BY must repeat the first selected column. It is always at 2, however it is found."""
    return [2] if tokens[at - 1 : at + 1] == ["GROUP", "BY"] else []


def _table(tokens: list[str], at: int) -> list[int]:
    """The column after AND or ORDER BY must be one of the table's."""
    ordering = tokens[at - 1 : at + 1] == ["ORDER", "BY"] and "GROUP" not in tokens
    if not ordering and tokens[at] != "AND":  # before WHERE, it is merely the previous token
        return []
    return [tokens.index("FROM") + 1]


ON_ORDINARY_INPUT = {"previous token": _previous_token, RESTING: _first_token}
ON_REPEATED_NOISE = {"same token": _same_token, "induction": _induction}
ON_THE_GRAMMAR = {"finds the SELECT column": _select_column, "finds the table": _table}


def name_heads(lm: LanguageModel, *, progress: Progress | None = None) -> list[HeadRole]:
    patterns = ON_ORDINARY_INPUT | (ON_THE_GRAMMAR if lm.task.grammar else {})
    inputs = [(ids, patterns) for ids in lm.ordinary_inputs()]
    inputs += [(ids, ON_REPEATED_NOISE) for ids in _repeated_noise(lm)]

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
