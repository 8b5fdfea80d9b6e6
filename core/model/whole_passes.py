"""Logits with no shortcut, for an edit that is a function: it may depend on where a token is."""

from collections.abc import Callable
from itertools import groupby

import torch
from torch import Tensor

TOKENS_AT_ONCE = 1024


def each_prefix_alone(
    run: Callable[[Tensor], Tensor], ids: Tensor, positions: Tensor, wanted: Tensor
) -> Tensor:
    """[*wanted.shape, V]: at these of the B * T places, from a pass over what was read there."""
    prefixes: list[tuple[int, ...]] = []
    for token, at in zip(ids.flatten().tolist(), positions.flatten().tolist(), strict=True):
        prefixes.append((*prefixes[-1][:at], token) if at else (token,))
    asked = [prefixes[place] for place in wanted.flatten().tolist()]
    logits: dict[tuple[int, ...], Tensor] = {}
    for length, alike in groupby(sorted(dict.fromkeys(asked), key=len), len):
        for rows in torch.split(torch.tensor(list(alike)), max(1, TOKENS_AT_ONCE // length)):
            logits.update(zip(map(tuple, rows.tolist()), run(rows)[:, -1].clone(), strict=True))
    return torch.stack([logits[prefix] for prefix in asked]).view(*wanted.shape, -1)
