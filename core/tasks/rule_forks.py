"""A rule's alternatives as a tree, so that a long list costs no more to follow than a short one."""

import math
from collections.abc import Collection, Sequence
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

from core.tasks.rules import Alternative, Call, Items, Recall


class Branch(NamedTuple):
    """One alternative, or what several begin with and then the fork at which they part."""

    left: "Rest"
    right: Items | None
    weight: float


class Fork:
    """A choice among alternatives, of which the first `depth` items are already written."""

    def __init__(self, ones: Sequence[Alternative], depth: int = 0, distinct: bool = False) -> None:
        self._ones, self._depth, self.distinct = ones, depth, distinct
        self._last_left: tuple[Sequence[str] | None, float] = None, 0.0

    @cached_property
    def by_token(self) -> dict[str, Branch]:
        """The branches that begin with a token."""
        return {
            one.left[0]: one for one in self._branches if one.left and isinstance(one.left[0], str)
        }

    @cached_property
    def others(self) -> list[Branch]:
        """Those that begin with a rule, or write nothing."""
        return [one for one in self._branches if not one.left or not isinstance(one.left[0], str)]

    @cached_property
    def token_weights(self) -> dict[str, float]:
        return {token: branch.weight for token, branch in self.by_token.items()}

    @cached_property
    def total(self) -> float:
        return math.fsum(one.weight for one in self._ones)

    def barred(self, prefix: Sequence[str]) -> Collection[str]:
        """The tokens that it may not write, since it is distinct and the record has them."""
        return {token for token in prefix if token in self.by_token} if self.distinct else ()

    def weight_left(self, prefix: Sequence[str]) -> float:
        """Of all the branches that could be drawn after `prefix`."""
        if not self.distinct:
            return self.total
        asked, left = self._last_left
        if asked != prefix:  # every way of reading a prefix asks in turn
            used = [self.token_weights[token] for token in self.barred(prefix)]
            left = self.total - math.fsum(used)
            if left < self.total / 1000:  # in floats, 1e20 + 1 - 1e20 is 0
                left = float(self._exact_total - sum(map(Fraction, used)))
            self._last_left = prefix, left
        return left

    def token_weight(self, prefix: Sequence[str]) -> float:
        """Of those that begin with a token."""
        return self.weight_left(prefix) if self.distinct else self._token_total

    @cached_property
    def _token_total(self) -> float:
        return math.fsum(self.token_weights.values())

    @cached_property
    def _exact_total(self) -> Fraction:
        return sum(map(Fraction, self.token_weights.values()), Fraction())

    @cached_property
    def _branches(self) -> list[Branch]:
        depth = self._depth
        alike: dict[object, list[Alternative]] = {}
        for index, one in enumerate(self._ones):
            item = one.left[depth] if depth < len(one.left) else None
            # What a name remembers is written into the rest of its own alternative.
            shareable = isinstance(item, str) or (isinstance(item, Call) and not item.name)
            alike.setdefault(item if shareable else index, []).append(one)
        branches = []
        for ones in alike.values():
            first = ones[0]
            if len(ones) == 1:
                branches.append(Branch(first.left[depth:], first.right, first.weight))
            else:
                weight = math.fsum(one.weight for one in ones)
                branches.append(Branch((first.left[depth], Fork(ones, depth + 1)), None, weight))
        return branches


Rest = tuple[str | Call | Recall | Fork, ...]
