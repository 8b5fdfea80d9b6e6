"""The baseline: predict a token from the one before it, by counting."""

from collections import Counter
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

CHUNK = 1 << 22


class Bigram:
    """Add-one smoothing. Only the pairs that occur are stored, since most never do."""

    def __init__(self, stream: NDArray[Any], vocab_size: int) -> None:
        self.vocab_size = vocab_size
        counts: Counter[int] = Counter()
        for start in range(0, len(stream), CHUNK):
            chunk = stream[start : start + CHUNK + 1].astype(np.uint32)
            pairs, times = np.unique(chunk[:-1] * vocab_size + chunk[1:], return_counts=True)
            counts.update(dict(zip(pairs.tolist(), times.tolist(), strict=True)))
        self._pairs = torch.tensor(sorted(counts))
        self._counts = torch.tensor([counts[pair] for pair in sorted(counts)], dtype=torch.float64)

    def __call__(self, ids: Tensor) -> Tensor:
        """Log-probabilities [..., V] of the token after each of `ids`."""
        distinct, where = torch.unique(ids, return_inverse=True)
        pairs = distinct[:, None] * self.vocab_size + torch.arange(self.vocab_size)
        found = torch.searchsorted(self._pairs, pairs).clamp(max=len(self._pairs) - 1)
        counts = 1 + self._counts[found] * (self._pairs[found] == pairs)
        log_probs: Tensor = (counts / counts.sum(-1, keepdim=True)).log().float()[where]
        return log_probs
