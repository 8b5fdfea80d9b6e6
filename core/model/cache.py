"""Keys and values of the tokens already read, so that generating reads each token once."""

import torch
from torch import Tensor


class KVCache:
    def __init__(self) -> None:
        self._layers: dict[int, tuple[Tensor, Tensor]] = {}

    def __len__(self) -> int:
        return self._layers[0][0].shape[-2] if self._layers else 0

    def extend(self, layer: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Add the newest tokens' keys and values, and return those of all tokens."""
        if layer in self._layers:
            old_keys, old_values = self._layers[layer]
            keys, values = torch.cat([old_keys, keys], -2), torch.cat([old_values, values], -2)
        self._layers[layer] = keys, values
        return keys, values

    def select(self, rows: Tensor) -> None:
        """Keep these rows of the batch: a sequence that ended goes, one that forked repeats."""
        self._layers = {
            layer: (keys[rows], values[rows]) for layer, (keys, values) in self._layers.items()
        }
