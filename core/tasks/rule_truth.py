"""The exact truth of a grammar file.

Every way in which a prefix could have been written is followed at once, with its chance. Ways that
have the same things left to write are merged, so an ambiguous grammar stays small.
"""

from collections import Counter, defaultdict
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

from core.data.tokenizers import Record
from core.tasks.grammar import Truth
from core.tasks.rules import START_RULE, Alternative, Call, Items, Recall, Rules, mistake

MOST_TOKENS = 255  # in a record
MOST_WAYS = 50_000  # of reading one prefix


class Way(NamedTuple):
    """An alternative that is part written, and the ones that wait for it to end."""

    rule: str
    rest: Items
    name: str | None = None  # under which the parent remembers it
    right: Items | None = None
    began: int = 0  # in the prefix, if what it writes is what is remembered
    parent: "Way | None" = None


Ways = dict[Way, float]


class RuleTruth(Truth):
    def __init__(self, rules: Rules, distinct: Collection[str]) -> None:
        self._rules, self._distinct = rules, distinct
        self._totals = {rule: sum(one.weight for one in ones) for rule, ones in rules.items()}
        self._ways = lru_cache(maxsize=10_000)(self._read)
        self._next = lru_cache(maxsize=50_000)(self._distribution)
        self._starting = lru_cache(maxsize=10_000)(self._may_start_with)

    def next(self, prefix: Record) -> dict[str, float] | None:
        return self._next(prefix) if len(prefix) <= MOST_TOKENS else None

    def _distribution(self, prefix: Record) -> dict[str, float] | None:
        if not self._ways(prefix):
            return None
        chances = {token: sum(ways.values()) for token, ways in self._step(prefix).items()}
        total = sum(chances.values())
        return {token: chance / total for token, chance in chances.items()}

    def _read(self, prefix: Record) -> Ways:
        if not prefix:
            return {Way(START_RULE, (Call(START_RULE, None),)): 1.0}
        ways = self._step(prefix[:-1], only=prefix[-1])[prefix[-1]]
        total = sum(ways.values())
        return {way: chance / total for way, chance in ways.items()}

    def _step(self, prefix: Record, only: str | None = None) -> defaultdict[str, Ways]:
        """Open and close rules until every way has written one more token."""
        written: defaultdict[str, Ways] = defaultdict(lambda: defaultdict(float))
        ways, followed = self._ways(prefix), 0
        while ways:
            further: Ways = defaultdict(float)
            for way, chance in ways.items():
                if not way.rest:
                    if way.parent:
                        further[_resumed(way, way.parent, prefix)] += chance
                    continue
                item, after = way.rest[0], Way(way.rule, way.rest[1:], *way[2:])
                if isinstance(item, Call):
                    ones, total = self._open(item.rule, prefix, only)
                    for one in ones:
                        further[_entered(after, item, one, prefix)] += chance * one.weight / total
                elif isinstance(item, str) and only in (None, item):
                    written[item][after] += chance
                if followed + len(further) > MOST_WAYS:
                    ((rule, _),) = Counter(way.rule for way in further).most_common(1)
                    where = (
                        f"“{' '.join(prefix[:12])}{' …' * (len(prefix) > 12)}”"
                        if prefix
                        else "the start"
                    )
                    raise mistake(
                        rule,
                        f"too ambiguous: there are more than {MOST_WAYS:,} ways to go on"
                        f" from {where}",
                    )
            ways, followed = further, followed + len(further)
        return written

    def _open(self, rule: str, prefix: Record, only: str | None) -> tuple[list[Alternative], float]:
        """The alternatives worth following, and the weight of all that could be drawn."""
        ones, total = self._starting(rule, only), self._totals[rule]
        if rule not in self._distinct:
            return ones, total
        used = sum(one.weight for token in set(prefix) for one in self._starting(rule, token))
        return [one for one in ones if one.left[0] not in prefix], total - used

    def _may_start_with(self, rule: str, token: str | None) -> list[Alternative]:
        return [
            one
            for one in self._rules[rule]
            if token is None
            or not one.left
            or one.left[0] == token
            or isinstance(one.left[0], Call)
        ]


def _entered(parent: Way, call: Call, one: Alternative, prefix: Record) -> Way:
    if call.name:
        return Way(
            call.rule, one.left, call.name, one.right, len(prefix) * (one.right is None), parent
        )
    idle = not parent.rest and not parent.name  # it has nothing left to do, so need not wait
    return Way(call.rule, one.left, parent=parent.parent if idle else parent)


def _resumed(child: Way, parent: Way, prefix: Record) -> Way:
    """The parent, with what the child remembered written in for its `$name`."""
    if child.name is None:
        return parent
    value, recall = (
        prefix[child.began :] if child.right is None else child.right,
        Recall(child.name),
    )

    def filled(items: Items) -> Items:
        return tuple(new for item in items for new in (value if item == recall else (item,)))

    return parent._replace(rest=filled(parent.rest), right=parent.right and filled(parent.right))
