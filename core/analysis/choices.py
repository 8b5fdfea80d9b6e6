"""The choice of the next token: the model's guess, what sampling makes of it, and the truth."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from core.model.sampling import distribution, draw
from core.model.sampling_options import Sampling
from core.tasks.grammar import Standing
from core.tasks.task import Task


@dataclass(frozen=True, eq=False)
class Choices:
    """Arrays are indexed by token id."""

    probs: NDArray[np.float64]  # the model's own
    sampled: NDArray[np.float64]  # after temperature, top-k and top-p
    order: NDArray[np.int64]  # ids, likeliest first
    ranks: NDArray[np.int64]
    nats: float  # the entropy of `probs`
    standing: Standing | None  # of the prefix; None without a grammar
    truth: dict[int, float] | None  # None without a grammar, or off it
    held_out: set[int]

    def standing_of(self, token: int) -> Standing | None:
        """None where the prefix has already left the grammar, or there is none."""
        if token in self.held_out:
            return Standing.HELD_OUT
        if not self.truth:
            return None
        return Standing.IN_GRAMMAR if token in self.truth else Standing.NEVER

    def draw(self, seed: int) -> int:
        return int(draw(torch.from_numpy(self.sampled), torch.Generator().manual_seed(seed)))


def choices(task: Task, ids: Sequence[int], logits: Tensor, sampling: Sampling) -> Choices:
    """`logits` [V] are the model's after `ids`."""
    probs = logits.double().softmax(-1)
    # Ties go by id. A stable sort would do that too, but takes five times as long.
    _, levels = np.unique(-probs.numpy(), return_inverse=True)
    order = np.argsort(levels * len(levels) + np.arange(len(levels)))
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    standing, truth, held_out = None, None, set()
    if task.truth:
        tokenizer = task.tokenizer
        prefix = tuple(tokenizer.vocabulary[index] for index in ids[1:])
        standing, truth = task.truth.standing(prefix), task.true_next(ids)
        held_out = {tokenizer.ids[word] for word in task.truth.held_out_next(prefix)}
    nats = torch.special.entr(probs).sum().item()
    sampled = distribution(logits, sampling).numpy()
    return Choices(probs.numpy(), sampled, order, ranks, nats, standing, truth, held_out)
