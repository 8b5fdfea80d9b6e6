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
            chunk = stream[start : start + CHUNK + 1].astype(np.int64)
            pairs, times = np.unique(chunk[:-1] * vocab_size + chunk[1:], return_counts=True)
            counts.update(dict(zip(pairs.tolist(), times.tolist(), strict=True)))
        self._pairs = torch.tensor(sorted(counts))
        self._counts = torch.tensor([counts[pair] for pair in sorted(counts)], dtype=torch.float64)

    def __call__(self, ids: Tensor) -> Tensor:
        """Log-probabilities [..., V] of the token after each of `ids`."""
        distinct, where = torch.unique(ids, return_inverse=True)
        # The pairs are sorted, so those that begin with one token stand together.
        starts = torch.searchsorted(self._pairs, distinct * self.vocab_size)
        lengths = torch.searchsorted(self._pairs, (distinct + 1) * self.vocab_size) - starts
        rows = torch.repeat_interleave(lengths)
        found = torch.arange(len(rows)) + (starts + lengths - lengths.cumsum(0))[rows]
        counts = self._counts[found]
        totals = self.vocab_size + counts.new_zeros(len(distinct)).index_add_(0, rows, counts)
        log_probs = (1 / totals).log().float()[:, None].repeat(1, self.vocab_size)
        seen = ((1 + counts) / totals[rows]).log().float()
        log_probs[rows, self._pairs[found] % self.vocab_size] = seen
        return log_probs[where]
