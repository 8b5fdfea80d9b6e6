"""From logits to a distribution, from a distribution to a token, and from tokens to a sample."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from core.model.cache import KVCache
from core.model.sampling_options import Sampling
from core.progress import with_pauses

# (tokens [B, T], a cache of those before them) -> logits [B, V] for the token after
Predict = Callable[[Tensor, KVCache], Tensor]
Step = list[tuple[int, int]]  # (which sample, its new token)


def distribution(logits: Tensor, sampling: Sampling, seen: Tensor | None = None) -> Tensor:
    """Probabilities [..., V] after the repetition penalty, temperature, top-k and top-p."""
    logits = logits.double()
    if seen is not None and (penalty := sampling.repetition_penalty) != 1:
        repeats = logits.gather(-1, seen)
        logits = logits.scatter(-1, seen, (repeats / penalty).where(repeats > 0, repeats * penalty))
    if sampling.temperature == 0:
        return F.one_hot(logits.argmax(-1), logits.shape[-1]).double()
    logits = (logits - logits.amax(-1, keepdim=True)) / sampling.temperature
    if 0 < sampling.top_k < logits.shape[-1]:
        best = logits.topk(sampling.top_k)
        logits = torch.full_like(logits, -math.inf).scatter(-1, best.indices, best.values)
    if sampling.top_p < 1:
        ranked, order = logits.softmax(-1).sort(dim=-1, descending=True, stable=True)
        surplus = ranked.cumsum(-1) - ranked >= sampling.top_p  # likelier tokens already reach p
        logits = logits.masked_fill(surplus.scatter(-1, order, surplus), -math.inf)
    return logits.softmax(-1)


def draw(probs: Tensor, generator: torch.Generator) -> Tensor:
    """Lay each row's probabilities end to end, and see where a uniform number lands."""
    ends = probs.cumsum(-1)
    landing = torch.rand((*probs.shape[:-1], 1), generator=generator, dtype=ends.dtype)
    return torch.searchsorted(ends, landing * ends[..., -1:], right=True)[..., 0]


def generate(
    predict: Predict,
    prompts: Sequence[Sequence[int]],
    *,
    count: int,
    length: int,
    context: int,
    ends: Sequence[int],
    sampling: Sampling,
    generator: torch.Generator,
) -> Iterator[Step]:
    """Continue prompts of one length, in turn, `count` times at once, for at most `length` tokens.

    Samples that are still identical share one row of the batch, and a finished one leaves it.
    """
    rows = torch.tensor(prompts)  # [B, T]: the distinct sequences so far
    samples, row_of = torch.arange(count), torch.arange(count) % len(prompts)
    cache = KVCache()
    for _ in with_pauses(range(length)):
        if rows.shape[1] > context:  # the window slides: every position moves, so no key is valid
            rows, cache = rows[:, -context:], KVCache()
        logits = predict(rows[:, len(cache) :], cache)
        tokens = draw(distribution(logits, sampling, rows)[row_of], generator)
        yield list(zip(samples.tolist(), tokens.tolist(), strict=True))

        if ends:
            going = ~torch.isin(tokens, torch.tensor(ends))
            samples, row_of, tokens = samples[going], row_of[going], tokens[going]
            if not len(samples):
                return
        size = logits.shape[-1]
        branches, row_of = torch.unique(row_of * size + tokens, return_inverse=True)
        parents = branches // size
        if not torch.equal(parents, torch.arange(len(rows))):
            cache.select(parents)
        rows = torch.cat([rows[parents], (branches % size)[:, None]], 1)


def collect(steps: Iterable[Step], count: int) -> list[list[int]]:
    samples: list[list[int]] = [[] for _ in range(count)]
    for step in steps:
        for sample, token in step:
            samples[sample].append(token)
    return samples
