"""A decoder-only transformer, top to bottom.

Shapes: B sequences of T tokens, C channels, H heads of size D, V tokens in the vocabulary.
`site(name, tensor)` gives the tensor back. It is there so that each can be seen, or changed.
The lines marked `variant` are for other models. The plain GPT passes them all by.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from core.model.cache import KVCache
from core.model.config import ModelConfig
from core.model.copy_head import CopyHead
from core.model.layers import ACTIVATIONS, Linear, attention_weights, fused_attention
from core.model.sites import UNTOUCHED, Sites
from core.model.variants import head_norm, norm_for, repeat_kv, rotated


class Layout(NamedTuple):
    """Where each token stands, and which others it may look at."""

    positions: Tensor  # [B, T]
    visible: Tensor | None  # [B, 1, T, T]; by default each token sees its past
    cache: KVCache | None  # the keys and values of tokens that were read earlier


class Transformer(nn.Module):
    """Weights start unset: a recipe draws them, or a checkpoint supplies them."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        vocabulary, width = config.vocab_size, config.width
        self.token_embedding = nn.Parameter(torch.empty(vocabulary, width))
        self.position_embedding: nn.Parameter | None = None
        if config.positions == "learned":
            self.position_embedding = nn.Parameter(torch.empty(config.context, width))
        block = Block if config.has_mid and config.residual else RewiredBlock
        self.blocks = nn.ModuleList(block(config) for _ in range(config.layers))
        self.final_norm = norm_for(config)
        self.output_weight = None if config.tied else nn.Parameter(torch.empty(vocabulary, width))
        self.output_bias = nn.Parameter(torch.empty(vocabulary)) if config.output_bias else None
        self.copy_head = CopyHead(config) if config.copy_head else None

    def forward(
        self,
        ids: Tensor,  # [B, T]
        positions: Tensor | None = None,  # [B, T]; by default 0, 1, 2...
        visible: Tensor | None = None,
        cache: KVCache | None = None,
        site: Sites = UNTOUCHED,
        last: int = 0,  # if not 0, only this many rows of logits are wanted
        only: Tensor | None = None,  # or only those at these of the B * T places, as [N, V]
        first_layer: int = 0,  # an edit that replaces a layer's input makes those before needless
    ) -> Tensor:
        """Logits [B, T, V]: row t scores every token as the one that follows token t."""
        if positions is None:
            positions = torch.arange(ids.shape[1], device=ids.device)[None] + len(cache or ())
        layout = Layout(positions, visible, cache)

        x = site("embed.token", F.embedding(ids, self.token_embedding))  # [B, T, C]
        if self.position_embedding is not None:
            x = x + site("embed.position", F.embedding(positions, self.position_embedding))
        x = F.dropout(x, self.config.dropout, self.training)  # the residual stream begins
        for layer in range(first_layer, self.config.layers):
            x = self.blocks[layer](x, layout, site.under(f"L{layer}"))
        x = self.final_norm(x, site.under("final"))
        wanted = x[:, -last:] if only is None else x.flatten(0, 1)[only]
        logits = self.unembed(wanted.contiguous())  # or else each row is its own product
        if self.copy_head:  # variant
            logits = self.copy_head(x, ids, logits, visible, cache, site.under("copy"))
        return site("logits", logits)

    def unembed(self, x: Tensor) -> Tensor:
        return F.linear(x, self.unembedding, self.output_bias)

    @property
    def unembedding(self) -> Tensor:
        return self.token_embedding if self.output_weight is None else self.output_weight

    @property
    def embeddings(self) -> list[nn.Parameter]:
        tables = self.token_embedding, self.position_embedding
        return [table for table in tables if table is not None]

    def block(self, layer: int) -> "Block":
        block = self.blocks[layer]
        assert isinstance(block, Block)
        return block


class Block(nn.Module):
    """Attention moves information between tokens; the MLP works on each token alone."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.attention_norm = norm_for(config)
        self.attention = Attention(config)
        if config.mlp != "none":
            self.mlp_norm = norm_for(config)
            self.mlp_up = Linear(config.width, config.hidden, "mlp" in config.biases)
            self.mlp_down = Linear(config.hidden, config.width, "mlp" in config.biases)
        if config.mlp == "gated":  # variant
            self.mlp_linear = Linear(config.width, config.hidden, "mlp" in config.biases)

    def forward(self, x: Tensor, layout: Layout, site: Sites) -> Tensor:
        attn, mlp = site.under("attn"), site.under("mlp")
        x = site("in", x)
        x = x + self.attention(self.attention_norm(x, attn), layout, attn)
        x = site("mid", x)
        x = x + self.mlp(self.mlp_norm(x, mlp), mlp)
        return site("out", x)

    def mlp(self, x: Tensor, site: Sites) -> Tensor:
        pre = site("pre", self.mlp_up(x))  # [B, T, hidden]
        neurons = ACTIVATIONS[self.config.activation](pre)
        if self.config.mlp == "gated":  # variant
            neurons = neurons * site("linear", self.mlp_linear(x))
        change = site("out", self.mlp_down(site("neurons", neurons)))
        return F.dropout(change, self.config.dropout, self.training)


class Attention(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.counts = [config.heads, config.key_heads, config.key_heads]  # of q, k and v
        self.qkv = Linear(config.width, sum(self.counts) * config.head_size, "qkv" in config.biases)
        self.out = Linear(config.heads * config.head_size, config.width, "out" in config.biases)
        if config.qk_norm:  # variant
            self.q_norm, self.k_norm = head_norm(config), head_norm(config)

    def forward(self, x: Tensor, layout: Layout, site: Sites) -> Tensor:
        config, dropout = self.config, self.config.dropout if self.training else 0.0
        qkv = self.qkv(x).to(x.dtype).unflatten(-1, (-1, config.head_size))
        q, k, v = (part.transpose(1, 2) for part in qkv.split(self.counts, 2))
        k, v = repeat_kv(k, config), repeat_kv(v, config)  # variant
        if config.qk_norm:  # variant
            q, k = self.q_norm(site("raw_q", q)), self.k_norm(site("raw_k", k))
        if config.positions == "rotary":  # variant
            q = rotated(site("plain_q", q), layout.positions, config)
            k = rotated(site("plain_k", k), layout.positions, config)
        q, k, v = site("q", q), site("k", k), site("v", v)  # each [B, H, T, D]
        if layout.cache is not None:
            k, v = layout.cache.extend(self, k, v)

        if site.wants("scores", "weights"):
            weights = attention_weights(q, k, layout.visible, site)  # [B, H, T, T]
            heads = weights @ v  # a weighted average of the values
        else:  # the same sum, with nothing kept on the way
            heads = fused_attention(q, k, v, layout.visible, dropout)
        heads = site("heads", heads)
        change = site("out", self.out(heads.transpose(1, 2).flatten(2)))
        return F.dropout(change, dropout)


class RewiredBlock(Block):
    """variant: with no MLP, with the MLP beside attention, or with no residual stream."""

    def forward(self, x: Tensor, layout: Layout, site: Sites) -> Tensor:
        attn, mlp = site.under("attn"), site.under("mlp")
        x = site("in", x)
        change = self.attention(self.attention_norm(x, attn), layout, attn)
        if self.config.has_mid:
            x = site("mid", self.joined(x, change))
            change = self.mlp(self.mlp_norm(x, mlp), mlp)
        elif self.config.parallel:
            change = change + self.mlp(self.mlp_norm(x, mlp), mlp)
        return site("out", self.joined(x, change))

    def joined(self, stream: Tensor, change: Tensor) -> Tensor:
        if self.config.residual:
            return stream + change
        return change.to(stream.dtype)
