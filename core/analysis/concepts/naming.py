"""Marking a neuron or a feature against the facts: which one it tracks, and how well."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from core.progress import with_pauses
from core.tasks.facts import NEXT, WORDS, phrase_for
from core.tasks.grammar import Facts

LEVELS = 10  # of threshold: 0, a tenth of the unit's strongest firing, two tenths...
FEWEST_CASES, MOST_VALUES = 10, 300  # for a fact's value to be a name; and of those, for one fact
EARNED = 0.8  # both shares must reach this, or the name is only the nearest


@dataclass(frozen=True)
class Name:
    """Chosen on some records, and measured after prefixes that those lack."""

    fact: str
    value: str
    threshold: float  # above it, the unit counts as firing; or below it, if it is negative
    right: float  # the share of its firings where the fact holds
    missed: float  # the share of the places where it holds, at which it does not fire
    cases: int  # how many such places there were. With none, the name is untested

    @property
    def phrase(self) -> str:
        return phrase_for(self.fact, self.value)

    @property
    def earned(self) -> bool:
        return min(self.right, 1 - self.missed) >= EARNED

    def applies(self, activation: float) -> bool:
        """Whether the unit is firing strongly enough for its name to hold."""
        return activation < self.threshold if self.threshold < 0 else activation > self.threshold

    @property
    def f1(self) -> float:
        found = 1 - self.missed
        return 2 * self.right * found / (self.right + found) if self.right else 0.0


class _Firings(NamedTuple):
    """Each time that a unit is above 0: where, which unit, and the highest level that it passes."""

    places: Tensor
    units: Tensor
    levels: Tensor
    width: int  # how many units there are

    @classmethod
    def of(cls, values: Tensor, peaks: Tensor) -> "_Firings":
        shares = values / peaks
        places, units = (shares > 0).nonzero(as_tuple=True)
        levels = (shares[places, units] * LEVELS).ceil().long().clamp(1, LEVELS) - 1
        return cls(places, units, levels, len(peaks))

    def counts(self, codes: Tensor, values: int) -> Tensor:
        """[values + 1, units, LEVELS]: how often each passes each level, by the fact's value."""
        cells = (codes[self.places] * self.width + self.units) * LEVELS + self.levels
        counts = torch.bincount(cells, minlength=(values + 1) * self.width * LEVELS)
        return counts.view(-1, self.width, LEVELS).flip(-1).cumsum(-1).flip(-1)

    def f1(self, codes: Tensor, values: int) -> Tensor:
        """[values, units, LEVELS]. It is 1 if a unit fires just where the value holds."""
        counts, cases = self.counts(codes, values), torch.bincount(codes, minlength=values + 1)
        return (2 * counts / (counts.sum(0) + cases[:, None, None]).clamp(min=1))[:-1]


def names_for(
    seen: Tensor, fresh: Tensor, facts: tuple[list[Facts], list[Facts]]
) -> list[Name | None]:
    """For each column of the two [positions, units] tensors: the fact that fits it best."""
    peaks = _peaks(seen)
    firings, best = _Firings.of(seen, peaks), torch.zeros(len(peaks))
    chosen: dict[int, tuple[str, str, int]] = {}
    # A tie goes to the earlier fact, so to what the task knows before the bare token.
    for fact in with_pauses(facts_of(facts[0])):
        if not (values := common_values(facts[0], fact, FEWEST_CASES)[:MOST_VALUES]):
            continue
        scores = firings.f1(codes_of(facts[0], fact, values), len(values))
        top, where = scores.transpose(0, 1).flatten(1).max(1)
        for unit in (top > best + 1e-6).nonzero().flatten().tolist():
            index, level = divmod(int(where[unit]), LEVELS)
            chosen[unit] = fact, values[index], level
        best = torch.maximum(best, top)
    holds = {
        name: codes_of(facts[1], name[0], [name[1]]) == 0
        for name in {one[:2] for one in chosen.values()}
    }
    names: list[Name | None] = [None] * len(peaks)
    shares = (fresh / peaks).T.contiguous()
    for unit, (fact, value, level) in chosen.items():
        fires, true = shares[unit] > level / LEVELS, holds[fact, value]
        both, threshold = int((fires & true).sum()), peaks[unit].item() * max(level / LEVELS, 1e-9)
        right, found = both / max(1, int(fires.sum())), both / max(1, int(true.sum()))
        names[unit] = Name(fact, value, threshold, right, 1 - found, int(true.sum()))
    return names


def coverage(values: Tensor, facts: list[Facts]) -> float | None:
    """A state is the set of tokens that may come next. For each common one, take the best F1 that
    any one unit reaches at any threshold. This is their mean, or None if there are no states.
    """
    if not (states := common_values(facts, NEXT, FEWEST_CASES)):
        return None
    scores = _Firings.of(values, _peaks(values)).f1(codes_of(facts, NEXT, states), len(states))
    return scores.flatten(1).amax(1).mean().item()


def facts_of(facts: list[Facts]) -> list[str]:
    """The task's own first, and those of the tokens last."""
    found, order = {fact for known in facts for fact in known}, list(WORDS)
    return sorted(found, key=lambda f: (order.index(f) if f in order else len(order) - 2.5, f))


def common_values(facts: list[Facts], fact: str, fewest: int) -> list[str]:
    counts = Counter(known[fact] for known in facts if fact in known)
    return [value for value, count in counts.most_common() if count >= fewest]


def codes_of(facts: list[Facts], fact: str, values: list[str]) -> Tensor:
    """Each position's place among the values, or one past the last."""
    places: dict[str | None, int] = {value: at for at, value in enumerate(values)}
    return torch.tensor([places.get(known.get(fact), len(values)) for known in facts])


def _peaks(values: Tensor) -> Tensor:
    """Each unit's strongest firing. A gated neuron's may be below zero."""
    low, high = values.aminmax(dim=0)
    return torch.where(-low > high, low, high.clamp(min=1e-9))
