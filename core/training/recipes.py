"""Two ways to train the same model: where it starts, what it reads, and how far it steps."""

import math
import random
from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

from core.data.batches import Batch, CountedQueries, random_windows
from core.data.corpus import Corpus, QueryCorpus
from core.errors import TinySQLError
from core.model.transformer import Transformer
from core.training.optimizers import AdamW, Muon, Optimizer
from core.training.settings import Settings


@dataclass(frozen=True)
class Defaults:
    steps: int
    batch: int
    rate: float  # AdamW's peak. A recipe's other rates are multiples of it, so --lr moves them all.


class Recipe(ABC):
    def __init__(self, settings: Settings, corpus: Corpus, defaults: Defaults) -> None:
        self.corpus = corpus
        self.context = settings.model_config(vocab_size=1).context
        self.steps = settings.steps or defaults.steps
        self.batch_size = settings.batch or defaults.batch
        self.rate = settings.lr or defaults.rate

    @torch.no_grad()
    def initialise(self, model: Transformer, generator: torch.Generator) -> None:
        for name, weight in model.named_parameters():
            if weight.ndim == 2:
                weight.normal_(0, self.spread(name, model), generator=generator)
            elif name.endswith("bias"):
                weight.zero_()

    def batch(self, rng: random.Random) -> Batch:
        return random_windows(self.corpus.streams[0], self.batch_size, self.context, rng)

    @abstractmethod
    def spread(self, name: str, model: Transformer) -> float:
        """The standard deviation of a matrix's first weights."""

    @abstractmethod
    def optimizers(self, model: Transformer) -> list[Optimizer]: ...

    @abstractmethod
    def schedule(self, step: int) -> float:
        """The share of the peak rate to use at step 1, 2, 3..."""


class Classic(Recipe):
    """Tiny SQL GPT's published recipe, and the baseline for ours."""

    def __init__(self, settings: Settings, corpus: Corpus) -> None:
        super().__init__(settings, corpus, Defaults(steps=3000, batch=64, rate=1e-3))
        if len(corpus.streams[0]) <= self.context:
            raise TinySQLError(f"this corpus is too short for windows of {self.context} tokens")

    def spread(self, name: str, model: Transformer) -> float:
        return 0.02

    def optimizers(self, model: Transformer) -> list[Optimizer]:
        return [AdamW(list(model.parameters()), self.rate, betas=(0.9, 0.999), decay=0.01)]

    def schedule(self, step: int) -> float:
        return (1 + math.cos(math.pi * (step - 1) / self.steps)) / 2


class Fast(Recipe):
    """Muon on the blocks' matrices and AdamW on the rest, from larger first weights."""

    WARM_UP, HOLD = 0.1, 0.25  # shares of the run: the rate climbs, holds, then falls to zero
    MUON_RATE, EMBEDDING_RATE, OUTPUT_RATE = 4.0, 3.0, 2.0
    MOMENTUM, BETAS, DECAY = 0.8, (0.93, 0.96), 0.05

    def spread(self, name: str, model: Transformer) -> float:
        if name == "position_embedding":
            return 0.1
        if name == "token_embedding":
            return 0.1 if model.config.tied else 0.3
        adds_to_the_stream = name.endswith(("out.weight", "mlp_down.weight"))
        return (0.25 if adds_to_the_stream else 0.7) / math.sqrt(model.config.width)

    def optimizers(self, model: Transformer) -> list[Optimizer]:
        embeddings: list[Tensor] = [model.token_embedding, model.position_embedding]
        output: list[Tensor] = [] if model.output_weight is None else [model.output_weight]
        matrices = [weight for weight in model.blocks.parameters() if weight.ndim == 2]
        taken = {id(weight) for weight in (*embeddings, *output, *matrices)}
        rest = [weight for weight in model.parameters() if id(weight) not in taken]
        return [
            Muon(matrices, self.MUON_RATE * self.rate, self.MOMENTUM, self.DECAY),
            AdamW(embeddings, self.EMBEDDING_RATE * self.rate, self.BETAS),
            AdamW(output, self.OUTPUT_RATE * self.rate, self.BETAS),
            AdamW(rest, self.rate, self.BETAS),
        ]

    def schedule(self, step: int) -> float:
        climbing = step / (self.WARM_UP * self.steps)
        falling = (1 - (step - 1) / self.steps) / (1 - self.HOLD)
        return min(climbing, 1, falling)


class FastOnQueries(Fast):
    """Whole queries rather than windows, with counted targets."""

    STEPS = {"nano": 500, "micro": 250, "flat": 350, "tiny": 140, "small": 140}  # noqa: RUF012

    def __init__(self, settings: Settings, corpus: QueryCorpus) -> None:
        steps = self.STEPS[settings.size]
        if settings.source.db or settings.source.is_sql:  # there is more to learn
            steps *= 2
        super().__init__(settings, corpus, Defaults(steps, batch=32, rate=0.008))
        self._queries = CountedQueries(corpus.train)

    def batch(self, rng: random.Random) -> Batch:
        return self._queries.batch(self.batch_size, rng)


class FastOnText(Fast):
    def __init__(self, settings: Settings, corpus: Corpus) -> None:
        super().__init__(settings, corpus, Defaults(steps=400, batch=12, rate=0.005))


def recipe_for(settings: Settings, corpus: Corpus) -> Recipe:
    if settings.recipe == "classic":
        return Classic(settings, corpus)
    if isinstance(corpus, QueryCorpus):
        return FastOnQueries(settings, corpus)
    return FastOnText(settings, corpus)
