"""The exact truth of a grammar file.

Every way in which a prefix could have been written is followed at once, with its chance. Ways that
have the same things left to write are merged, so an ambiguous grammar stays small.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
from functools import cache, lru_cache
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from core.data.tokenizers import Record
from core.errors import TinySQLError
from core.tasks.grammar import Standing, Truth
from core.tasks.rule_forks import Branch, Fork, Rest
from core.tasks.rules import START_RULE, Call, Items, Recall, Rules, mistake

MOST_TOKENS = 255  # in a record
MOST_WAYS = 50_000  # of reading one prefix


class Way(NamedTuple):
    """An alternative that is part written, and the ones that wait for it to end."""

    rule: str
    rest: Rest
    name: str | None = None  # under which the parent remembers it
    right: Items | None = None
    began: int = 0  # in the prefix, if what it writes is what is remembered
    parent: "Way | None" = None


Ways = dict[Way, float]
Item = TypeVar("Item")


class Frontier(NamedTuple):
    """The ways of reading a prefix, each followed until it is about to write a token."""

    at_token: dict[str, Ways]  # by that token, and as they will be once it is written
    at_fork: dict[Fork, Ways]  # with the chance that each unit of a branch's weight stands for
    total: float  # the chance of all these, which is 0 after a whole record

    def scale(self, fork: Fork) -> float:
        """What turns the weight of one of the fork's tokens into its probability."""
        return sum(self.at_fork[fork].values()) / self.total


class RuleTruth(Truth):
    def __init__(self, rules: Rules, distinct: Collection[str]) -> None:
        self._forks = {rule: Fork(ones, distinct=rule in distinct) for rule, ones in rules.items()}
        self._frontier = lru_cache(maxsize=10_000)(self._read)

    def next(self, prefix: Record) -> dict[str, float] | None:
        if not (frontier := self._frontier(prefix)):
            return None
        chances = {token: sum(ways.values()) for token, ways in frontier.at_token.items()}
        for fork, ways in frontier.at_fork.items():
            unit, barred = sum(ways.values()), fork.barred(prefix)
            for token, weight in fork.token_weights.items():
                if token not in barred:
                    chances[token] = chances.get(token, 0.0) + unit * weight
        total = sum(chances.values())
        return {token: chance / total for token, chance in chances.items() if chance}

    def probability(self, prefix: Record, token: str) -> float:
        if not (frontier := self._frontier(prefix)) or not frontier.total:
            return 0.0
        return sum(_written(frontier, prefix, token).values()) / frontier.total

    def standing(self, prefix: Record) -> Standing:
        return Standing.IN_GRAMMAR if self._frontier(prefix) else Standing.NEVER

    def is_whole(self, tokens: Record) -> bool:
        frontier = self._frontier(tokens)
        return frontier is not None and not frontier.total

    def in_arrays(self, ids: Mapping[str, int]) -> Callable[[Record], NDArray[np.float64]]:
        """`next` by token id, and far quicker, for prefixes that the grammar goes on from."""

        @cache
        def columns(fork: Fork) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
            weights = fork.token_weights
            return np.array([ids[t] for t in weights]), np.array([*weights.values()], np.float64)

        def next_array(prefix: Record) -> NDArray[np.float64]:
            frontier, probs = self._frontier(prefix), np.zeros(len(ids))
            assert frontier
            for token, ways in frontier.at_token.items():
                probs[ids[token]] = sum(ways.values()) / frontier.total
            for fork in frontier.at_fork:
                (places, weights), barred = columns(fork), [ids[t] for t in fork.barred(prefix)]
                before = probs[barred]
                probs[places] += frontier.scale(fork) * weights
                probs[barred] = before
            return probs

        return next_array

    def _read(self, prefix: Record) -> Frontier | None:
        if not prefix:
            return self._follow({Way(START_RULE, (Call(START_RULE, None),)): 1.0}, prefix)
        if len(prefix) > MOST_TOKENS or not (before := self._frontier(prefix[:-1])):
            return None
        ways = _written(before, prefix[:-1], prefix[-1])
        if not (total := sum(ways.values())):
            return None
        return self._follow({way: chance / total for way, chance in ways.items()}, prefix)

    def _follow(self, ways: Ways, prefix: Record) -> Frontier:
        """Open and close rules until every way is about to write a token, or has ended."""
        at_token: dict[str, Ways] = defaultdict(lambda: defaultdict(float))
        at_fork: dict[Fork, Ways] = defaultdict(lambda: defaultdict(float))
        followed, total = 0, 0.0
        while ways:
            further: Ways = defaultdict(float)
            for way, chance in ways.items():
                item = way.rest[0] if way.rest else None
                after = Way(way.rule, way.rest[1:], *way[2:])
                if isinstance(item, Call):
                    after = _entered(after, item, prefix)
                    item = self._forks[item.rule]
                if item is None and way.parent:
                    further[_resumed(way, way.parent, prefix)] += chance
                elif isinstance(item, str):
                    at_token[item][after] += chance
                    total += chance
                elif isinstance(item, Fork) and (weight := item.weight_left(prefix)):
                    if item.by_token:
                        at_fork[item][after] += chance / weight
                        total += chance / weight * item.token_weight(prefix)
                    for branch in item.others:
                        further[_taken(after, branch)] += chance * branch.weight / weight
                if followed + len(further) > MOST_WAYS:
                    raise _too_ambiguous(further, prefix)
            ways, followed = further, followed + len(further)
        return Frontier(at_token, at_fork, total)


def _too_ambiguous(ways: Ways, prefix: Record) -> TinySQLError:
    ((rule, _),) = Counter(way.rule for way in ways).most_common(1)
    shown = " ".join(prefix if len(prefix) <= 12 else (*prefix[:12], "…"))
    where = f"“{shown}”" if prefix else "the start"
    return mistake(
        rule, f"too ambiguous: there are more than {MOST_WAYS:,} ways to go on from {where}"
    )


def _written(frontier: Frontier, prefix: Record, token: str) -> Ways:
    """The ways that write `token` next, just after they have."""
    written: Ways = defaultdict(float, frontier.at_token.get(token, {}))
    for fork, ways in frontier.at_fork.items():
        if (branch := fork.by_token.get(token)) and token not in fork.barred(prefix):
            for way, unit in ways.items():
                written[_taken(way, branch, skipped=1)] += unit * branch.weight
    return written


def _entered(parent: Way, call: Call, prefix: Record) -> Way:
    """The rule that is called, before any of its alternatives is chosen."""
    if call.name:
        return Way(call.rule, (), call.name, None, len(prefix), parent)
    idle = not parent.rest and not parent.name  # it has nothing left to do, so need not wait
    return Way(call.rule, (), parent=parent.parent if idle else parent)


def _taken(way: Way, branch: Branch, skipped: int = 0) -> Way:
    rest = branch.left[skipped:]
    if way.name and branch.right is not None:
        return Way(way.rule, rest, way.name, branch.right, 0, way.parent)
    return Way(way.rule, rest, way.name, None, way.began, way.parent)


def _resumed(child: Way, parent: Way, prefix: Record) -> Way:
    """The parent, with what the child remembered written in for its `$name`."""
    if child.name is None:
        return parent
    value, recall = (
        prefix[child.began :] if child.right is None else child.right,
        Recall(child.name),
    )

    def filled(items: tuple[Item, ...]) -> tuple[Item | str | Call | Recall, ...]:
        return tuple(new for item in items for new in (value if item == recall else (item,)))

    return parent._replace(rest=filled(parent.rest), right=parent.right and filled(parent.right))
