"""Keys and values of the tokens already read, so that generating reads each token once."""

import torch
from torch import Tensor, nn


class KVCache:
    def __init__(self) -> None:
        self._kept: dict[nn.Module, tuple[Tensor, Tensor]] = {}

    def __len__(self) -> int:
        return next((keys.shape[-2] for keys, _ in self._kept.values()), 0)

    def __getitem__(self, owner: nn.Module) -> tuple[Tensor, Tensor]:
        return self._kept[owner]

    def extend(self, owner: nn.Module, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Add the newest tokens' keys and values, and return those of all tokens."""
        if owner in self._kept:
            keys, values = map(_joined, self._kept[owner], (keys, values))
        self._kept[owner] = keys, values
        return keys, values

    def select(self, rows: Tensor) -> None:
        """Keep these rows of the batch: a sequence that ended goes, one that forked repeats."""
        self._kept = {owner: (k[rows], v[rows]) for owner, (k, v) in self._kept.items()}

    def before(self, position: int) -> "KVCache":
        """Another cache, of only the first tokens."""
        cache = KVCache()
        for owner, (k, v) in self._kept.items() if position else ():
            cache._kept[owner] = k[..., :position, :], v[..., :position, :]
        return cache


def _joined(old: Tensor, new: Tensor) -> Tensor:
    old = old.expand(len(new), -1, -1, -1)  # one past can serve a batch
    return torch.cat([old, new.contiguous()], -2)  # torch joins strided tensors far more slowly
