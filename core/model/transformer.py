"""A decoder-only transformer, top to bottom.

Shapes: B sequences of T tokens, C channels, H heads, V tokens in the vocabulary.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from core.model.cache import KVCache
from core.model.config import COPY_HEAD_SIZE, ModelConfig
from core.model.probe import Probe


class Transformer(nn.Module):
    """Weights start unset: a recipe draws them, or a checkpoint supplies them."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        vocabulary, width = config.vocab_size, config.width
        self.token_embedding = nn.Parameter(torch.empty(vocabulary, width))
        self.position_embedding = nn.Parameter(torch.empty(config.context, width))
        self.blocks = nn.ModuleList(Block(config, layer) for layer in range(config.layers))
        self.final_norm = nn.LayerNorm(width)
        self.output_weight = None if config.tied else nn.Parameter(torch.empty(vocabulary, width))
        self.output_bias = nn.Parameter(torch.empty(vocabulary)) if config.output_bias else None
        self.copy_head = CopyHead(config) if config.copy_head else None

    def forward(
        self,
        ids: Tensor,  # [B, T]
        positions: Tensor | None = None,  # [B, T]; by default 0, 1, 2...
        visible: Tensor | None = None,  # [B, 1, T, T]; by default each token sees its past
        cache: KVCache | None = None,
        probe: Probe | None = None,
        last_only: bool = False,
    ) -> Tensor:
        """Logits [B, T, V]: row t scores every token as the one that follows token t."""
        if positions is None:
            positions = torch.arange(ids.shape[1], device=ids.device) + len(cache or ())

        x = F.embedding(ids, self.token_embedding) + F.embedding(positions, self.position_embedding)
        x = F.dropout(x, self.config.dropout, self.training)  # [B, T, C]: the residual stream
        for layer, block in enumerate(self.blocks):
            x = block(probe.residual(layer, x) if probe else x, visible, cache, probe)
        x = self.final_norm(probe.residual(len(self.blocks), x) if probe else x)

        if self.copy_head is None:
            return self.unembed(x[:, -1:] if last_only else x)
        mixed: Tensor = self.copy_head(x, ids, self.unembed(x), visible, cache, probe)
        return mixed[:, -1:] if last_only else mixed

    @property
    def unembedding(self) -> Tensor:
        return self.token_embedding if self.output_weight is None else self.output_weight

    def unembed(self, x: Tensor) -> Tensor:
        return F.linear(x, self.unembedding, self.output_bias)


class Block(nn.Module):
    """Attention moves information between tokens; the MLP works on each token alone."""

    def __init__(self, config: ModelConfig, layer: int) -> None:
        super().__init__()
        self.attention_norm = nn.LayerNorm(config.width)
        self.attention = Attention(config, layer)
        self.mlp_norm = nn.LayerNorm(config.width)
        self.mlp_up = Linear(config.width, config.hidden)
        self.activation = {
            "gelu": nn.GELU(),
            "gelu_tanh": nn.GELU(approximate="tanh"),
            "relu": nn.ReLU(),
        }[config.activation]
        self.mlp_down = Linear(config.hidden, config.width)
        self.dropout = config.dropout

    def forward(
        self, x: Tensor, visible: Tensor | None, cache: KVCache | None, probe: Probe | None
    ) -> Tensor:
        attended: Tensor = self.attention(self.attention_norm(x), visible, cache, probe)
        x = x + F.dropout(attended, self.dropout, self.training)
        mlp: Tensor = self.mlp_down(self.activation(self.mlp_up(self.mlp_norm(x))))
        if probe:
            probe.note("mlp", mlp)
        return x + F.dropout(mlp, self.dropout, self.training)


class Attention(nn.Module):
    def __init__(self, config: ModelConfig, layer: int) -> None:
        super().__init__()
        self.layer, self.heads, self.dropout = layer, config.heads, config.dropout
        self.qkv = Linear(config.width, 3 * config.width)
        self.out = Linear(config.width, config.width)

    def forward(
        self, x: Tensor, visible: Tensor | None, cache: KVCache | None, probe: Probe | None
    ) -> Tensor:
        B, T, C = x.shape
        qkv = self.qkv(x).to(x.dtype).view(B, T, 3, self.heads, C // self.heads)
        q, k, v = (part.transpose(1, 2) for part in qkv.unbind(2))  # each [B, H, T, C/H]
        if cache is not None:
            k, v = cache.extend(self.layer, k, v)

        if probe:  # step by step, so that every part can be seen and altered
            weights = attention_weights(q, k, visible, self.layer, probe)  # [B, H, T, T]
            heads = probe.silence(self.layer, weights @ v)  # a weighted average of the values
            probe.note("queries", q)
            probe.note("keys", k)
            probe.note("attention", weights)
            probe.note("head_outputs", heads)
        else:  # the same sum in one fused kernel
            if visible is None and k.shape[2] > T:
                visible = causal_mask(q, k)
            dropout = self.dropout if self.training else 0.0
            heads = F.scaled_dot_product_attention(q, k, v, visible, dropout, visible is None)

        output: Tensor = self.out(heads.transpose(1, 2).reshape(B, T, C))
        return output


class CopyHead(nn.Module):
    """One more attention whose values are the tokens themselves.

    The ordinary output has a weight vector for each token, and learns nothing about a token it
    never had to write in some place. Pointing at a position works for whatever token is there.
    """

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.layer = config.layers
        self.query = Linear(config.width, COPY_HEAD_SIZE)
        self.key = Linear(config.width, COPY_HEAD_SIZE)
        self.gate = Linear(config.width, 1)

    def forward(
        self,
        x: Tensor,
        ids: Tensor,
        logits: Tensor,
        visible: Tensor | None,
        cache: KVCache | None,
        probe: Probe | None,
    ) -> Tensor:
        q, k = self.query(x)[:, None], self.key(x)[:, None]  # [B, 1, T, 32]
        tokens = F.one_hot(ids, logits.shape[-1]).to(x.dtype)[:, None]  # [B, 1, T, V]
        if cache is not None:
            k, tokens = cache.extend(self.layer, k, tokens)
        weights = attention_weights(q, k, visible, self.layer, probe)
        gate = torch.sigmoid(self.gate(x))  # [B, T, 1]: how much to copy
        if probe:
            gate = probe.silence(self.layer, gate[:, None])[:, 0]
            probe.note("copy_queries", q)
            probe.note("copy_keys", k)
            probe.note("copy_attention", weights)
            probe.note("copy_gate", gate[..., 0])
        mixed: Tensor = gate * (weights @ tokens)[:, 0] + (1 - gate) * logits.softmax(-1)
        return (mixed + 1e-12).log()  # log-probabilities serve as logits


def attention_weights(
    q: Tensor, k: Tensor, visible: Tensor | None, layer: int, probe: Probe | None
) -> Tensor:
    """How much each query attends to each key. Every row sums to 1."""
    if visible is None:
        visible = causal_mask(q, k)
    scores = (q / math.sqrt(q.shape[-1])) @ k.transpose(-2, -1)
    weights = scores.masked_fill_(~visible, -math.inf).softmax(-1)
    return probe.even_out(layer, weights, visible) if probe else weights


def causal_mask(q: Tensor, k: Tensor) -> Tensor:
    """True where a key is no later than the query. With a cache, the queries are the last keys."""
    queries, keys = q.shape[-2], k.shape[-2]
    return torch.ones(queries, keys, dtype=torch.bool, device=q.device).tril(keys - queries)


class Linear(nn.Linear):
    training_dtype: torch.dtype | None = None  # a recipe may trade precision for speed

    def forward(self, input: Tensor) -> Tensor:
        if self.training and (dtype := self.training_dtype):
            return F.linear(input.to(dtype), self.weight.to(dtype), self.bias.to(dtype))
        return F.linear(input, self.weight, self.bias)

    def reset_parameters(self) -> None:
        """Skip torch's random start, which would only be overwritten."""
