"""One more attention, after the last layer, whose values are the tokens themselves.

The ordinary output has a weight vector for each token, and learns nothing about a token it never
had to write in some place. Pointing at a position works for whatever token is there.
"""

import torch
from torch import Tensor, nn

from core.model.cache import KVCache
from core.model.config import COPY_HEAD_SIZE, ModelConfig
from core.model.layers import Linear, attention_weights
from core.model.sites import Sites

LEAST = 1e-12  # added to every probability, since zero has no logarithm


class CopyHead(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.query = Linear(config.width, COPY_HEAD_SIZE)
        self.key = Linear(config.width, COPY_HEAD_SIZE)
        self.gate = Linear(config.width, 1)

    def forward(
        self,
        x: Tensor,
        ids: Tensor,
        logits: Tensor,  # for the last few tokens, or for all
        visible: Tensor | None,
        cache: KVCache | None,
        site: Sites,
    ) -> Tensor:
        rows = logits.shape[1]
        own = site("logits", logits).softmax(-1)
        q, k = site("q", self.query(x)[:, None]), site("k", self.key(x)[:, None])  # [B, 1, T, 32]
        tokens = ids[:, None, :, None]
        if cache is not None:
            k, tokens = cache.extend(self, k, tokens)
        weights = attention_weights(q, k, visible, site)[:, 0, -rows:]
        copied = torch.zeros_like(own).scatter_add(-1, tokens[:, 0].mT.expand_as(weights), weights)
        gate = site("gate", torch.sigmoid(self.gate(x)))[:, -rows:]  # how much to copy
        mixed = gate * site("out", copied) + (1 - gate) * own
        return (mixed + LEAST).log()  # log-probabilities serve as logits
