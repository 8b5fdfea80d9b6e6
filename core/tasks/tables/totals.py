"""Which rows of a table are totals of its other rows."""

import re
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate

from core.tasks.tables.columns import Column
from core.tasks.tables.places import places

_TOTAL = re.compile(
    r"\b((sub|grand)\W?)?(total[es]?|totaal|sum|summe|somme|suma|(ins)?gesamt|zwischensumme"
    r"|overall|all|итого|всего)\b|[合总小][计計]",
    re.IGNORECASE,
)
MOST_LEVELS = 50  # earlier subtotals from which a total may run
ROUNDING = 0.002  # of a total, by which its rounded parts may miss it
Sums = tuple[int, list[float]]  # how many rows, and their sum in each column of numbers


def total_rows(cells: Mapping[str, Sequence[str]], columns: Mapping[str, Column]) -> dict[int, str]:
    """The index and label of each row that both looks like a total and is the sum of others."""
    rows = _Rows(cells, columns)
    totals: dict[int, str] = {}
    if not rows.numbers:
        return totals
    starts, running = [(0, [0.0] * len(rows.numbers))], (0, [0.0] * len(rows.numbers))
    for at, figures in enumerate(zip(*rows.numbers, strict=True)):
        if rows.may_be_total(at):
            # Since the last subtotal, since an earlier one, or since the top.
            levels = [*range(len(starts))[: -MOST_LEVELS - 1 : -1], 0]
            level = next((n for n in levels if rows.is_sum(at, _less(running, starts[n]))), None)
            if level is not None or any(rows.is_sum(at, sums) for sums in rows.elsewhere(at)):
                totals[at] = rows.label(at)
                starts[len(starts) if level is None else level + 1 :] = [running]
                continue
        running = running[0] + 1, [a + (b or 0) for a, b in zip(running[1], figures, strict=True)]
    return totals


def totals_note(labels: Mapping[int, str], unit: str) -> str:
    named = [f"“{label}”" for label in dict.fromkeys(labels.values()) if label]
    listed = f" ({', '.join(named[:20])}{', …' * (len(named) > 20)})" if named else ""
    return f"left out {places(labels, unit)}{listed}: totals of other rows"


def without_rows(
    cells: Mapping[str, Sequence[str]], left_out: Container[int]
) -> dict[str, tuple[str, ...]]:
    return {
        name: tuple(cell for at, cell in enumerate(column) if at not in left_out)
        for name, column in cells.items()
    }


def _less(sums: Sums, earlier: Sums) -> Sums:
    return sums[0] - earlier[0], [a - b for a, b in zip(sums[1], earlier[1], strict=True)]


class _Rows:
    def __init__(self, cells: Mapping[str, Sequence[str]], columns: Mapping[str, Column]) -> None:
        self.numbers: list[list[float | None]] = []
        self.labels: list[Sequence[str]] = []  # the columns that say what a row is
        self.called_total: dict[int, str] = {}
        for name, written in cells.items():
            column = columns[name]
            words = set(column.placeholders if column.readings else written)
            if said := set(filter(_TOTAL.search, words)):
                self.called_total |= {at: cell for at, cell in enumerate(written) if cell in said}
            if column.kind == "number":
                values = {cell: column.value(cell) for cell in set(written)}
                figures = [v if isinstance(v := values[c], int | float) else None for c in written]
                if figures[:3] not in ([0, 1, 2], [1, 2, 3]) or figures[-1] != len(figures):
                    self.numbers.append(figures)  # a row's own number can be a sum by chance
            elif 2 * sum(map(bool, written)) > len(written):
                self.labels.append(written)
            self.last = len(written) - 1

    def label(self, at: int) -> str:
        return self.called_total.get(at) or next((c[at] for c in self.labels if c[at]), "")

    def lacks_a_label(self, at: int) -> bool:
        return not all(column[at] for column in self.labels)

    def may_be_total(self, at: int) -> bool:
        return at in self.called_total or at == self.last or self.lacks_a_label(at)

    def is_sum(self, at: int, sums: Sums) -> bool:
        """The less a row looks like a total, the less likely by chance its sums must be."""
        count, added = sums
        given = [(n, sum_) for c, sum_ in zip(self.numbers, added, strict=True) if (n := c[at])]
        called, lacking = at in self.called_total, self.lacks_a_label(at)
        slack = ROUNDING if called else 1e-9
        right = [n for n, sum_ in given if abs(n - sum_) <= min(count / 2, slack * abs(n))]
        if not right:
            return False
        if called and count > 1:  # its other figures may be averages
            return lacking or 2 * len(right) >= len(given)
        if len(right) < len(given):
            return False
        if called:
            return lacking or self.label(at).casefold() != "total"
        if lacking:
            return count > 1 and (len(right) > 1 or abs(right[0]) >= 100 or at == self.last > 2)
        return bool(self.labels) and count > 2 and len(right) > 1

    def elsewhere(self, at: int) -> Iterator[Sums]:
        """For a total that stands above its rows, or apart from them."""
        if at not in self.called_total:
            return
        end = next((n for n in range(at + 1, self.last + 1) if n in self.called_total), None)
        yield _less(self._before[end or -1], self._before[at])
        yield self._before[-1]
        for column in self.labels:
            if group := self._groups.get(_TOTAL.sub("", column[at]).strip(" :-()").casefold()):
                yield len(group), [sum(c[n] or 0 for n in group) for c in self.numbers]

    @cached_property
    def _before(self) -> list[Sums]:
        """Of the rows above each that are not called totals."""
        counted = [at not in self.called_total for at in range(self.last + 1)]
        sums = [
            accumulate(((n or 0) * ok for n, ok in zip(column, counted, strict=True)), initial=0.0)
            for column in self.numbers
        ]
        return [(n, rest) for n, *rest in zip(accumulate(counted, initial=0), *sums, strict=True)]

    @cached_property
    def _groups(self) -> dict[str, list[int]]:
        groups = defaultdict(list)
        for column in self.labels:
            for at, cell in enumerate(column):
                if cell and at not in self.called_total:
                    groups[cell.casefold()].append(at)
        return groups
