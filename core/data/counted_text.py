"""Steadier targets for text, from counts of what follows each run of three characters."""

from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from core.data.batches import Batch
from core.data.corpus import Stream

RUN = 3
STRETCH, MOST_STRETCHES = 1024, 2048  # of a long text, two million characters say enough


class CountedText:
    """One character that came next is a noisy lesson; how often each one does is a clear one.

    Unlike the counts for queries, these forget all but three characters. So they only speed the
    start, and a recipe must hand over to the real targets.
    """

    def __init__(self, stream: Stream, vocabulary_size: int) -> None:
        self._base = vocabulary_size
        if len(stream) > STRETCH * MOST_STRETCHES:
            starts = np.linspace(0, len(stream) - STRETCH, MOST_STRETCHES, dtype=int)
            stream = stream[np.add.outer(starts, np.arange(STRETCH))]
        # Sorted, so all that follows one run stands together.
        self._seen, self._counts = np.unique(self._numbered(stream, RUN + 1), return_counts=True)

    def blend(self, batch: Batch, share: float) -> Batch:
        """The same windows, with `share` of each target's weight spread as the counts are."""
        rows, length = batch.ids.shape
        runs = self._numbered(batch.ids.numpy(), RUN).ravel()
        ends = np.arange(rows * length).reshape(rows, length)[:, RUN - 1 :].ravel()
        first, last = np.searchsorted(self._seen, [runs * self._base, (runs + 1) * self._base])
        run_of = np.repeat(np.arange(len(runs)), last - first)
        found = np.arange(len(run_of)) + (last - np.cumsum(last - first))[run_of]
        counts = self._counts[found]
        spread = share * counts / np.bincount(run_of, counts)[run_of]
        kept = batch.weights.clone()
        kept[ends[last > first]] = 1 - share
        return replace(
            batch,
            places=torch.cat([batch.places, torch.from_numpy(ends[run_of])]),
            targets=torch.cat([batch.targets, torch.from_numpy(self._seen[found] % self._base)]),
            weights=torch.cat([kept, torch.from_numpy(spread).float()]),
        )

    def _numbered(self, ids: NDArray[np.integer], length: int) -> NDArray[np.int64]:
        """Each run of `length` ids along the last axis, read as the digits of one number."""
        count = max(0, ids.shape[-1] - length + 1)
        numbers = np.zeros((*ids.shape[:-1], count), np.int64)
        for offset in range(length):
            numbers = numbers * self._base + ids[..., offset : offset + count]
        return numbers
