"""A decoder-only transformer, top to bottom.

Shapes: B sequences of T tokens, C channels, H heads of size D, V tokens in the vocabulary.
`site(name, tensor)` gives the tensor back. It is there so that each can be seen, or changed.
"""

from itertools import islice

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from core.model.cache import KVCache
from core.model.config import ModelConfig
from core.model.copy_head import CopyHead
from core.model.layers import ACTIVATIONS, Linear, Norm, attention_weights, fused_attention
from core.model.sites import UNTOUCHED, Sites


class Transformer(nn.Module):
    """Weights start unset: a recipe draws them, or a checkpoint supplies them."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        vocabulary, width = config.vocab_size, config.width
        self.token_embedding = nn.Parameter(torch.empty(vocabulary, width))
        self.position_embedding = nn.Parameter(torch.empty(config.context, width))
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.layers))
        self.final_norm = Norm(width)
        self.output_weight = None if config.tied else nn.Parameter(torch.empty(vocabulary, width))
        self.output_bias = nn.Parameter(torch.empty(vocabulary)) if config.output_bias else None
        self.copy_head = CopyHead(config) if config.copy_head else None

    def forward(
        self,
        ids: Tensor,  # [B, T]
        positions: Tensor | None = None,  # [B, T]; by default 0, 1, 2...
        visible: Tensor | None = None,  # [B, 1, T, T]; by default each token sees its past
        cache: KVCache | None = None,
        site: Sites = UNTOUCHED,
        last: int = 0,  # if not 0, only this many rows of logits are wanted
        first_layer: int = 0,  # an edit that replaces a layer's input makes those before needless
    ) -> Tensor:
        """Logits [B, T, V]: row t scores every token as the one that follows token t."""
        if positions is None:
            positions = torch.arange(ids.shape[1], device=ids.device)[None] + len(cache or ())

        x = site("embed.token", F.embedding(ids, self.token_embedding))  # [B, T, C]
        x = x + site("embed.position", F.embedding(positions, self.position_embedding))
        x = F.dropout(x, self.config.dropout, self.training)  # the residual stream begins
        for layer, block in islice(enumerate(self.blocks), first_layer, None):
            x = block(x, visible, cache, site.under(f"L{layer}"))
        x = site("final.norm", self.final_norm(x))
        logits = self.unembed(x[:, -last:])
        if self.copy_head:
            logits = self.copy_head(x, ids, logits, visible, cache, site.under("copy"))
        return site("logits", logits)

    @property
    def unembedding(self) -> Tensor:
        return self.token_embedding if self.output_weight is None else self.output_weight

    def unembed(self, x: Tensor) -> Tensor:
        return F.linear(x, self.unembedding, self.output_bias)

    def block(self, layer: int) -> "Block":
        block = self.blocks[layer]
        assert isinstance(block, Block)
        return block


class Block(nn.Module):
    """Attention moves information between tokens; the MLP works on each token alone."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.attention_norm = Norm(config.width)
        self.attention = Attention(config)
        self.mlp_norm = Norm(config.width)
        self.mlp_up = Linear(config.width, config.hidden)
        self.mlp_down = Linear(config.hidden, config.width)

    def forward(
        self, x: Tensor, visible: Tensor | None, cache: KVCache | None, site: Sites
    ) -> Tensor:
        x = site("in", x)
        normed = site("attn.norm", self.attention_norm(x))
        x = site("mid", self.add(x, self.attention(normed, visible, cache, site.under("attn"))))
        normed = site("mlp.norm", self.mlp_norm(x))
        return site("out", self.add(x, self.mlp(normed, site.under("mlp"))))

    def mlp(self, x: Tensor, site: Sites) -> Tensor:
        pre = site("pre", self.mlp_up(x))  # [B, T, hidden]
        neurons = site("neurons", ACTIVATIONS[self.config.activation](pre))
        return site("out", self.mlp_down(neurons))

    def add(self, stream: Tensor, change: Tensor) -> Tensor:
        return stream + F.dropout(change, self.config.dropout, self.training)


class Attention(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.qkv = Linear(config.width, 3 * config.width)
        self.out = Linear(config.width, config.width)

    def forward(
        self, x: Tensor, visible: Tensor | None, cache: KVCache | None, site: Sites
    ) -> Tensor:
        qkv = self.qkv(x).to(x.dtype).unflatten(-1, (3, self.config.heads, -1))
        q, k, v = (part.transpose(1, 2) for part in qkv.unbind(2))  # each [B, H, T, D]
        q, k, v = site("q", q), site("k", k), site("v", v)
        if cache is not None:
            k, v = cache.extend(self, k, v)

        if site.wants("scores", "weights"):
            weights = attention_weights(q, k, visible, site)  # [B, H, T, T]
            heads = weights @ v  # a weighted average of the values
        else:  # the same sum, with nothing kept on the way
            heads = fused_attention(q, k, v, visible, self.config.dropout * self.training)
        heads = site("heads", heads)
        return site("out", self.out(heads.transpose(1, 2).flatten(2)))
