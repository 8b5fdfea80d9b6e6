"""A model that is about to be trained: its new words, and which of its weights may move."""

import math
from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor

from core.model.config import ModelConfig
from core.model.sharing import adapter_of, model_holding
from core.model.transformer import Transformer
from core.training.optimizers import Optimizer

BY_WORD = "token_embedding", "output_weight", "output_bias"  # tensors with a row for each token
BARRED = -14.0  # in logits: together, the new words get a millionth of an average word's chance


def with_new_words(
    config: ModelConfig, weights: Mapping[str, Tensor], size: int, generator: torch.Generator
) -> tuple[ModelConfig, dict[str, Tensor]]:
    """Their rows are like the old ones. A bias bars them, so that it predicts as it did."""
    count, grown = size - config.vocab_size, dict(weights)
    if not count:
        return config, grown
    for name in {"token_embedding", "output_weight"} & weights.keys():
        old = weights[name]
        noise = torch.randn(count, config.width, generator=generator.clone_state())
        spread = old.std(0) if name == "token_embedding" else 0
        grown[name] = torch.cat([old, old.mean(0) + spread * noise])
    bias = weights.get("output_bias", torch.zeros(config.vocab_size))
    grown["output_bias"] = torch.cat([bias, torch.full([count], BARRED - math.log(count))])
    return replace(config, vocab_size=size, output_bias=True), grown


def trainable_copy(model: Transformer, old_words: int) -> Transformer:
    """With an adapter, only that and the rows of any new words move. The rest is not copied."""
    weights = model.state_dict()
    moving = set(adapter := adapter_of(weights)) or set(weights)
    new_rows = (
        set(BY_WORD) & set(weights) if adapter and old_words < model.config.vocab_size else set()
    )
    copied = {name: weights[name].clone() for name in moving | new_rows}
    copy = model_holding(model.config, weights | copied)
    for name in copied:
        copy.get_parameter(name).requires_grad_()
    for name in new_rows:
        copy.get_parameter(name).register_hook(lambda grad: _from_row(grad, old_words))  # type: ignore[no-untyped-call]
    return copy


def _from_row(gradient: Tensor, first: int) -> Tensor:
    return torch.cat([torch.zeros_like(gradient[:first]), gradient[first:]])


class LetNewWordsIn(Optimizer):
    """The first step lifts their bar. Left to the gradient, that would take hundreds."""

    def __init__(self, bias: Tensor, old_words: int) -> None:
        self.weights, self.state, self._bias, self._old_words = [], [], bias, old_words

    @torch.no_grad()
    def step(self, step: int, scale: float) -> None:
        if step == 1:
            self._bias[self._old_words :] = 0
