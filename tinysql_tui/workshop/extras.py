"""What larger models add to the plain GPT. The workshop puts these at the end of its file."""

import math

import torch
from torch import Tensor

from tinysql_tui.workshop.gpt import softmax


def merge_pair(ids: list[int], new_id: int) -> list[int]:
    """One step of learning a tokenizer: the commonest pair of neighbours becomes a token."""
    pairs = [ids[at : at + 2] for at in range(len(ids) - 1)]
    pair = max(pairs, key=pairs.count)
    merged, at = [], 0
    while at < len(ids):
        is_pair = ids[at : at + 2] == pair
        merged.append(new_id if is_pair else ids[at])
        at += 2 if is_pair else 1
    return merged


def cached_embed(ids: Tensor, tokens: Tensor, positions: Tensor, seen: int) -> Tensor:
    """As `embed`, for new tokens that follow `seen` others."""
    return tokens[ids] + positions[seen : seen + ids.shape[1]]


def cached_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """As `attention`, for only the newest tokens. The others' keys and values were kept."""
    new, length = q.shape[-2], k.shape[-2]
    scores = q @ k.transpose(-2, -1) / math.sqrt(q.shape[-1])  # [B, H, N, T]
    future = torch.ones(new, length, dtype=torch.bool).triu(1 + length - new)
    return softmax(scores.masked_fill(future, -math.inf)) @ v


def lora_start(inputs: int, outputs: int, rank: int) -> tuple[Tensor, Tensor]:
    """Two thin matrices whose product starts at 0, and yet can learn."""
    down = torch.randn(inputs, rank) / math.sqrt(inputs)
    up = torch.zeros(rank, outputs)
    return down, up


def lora(x: Tensor, weight: Tensor, down: Tensor, up: Tensor, alpha: float) -> Tensor:
    """A frozen matrix, and a thin correction to it."""
    rank = down.shape[1]
    return x @ weight + x @ down @ up * alpha / rank


def advantages(rewards: Tensor) -> Tensor:
    """How much better each answer did than the others to the same prompt."""
    centred = rewards - rewards.mean(-1, keepdim=True)
    return centred / (rewards.std(-1, keepdim=True) + 1e-6)
