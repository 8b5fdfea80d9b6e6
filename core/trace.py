"""Everything one forward pass shows."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

ROWS = 32  # of logits at a time: with a large vocabulary, a copy of them all is slow to make


@dataclass(frozen=True, eq=False)
class Trace:
    tokens: list[str]  # length T
    ids: list[int]
    logits: Tensor  # [T, V]
    attention: Tensor  # [layers, heads, T query, T key]
    copy_attention: Tensor | None = None  # [T query, T key], with a copy head
    copy_gate: Tensor | None = None  # [T]: the share of each prediction that is copied

    @cached_property
    def probs(self) -> Tensor:
        """[T, V]: row t is the distribution of the token after t."""
        return self.logits.softmax(-1)

    @cached_property
    def surprise(self) -> list[float]:
        """Bits of surprise at each token after the first."""
        return surprise_at(self.logits[:-1], self.ids[1:])

    def head(self, layer: int, head: int | None) -> Tensor:
        """[T query, T key]. `None` is the layer's mean; a copy head is the layer after the last."""
        if layer == len(self.attention) and self.copy_attention is not None:
            return self.copy_attention
        return self.attention[layer].mean(0) if head is None else self.attention[layer, head]


def surprise_at(logits: Tensor, written: list[int]) -> list[float]:
    """In bits, for each row of `logits` [T, V], at the token that was written after it."""
    targets = torch.tensor(written, dtype=torch.long)
    parts = zip(torch.split(logits, ROWS), torch.split(targets, ROWS), strict=True)
    nats = torch.cat([F.cross_entropy(*part, reduction="none") for part in parts])
    return (nats.abs() / math.log(2)).tolist()
