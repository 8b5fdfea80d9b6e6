"""What newer models put in place of the plain GPT's pieces, and what it is to go without one."""

import math
from dataclasses import replace
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional as F

from core.model.config import ModelConfig
from core.model.layers import LayerNorm, Norm
from core.model.sites import UNTOUCHED, Sites


class RMSNorm(Norm):
    """LayerNorm without the centring or the bias, which turn out to matter little."""

    def forward(self, x: Tensor, site: Sites = UNTOUCHED) -> Tensor:
        return site("norm", F.rms_norm(x, self.weight.shape, self.weight, self.eps))

    def centred(self, x: Tensor) -> Tensor:
        return x


class NoNorm(Norm):
    def __init__(self, config: ModelConfig) -> None:
        torch.nn.Module.__init__(self)

    def forward(self, x: Tensor, site: Sites = UNTOUCHED) -> Tensor:
        return x

    def passes_on(self, change: Tensor, x: Tensor) -> Tensor:
        return change


def norm_for(config: ModelConfig) -> Norm:
    return {"layer": LayerNorm, "rms": RMSNorm, "none": NoNorm}[config.norm](config)


def head_norm(config: ModelConfig) -> Norm:
    """For queries or for keys, so that no score can grow huge. A layer's heads share its gains."""
    return RMSNorm(replace(config, norm="rms", width=config.head_size, head_width=config.head_size))


def rotated(x: Tensor, positions: Tensor, config: ModelConfig) -> Tensor:
    """Rotary positions: turn pairs of channels of [B, H, T, D], the more the later the token.

    A query's product with a key then depends on how far apart they are, not on where they are.
    """
    angles = positions[:, None, :, None] * frequencies(config).to(x.device)
    half, cos, sin = config.rotary_dims // 2, angles.cos(), angles.sin()
    a, b, rest = x.split_with_sizes([half, half, x.shape[-1] - 2 * half], -1)
    return torch.cat([a * cos - b * sin, b * cos + a * sin, rest], -1)


@lru_cache(maxsize=8)
def frequencies(config: ModelConfig) -> Tensor:
    """Radians a position, for each pair of channels.

    A model made to read longer texts turns more slowly: all its pairs by one factor or, given
    (factor, low, high, the first context) as in Llama 3, only those that are slow already.
    """
    rates: Tensor = 1 / config.rotary_base ** (
        torch.arange(0, config.rotary_dims, 2) / config.rotary_dims
    )
    if len(config.rotary_stretch) < 4:
        return rates / math.prod(config.rotary_stretch)
    factor, low, high, context = config.rotary_stretch
    kept = ((context * rates / (2 * math.pi) - low) / (high - low)).clamp(0, 1)
    return rates * (kept + (1 - kept) / factor)


def repeat_kv(x: Tensor, config: ModelConfig) -> Tensor:
    """Grouped keys or values [B, fewer, T, D], repeated so that every head has its own."""
    return x if config.shared_heads == 1 else x.repeat_interleave(config.shared_heads, 1)
