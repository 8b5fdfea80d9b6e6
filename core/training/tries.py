"""What a model wrote for some prompts, laid out so that one pass gives each try's probability."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from core.data.batches import Batch, pack_examples
from core.data.corpus import Example
from core.data.tokenizers import Ids
from core.errors import Diverged
from core.model.config import LARGE
from core.model.sampling import collect, generate
from core.model.sampling_options import Sampling
from core.model.sites import UNTOUCHED, Sites
from core.model.transformer import Transformer

Judge = Callable[[Sequence[Example]], list[float]]  # a reward for each try
BANDS = 4


@dataclass(frozen=True)
class Prompts:
    """All that a reward run knows of its data. No answer is among it."""

    ids: Sequence[Ids]  # the shortest first
    ends: Sequence[int]  # the tokens that end an answer
    longest: int  # an answer is cut off after so many tokens

    def draw(self, count: int, rng: random.Random) -> list[Ids]:
        """From one random band of lengths, so that little is padding."""
        band, size = rng.randrange(BANDS), len(self.ids)
        return [self.ids[int((band + rng.random()) / BANDS * size)] for _ in range(count)]


def write(
    model: Transformer, prompts: Sequence[Ids], times: int, data: Prompts, seed: int
) -> list[Example]:
    """So many tries at the first prompt, then at the second... all at a temperature of 1."""
    device, context = model.token_embedding.device, model.config.context

    @torch.no_grad()
    def predict(rows: Tensor, **options: Any) -> Tensor:
        options = {k: v.to(device) if isinstance(v, Tensor) else v for k, v in options.items()}
        logits: Tensor = model(rows.to(device), **options).cpu()
        if not logits.sum().isfinite():
            raise Diverged("the model's output is not finite")
        return logits

    model.eval()
    count = len(prompts)
    steps = generate(
        predict,
        prompts,
        count=count * times,
        length=min(data.longest, context - min(map(len, prompts))),
        context=context,
        ends=data.ends,
        sampling=Sampling(temperature=1.0),
        generator=torch.Generator().manual_seed(seed),
    )
    answers = collect(steps, count * times)
    return [
        Example((*prompt, *answer), len(prompt))
        for at, prompt in enumerate(prompts)
        for answer in answers[at::count]
    ]


class Tries:
    """Those that are alike are read once, and so is any opening that they share."""

    def __init__(self, examples: Sequence[Example], model: Transformer) -> None:
        self.examples = examples
        distinct = {example: at for at, example in enumerate(dict.fromkeys(examples))}
        batch = pack_examples(list(distinct), wide=model.config.parameters > LARGE)
        written = [
            (owner, places[at - 1], ids[at])
            for (example, owner), (ids, places) in zip(
                distinct.items(), batch.unpacked(), strict=True
            )
            for at in range(example.first, len(ids))
        ]
        self._owners, places, targets = torch.tensor(written).T.contiguous()
        self._rows = torch.tensor([distinct[example] for example in examples])
        self.batch: Batch = replace(
            batch, places=places, targets=targets, weights=torch.ones(len(places))
        )

    def log_probs(self, model: Transformer, sites: Sites = UNTOUCHED) -> Tensor:
        """Of each whole answer: the sum over its tokens."""
        batch = self.batch.to(model.token_embedding.device)
        only = batch.wanted if model.config.spares_logits else None
        logits = model(batch.ids, batch.positions, batch.visible, site=sites, only=only)
        by_token = batch.log_probs(logits).cpu()
        totals = torch.zeros(len(batch.records)).index_add(0, self._owners, by_token)
        return totals[self._rows]
