"""The small pieces that the transformer is built from."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from core.model.sites import Sites

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": F.gelu,
    "gelu_tanh": partial(F.gelu, approximate="tanh"),
    "relu": F.relu,
}


def attention_weights(q: Tensor, k: Tensor, visible: Tensor | None, site: Sites) -> Tensor:
    """How much each query attends to each key. Every row sums to 1."""
    scores = (q / math.sqrt(q.shape[-1])) @ k.transpose(-2, -1)
    hidden = ~(causal_mask(q, k) if visible is None else visible)
    scores = site("scores", scores.masked_fill_(hidden, -math.inf))
    return site("weights", scores.softmax(-1))


def causal_mask(q: Tensor, k: Tensor) -> Tensor:
    """True where a key is no later than the query. With a cache, the queries are the last keys."""
    queries, keys = q.shape[-2], k.shape[-2]
    return torch.ones(queries, keys, dtype=torch.bool, device=q.device).tril(keys - queries)


def fused_attention(
    q: Tensor, k: Tensor, v: Tensor, visible: Tensor | None, dropout: float
) -> Tensor:
    """`attention_weights(q, k) @ v` in one kernel."""
    if visible is None and k.shape[-2] > q.shape[-2]:
        visible = causal_mask(q, k)
    return F.scaled_dot_product_attention(q, k, v, visible, dropout, is_causal=visible is None)


class Linear(nn.Linear):
    training_dtype: torch.dtype | None = None  # a recipe may trade precision for speed

    def forward(self, input: Tensor) -> Tensor:
        if self.training and (dtype := self.training_dtype):
            return F.linear(input.to(dtype), self.weight.to(dtype), self.bias.to(dtype))
        return F.linear(input, self.weight, self.bias)

    def reset_parameters(self) -> None:
        """Skip torch's random start, which would only be overwritten."""


class Norm(nn.LayerNorm):
    def gain_on(self, change: Tensor) -> Tensor:
        """What a change to the input does to the output, but for the scale, which is held still."""
        return (change - change.mean(-1, keepdim=True)) * self.weight

    def spread(self, x: Tensor) -> Tensor:
        return (x.var(-1, correction=0) + self.eps).sqrt()
