"""From logits to a distribution, from a distribution to a token, and from tokens to a sample."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from core.model.cache import KVCache
from core.model.sampling_options import Sampling
from core.progress import with_pauses

# (tokens [B, T], cache=those before them, and any of the transformer's other options) -> logits
Predict = Callable[..., Tensor]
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


def draw(probs: Tensor, generator: torch.Generator, rows: Tensor | None = None) -> Tensor:
    """Lay each row's probabilities end to end, and see where a uniform number lands."""
    ends = probs.cumsum(-1) if rows is None else probs.cumsum(-1).index_select(0, rows)
    landing = torch.rand((*ends.shape[:-1], 1), generator=generator, dtype=ends.dtype)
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
    """Continue the prompts, in turn, `count` times at once, for at most `length` tokens.

    Samples that are still identical share one row of the batch, and a finished one leaves it.
    Shorter prompts are padded in front, so that all rows end together. Those cannot slide.
    """
    longest = max(map(len, prompts))
    padding = torch.tensor([longest - len(prompt) for prompt in prompts])
    padded = bool(padding.any())
    # [B, T]: the distinct sequences so far
    rows = torch.tensor([[prompt[0]] * (longest - len(prompt)) + [*prompt] for prompt in prompts])
    samples, row_of = torch.arange(count), torch.arange(count) % len(prompts)
    cache = KVCache()
    for _ in with_pauses(range(length)):
        if rows.shape[1] > context and not padded:  # the window slides, so no key is valid
            rows, cache = rows[:, -context:], KVCache()
        layout = _past_padding(padding, len(cache), rows.shape[1]) if padded else {}
        logits = predict(rows[:, len(cache) :], cache=cache, last=1, **layout)[:, 0]
        tokens = draw(distribution(logits, sampling, rows), generator, row_of)
        yield list(zip(samples.tolist(), tokens.tolist(), strict=True))

        going = ~torch.isin(tokens, torch.tensor(ends, dtype=tokens.dtype))
        if padded:
            going &= rows.shape[1] + 1 - padding[row_of] < context
        samples, row_of, tokens = samples[going], row_of[going], tokens[going]
        if not len(samples):
            return
        size = logits.shape[-1]
        branches, row_of = torch.unique(row_of * size + tokens, return_inverse=True)
        parents = branches // size
        if not torch.equal(parents, torch.arange(len(rows))):
            cache.select(parents)
        rows, padding = torch.cat([rows[parents], (branches % size)[:, None]], 1), padding[parents]


def _past_padding(padding: Tensor, start: int, end: int) -> dict[str, Tensor]:
    """Where the tokens in these columns stand, and what they see. Padding sees only itself."""
    queries, keys = torch.arange(start, end)[:, None], torch.arange(end)
    visible = (keys <= queries) & (keys >= padding[:, None, None, None]) | (keys == queries)
    return {"positions": (queries.T - padding[:, None]).clamp(min=0), "visible": visible}


def collect(steps: Iterable[Step], count: int) -> list[list[int]]:
    samples: list[list[int]] = [[] for _ in range(count)]
    for step in steps:
        for sample, token in step:
            samples[sample].append(token)
    return samples
