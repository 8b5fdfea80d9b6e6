"""Drawing one of a rule's alternatives. A stored run's corpus depends on every draw."""

from bisect import bisect
from collections.abc import Collection, Sequence
from functools import cached_property
from itertools import accumulate

from core.tasks.rules import Alternative

ROUNDING = 1e-14  # well over the share of a sum that is lost in adding one weight to it


class Draws:
    """The weights lie end to end along a line, and a draw is a point on it."""

    def __init__(self, ones: Sequence[Alternative]) -> None:
        self._ones = ones
        self._ends = list(accumulate(one.weight for one in ones))

    def draw(self, share: float, barred: Collection[str] = ()) -> Alternative | None:
        """The one that lies `share` of the way along, of those that begin with no barred token."""
        if not barred:
            return self._ones[bisect(self._ends, share * self._ends[-1], hi=len(self._ends) - 1)]
        gaps = sorted(at for token in set(barred) for at in self._places.get(token, ()))
        if len(gaps) == len(self._ones):
            return None
        return self._stepping_over(gaps, share) or Draws(
            [one for one in self._ones if one.left[0] not in barred]
        ).draw(share)

    def _stepping_over(self, gaps: list[int], share: float) -> Alternative | None:
        """Spares laying the line out again. None if rounding could have made a difference."""
        ones, ends = self._ones, self._ends
        point = share * (ends[-1] - sum(ones[at].weight for at in gaps))
        for at in gaps:
            if point >= ends[at] - ones[at].weight:
                point += ones[at].weight
        at, margin = bisect(ends, point, hi=len(ends) - 1), ROUNDING * len(ends) * ends[-1]
        if at not in gaps and ends[at] - ones[at].weight + margin < point < ends[at] - margin:
            return ones[at]
        return None

    @cached_property
    def _places(self) -> dict[object, list[int]]:
        places: dict[object, list[int]] = {}
        for at, one in enumerate(self._ones):
            places.setdefault(one.left[0], []).append(at)
        return places
