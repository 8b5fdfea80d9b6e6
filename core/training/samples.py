"""Whole answers to some prompts, laid out so that one pass gives each one's probability."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from core.data.batches import Batch, pack_examples
from core.data.corpus import Example
from core.data.tokenizers import Ids
from core.errors import Diverged
from core.model.sampling import collect, generate
from core.model.sampling_options import Sampling
from core.model.sites import UNTOUCHED, Sites
from core.model.transformer import Transformer
from core.training.plan import GOLDEN, Plan

BANDS = 4


@dataclass(frozen=True)
class Prompts:
    """All that a model that writes its own batches is given. No answer is among it."""

    ids: Sequence[Ids]  # the shortest first
    ends: Sequence[int]  # the tokens that end an answer
    longest: int  # an answer is cut off after so many tokens

    def sample(
        self, model: Transformer, step: int, plan: Plan, rng: random.Random
    ) -> list[Example]:
        """A group of answers to one prompt, then to the next... all at a temperature of 1."""
        count, group = plan.batch, plan.group
        turn, band = divmod(step, BANDS)  # of lengths, so that little is padding
        places = [number * GOLDEN % 1 for number in range(turn * count, (turn + 1) * count)]
        if not plan.prompts_in_turn:
            band, places = rng.randrange(BANDS), [rng.random() for _ in range(count)]
        prompts = [self.ids[int((band + place) / BANDS * len(self.ids))] for place in places]
        device, context = model.token_embedding.device, model.config.context

        def predict(rows: Tensor, **options: Any) -> Tensor:
            options = {k: v.to(device) if isinstance(v, Tensor) else v for k, v in options.items()}
            logits: Tensor = model(rows.to(device), **options).cpu()
            if not logits.sum().isfinite():
                raise Diverged("the model's output is not finite")
            return logits

        model.eval()
        steps = generate(
            predict,
            prompts,
            count=count * group,
            length=min(self.longest, context - min(map(len, prompts))),
            context=context,
            ends=self.ends,
            sampling=Sampling(temperature=1.0),
            generator=torch.Generator().manual_seed(rng.getrandbits(63)),
        )
        with torch.inference_mode():
            answers = collect(steps, count * group)
        return [
            Example((*prompt, *answer), len(prompt))
            for at, prompt in enumerate(prompts)
            for answer in answers[at::count]
        ]


@dataclass(frozen=True, kw_only=True)
class Samples(Batch):
    """Those that are alike are read once, and so is any opening that they share."""

    examples: Sequence[Example]
    verdicts: Tensor  # what the stage's judge made of them
    owners: Tensor  # for each target, the record that it is in
    rows: Tensor  # for each example, its record

    @classmethod
    def of(
        cls,
        examples: Sequence[Example],
        model: Transformer,
        verdicts: Sequence[Any] = (),
        needed: Sequence[Example] = (),
    ) -> "Samples":
        """If only some are `needed`, the rest are not read, and their log-probability is 0."""
        distinct = {example: at for at, example in enumerate(dict.fromkeys(needed or examples))}
        batch = pack_examples(list(distinct), wide=model.config.is_large)
        written = [
            (owner, places[at - 1], ids[at])
            for (example, owner), (ids, places) in zip(
                distinct.items(), batch.unpacked(), strict=True
            )
            for at in range(example.first, len(ids))
        ]
        owners, places, targets = torch.tensor(written).T.contiguous()
        batch = replace(batch, places=places, targets=targets, weights=torch.ones(len(places)))
        return cls(
            **vars(batch),
            examples=examples,
            verdicts=torch.tensor(verdicts),
            owners=owners,
            rows=torch.tensor([distinct.get(example, -1) for example in examples]),
        )

    def answer_log_probs(self, model: Transformer, sites: Sites = UNTOUCHED) -> Tensor:
        """Of each whole answer: the sum over its tokens. With no gradient for a frozen model."""
        batch = self.to(model.token_embedding.device)
        only = batch.wanted if model.config.spares_logits else None
        logits = model(batch.ids, batch.positions, batch.visible, site=sites, only=only)
        by_token = batch.log_probs(logits).cpu()
        return torch.zeros(len(self.records) + 1).index_add(0, self.owners, by_token)[self.rows]
