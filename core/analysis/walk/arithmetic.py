"""How one number was made: terms that add up, and what was then done to their total."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from core.model.layers import Norm


class Term(NamedTuple):
    label: str
    factors: tuple[float, ...]  # empty, unless the value is a product
    value: float


@dataclass(frozen=True, eq=False)
class Arithmetic:
    """There can be a term for each token of a vocabulary, so they are kept as tensors."""

    formula: str
    label: Callable[[int], str]
    left: Tensor  # [terms]
    right: Tensor | None = None  # each term is left × right, or just left
    bias: float | None = None
    then: tuple[tuple[str, float], ...] = ()  # each operation, and what it gives

    @property
    def values(self) -> Tensor:
        return self.left.double() if self.right is None else self.left.double() * self.right

    @property
    def total(self) -> float:
        return self.values.sum().item() + (self.bias or 0.0)

    @property
    def result(self) -> float:
        return self.then[-1][1] if self.then else self.total

    def followed_by(self, operation: str, result: float) -> "Arithmetic":
        return replace(self, then=(*self.then, (operation, result)))

    def terms(self, most: int | None = None) -> list[Term]:
        """They add up to `total`. Past `most`, the smallest are given as one."""
        values, count = self.values, len(self.left)
        bias = [] if self.bias is None else [Term("bias", (), self.bias)]
        room = count if most is None else most - len(bias)
        if count <= room:
            return [*self._terms(list(range(count))), *bias]
        largest = values.abs().topk(max(0, room - 1)).indices
        rest = (values.sum() - values[largest].sum()).item()
        others = Term(f"the other {count - len(largest):,}, added up", (), rest)
        return [*self._terms(largest.tolist()), others, *bias]

    def _terms(self, chosen: list[int]) -> list[Term]:
        sides = [] if self.right is None else [self.left[chosen], self.right[chosen]]
        factors = (
            zip(*(side.tolist() for side in sides), strict=True) if sides else [()] * len(chosen)
        )
        return list(map(Term, map(self.label, chosen), factors, self.values[chosen].tolist()))


def added(formula: str, terms: dict[str, Tensor]) -> Arithmetic:
    return Arithmetic(formula, list(terms).__getitem__, torch.stack(list(terms.values())))


def linear(x: Tensor, weight: Tensor, bias: Tensor | None, row: int, noun: str) -> Arithmetic:
    """One output of a matrix: its row, times the input."""
    formula = f"each {noun} × its weight" + ("" if bias is None else ", plus a bias")
    constant = None if bias is None else bias[row].item()
    return Arithmetic(formula, lambda index: f"{noun} {index}", x, weight[row], constant)


def normed(x: Tensor, norm: Norm, channel: int) -> Arithmetic:
    terms, centred = {"input": x[channel]}, norm.centred(x)
    if centred is not x:
        terms["(−1 × the mean)"] = centred[channel] - x[channel]
    found = added("scaled to a standard size, then adjusted", terms)
    spread, gain = norm.spread(x).item(), norm.weight[channel].item()
    found = found.followed_by(f"÷ the spread, {spread:.3g}", found.total / spread)
    found = found.followed_by(f"× its gain, {gain:.3g}", found.result * gain)
    if norm.bias is None:
        return found
    bias = norm.bias[channel].item()
    return found.followed_by(f"+ its bias, {bias:.2g}", found.result + bias)


def turned(x: Tensor, angles: Tensor, channel: int) -> Arithmetic:
    """Each of the first channels is paired with the one half way further on."""
    half = len(angles)
    if channel >= 2 * half:
        return added("this channel is not one of those turned", {"as it was": x[channel]})
    angle, pair = angles[channel % half], [channel, (channel + half) % (2 * half)]
    factors = torch.stack([angle.cos(), -angle.sin() if channel < half else angle.sin()])
    formula = f"turned by {angle:.3g} radians: × cos, ± its pair × sin"
    return Arithmetic(formula, lambda index: f"channel {pair[index]}", x[pair], factors)


def scored(query: Tensor, key: Tensor) -> Arithmetic:
    products = Arithmetic("query × key, channel by channel", "channel {}".format, query, key)
    size = len(query)
    return products.followed_by(f"÷ √{size}, to keep it small", products.total / math.sqrt(size))


def softmaxed(scores: Tensor, noun: str, labels: Sequence[str], index: int) -> Arithmetic:
    """Taking the top score from all changes no share, and keeps the powers small."""
    powers = (scores.double() - scores.max()).exp()
    summed = Arithmetic(f"each token counts e^({noun} − top {noun})", labels.__getitem__, powers)
    return summed.followed_by(
        f"its count, {powers[index]:.3g}, ÷ total", powers[index].item() / summed.total
    )
