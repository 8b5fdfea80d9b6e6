"""The small pieces that the transformer is built from."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from core.model.config import ModelConfig
from core.model.sites import UNTOUCHED, Sites

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": F.gelu,
    "gelu_tanh": partial(F.gelu, approximate="tanh"),
    "relu": F.relu,
    "silu": F.silu,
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
    """With a LoRA adapter, its matrix is the frozen one plus the product of two thin ones."""

    training_dtype: torch.dtype | None = None  # a recipe may trade precision for speed
    lora_a: Tensor | None  # [rank, inputs]
    lora_b: Tensor | None  # [outputs, rank]

    def __init__(self, inputs: int, outputs: int, bias: bool = True) -> None:
        super().__init__(inputs, outputs, bias)
        self.register_parameter("lora_a", None)
        self.register_parameter("lora_b", None)
        self._frozen: Tensor | None = None  # the matrix in the training type, if it cannot change

    def forward(self, input: Tensor) -> Tensor:
        if self.training and (dtype := self.training_dtype):
            input, bias = input.to(dtype), None if self.bias is None else self.bias.to(dtype)
            output = F.linear(input, self._weight_as(dtype), bias)
        else:
            output = F.linear(input, self.weight, self.bias)
        if self.lora_a is None or self.lora_b is None:
            return output
        thin = F.linear(input, self.lora_a.to(input.dtype))  # [..., rank]
        return output + F.linear(thin, self.lora_b.to(input.dtype))

    @property
    def matrix(self) -> Tensor:
        """All that the input is multiplied by."""
        if self.lora_a is None or self.lora_b is None:
            return self.weight
        return self.weight + self.lora_b @ self.lora_a

    def _weight_as(self, dtype: torch.dtype) -> Tensor:
        if self.weight.requires_grad:
            return self.weight.to(dtype)
        if self._frozen is None:
            self._frozen = self.weight.detach().to(dtype)  # or it could be saved as a weight
        return self._frozen

    def reset_parameters(self) -> None:
        """Skip torch's random start, which would only be overwritten."""


class Norm(nn.Module):
    """Brings each token's numbers to a standard size, then gives each channel a learned gain."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.eps, self.weight = config.norm_eps, nn.Parameter(torch.ones(config.width))
        biased = config.norm == "layer" and "norm" in config.biases
        self.bias = nn.Parameter(torch.zeros(config.width)) if biased else None

    def centred(self, x: Tensor) -> Tensor:
        return x - x.mean(-1, keepdim=True)

    def spread(self, x: Tensor) -> Tensor:
        return (self.centred(x).square().mean(-1, keepdim=True) + self.eps).sqrt()

    def passes_on(self, change: Tensor, x: Tensor) -> Tensor:
        """The share of the output that is owed to `change`, one of the terms that add up to `x`."""
        return self.centred(change) / self.spread(x) * self.weight


class LayerNorm(Norm):
    def forward(self, x: Tensor, site: Sites = UNTOUCHED) -> Tensor:
        return site("norm", F.layer_norm(x, self.weight.shape, self.weight, self.bias, self.eps))
