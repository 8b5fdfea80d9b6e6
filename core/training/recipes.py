"""Two ways to train the same model: where it starts, what it reads, and how far it steps."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from core.data.corpus import Corpus, RecordCorpus
from core.errors import TinySQLError
from core.model.layers import Linear
from core.model.transformer import Transformer
from core.training.loop import Schedule, Trainer
from core.training.objectives import AnswerOnly, NextCharacter, NextInRecord, NextToken, Objective
from core.training.optimizers import AdamW, Muon, Optimizer
from core.training.plan import Plan


class Recipe(ABC):
    def __init__(self, plan: Plan, corpus: Corpus) -> None:
        self.plan, self.corpus = plan, corpus

    def trainer(self, model: Transformer) -> Trainer:
        plan = self.plan
        schedule = Schedule(plan.rate, self.schedule, plan.clip, plan.seed)
        return Trainer(model, self.objective(model), self.optimizers(model), schedule)

    @torch.no_grad()
    def initialise(self, model: Transformer, generator: torch.Generator) -> None:
        for name, weight in model.named_parameters():
            if weight.ndim == 2:
                weight.normal_(0, self.spread(name, model), generator=generator)
            elif name.endswith("bias"):
                weight.zero_()

    def objective(self, model: Transformer) -> Objective:
        corpus, plan = self.corpus, self.plan
        if isinstance(corpus, RecordCorpus) and corpus.mark:
            return AnswerOnly(corpus.train, plan.batch, corpus.mark, self.length_bands())
        return NextToken(corpus.streams[0], plan.batch, plan.config.context)

    def length_bands(self) -> int:
        """The more that records differ in length, the more is saved by sorting them."""
        return 8 if self.corpus.longest > 64 else 4 if self.plan.free_wording else 1

    def decay(self, usual: float) -> float:
        return usual if self.plan.decay is None else self.plan.decay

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

    def __init__(self, plan: Plan, corpus: Corpus) -> None:
        super().__init__(plan, corpus)
        if len(corpus.streams[0]) <= self.plan.config.context:
            raise TinySQLError(
                f"this corpus is too short for windows of {self.plan.config.context} tokens"
            )

    def spread(self, name: str, model: Transformer) -> float:
        return 0.02

    def optimizers(self, model: Transformer) -> list[Optimizer]:
        return [
            AdamW(
                list(model.parameters()), self.plan.rate, betas=(0.9, 0.999), decay=self.decay(0.01)
            )
        ]

    def schedule(self, step: int) -> float:
        return (1 + math.cos(math.pi * (step - 1) / self.plan.steps)) / 2


@dataclass(frozen=True)
class Tuning:
    """Found by search. docs/figures.md says on which seeds."""

    # Rates, as multiples of AdamW's.
    muon_rate: float
    embedding_rate: float
    output_rate: float
    momentum: float
    betas: tuple[float, float]
    decay: float
    # Shares of the run: the rate climbs until `warm_up`, and falls to zero from `hold` on.
    warm_up: float
    hold: float
    # The spread of the first weights. Those of the matrices are over the root of the width.
    token_spread: float
    position_spread: float
    reading_spread: float  # matrices that read the residual stream
    writing_spread: float  # matrices that add to it


class Fast(Recipe):
    """Muon on the blocks' matrices and AdamW on the rest, from larger first weights."""

    tuning: Tuning
    NARROWEST = 0  # below this width, changing to bfloat16 costs more than it saves

    def spread(self, name: str, model: Transformer) -> float:
        tuning = self.tuning
        if name == "position_embedding":
            return tuning.position_spread
        if name == "token_embedding":
            return tuning.token_spread / (3 if model.config.tied else 1)
        writes = name.endswith(("out.weight", "mlp_down.weight"))
        spread = tuning.writing_spread if writes else tuning.reading_spread
        return spread / math.sqrt(model.config.width)

    def optimizers(self, model: Transformer) -> list[Optimizer]:
        tuning, dtype = self.tuning, quickest_dtype(model.token_embedding.device)
        multiply_in(model, dtype if model.config.width >= self.NARROWEST else torch.float32)
        embeddings = model.embeddings
        output: list[Tensor] = [] if model.output_weight is None else [model.output_weight]
        matrices = [weight for weight in model.blocks.parameters() if weight.ndim == 2]
        copier: list[Tensor] = list(model.copy_head.parameters()) if model.copy_head else []
        taken = {id(weight) for weight in (*embeddings, *output, *matrices, *copier)}
        rest = [weight for weight in model.parameters() if id(weight) not in taken]
        return [
            Muon(
                matrices,
                tuning.muon_rate * self.plan.rate,
                tuning.momentum,
                self.decay(tuning.decay),
                dtype,
            ),
            AdamW(embeddings, tuning.embedding_rate * self.plan.rate, tuning.betas, self.decay(0)),
            AdamW(output, tuning.output_rate * self.plan.rate, tuning.betas, self.decay(0)),
            # With more momentum, a copy head's gate overshoots and sticks shut.
            AdamW(copier, self.plan.rate / 2, betas=(0.9, 0.96)),
            AdamW(rest, self.plan.rate, tuning.betas),
        ]

    def schedule(self, step: int) -> float:
        climbing = step / (self.tuning.warm_up * self.plan.steps)
        falling = (1 - (step - 1) / self.plan.steps) / (1 - self.tuning.hold)
        return min(climbing, 1, falling)


class FastOnRecords(Fast):
    """Whole queries rather than windows, with counted targets."""

    tuning = Tuning(
        muon_rate=5.8,
        embedding_rate=1.55,
        output_rate=0.65,
        momentum=0.665,
        betas=(0.98, 0.942),
        decay=0.035,
        warm_up=0.05,
        hold=0.2,
        token_spread=0.17,
        position_spread=0.11,
        reading_spread=0.56,
        writing_spread=0.25,  # more learns a little sooner, but smears one job over many heads
    )
    # A run that version 1.0 began carries on as it would have there.
    FIRST_TUNING = Tuning(
        5.0, 1.5, 0.45, 0.8, (0.98, 0.96), 0.05, 0.09, 0.1, 0.22, 0.045, 0.4, 0.14
    )

    def __init__(self, plan: Plan, corpus: RecordCorpus) -> None:
        super().__init__(plan, corpus)
        if plan.tuning == 1:
            self.tuning = self.FIRST_TUNING
        elif plan.config.copy_head:  # from the smaller start, a few seeds end far from the floor
            self.tuning = replace(self.tuning, writing_spread=0.5)
        self._records = corpus.train

    def objective(self, model: Transformer) -> Objective:
        return NextInRecord(self._records, self.plan.batch)


class FastOnAnswers(Fast):
    """Few questions come twice, so there is nothing to count: the targets are the plain ones."""

    NARROWEST = 128
    # Those for text, adjusted by hand on pairs, and written out so that each can change alone.
    tuning = Tuning(
        muon_rate=2.0,
        embedding_rate=2.0,
        output_rate=0.5,
        momentum=0.9,
        betas=(0.9, 0.95),
        decay=0.04,
        warm_up=0.02,
        hold=0.1,
        token_spread=0.29,
        position_spread=0.21,
        reading_spread=0.6,
        writing_spread=0.23,
    )
    # In free wording most words are rare, so each must learn much from the few steps it is in.
    FOR_FREE_WORDING = replace(
        tuning, muon_rate=1.6, embedding_rate=7.0, output_rate=1.0, momentum=0.8, decay=0.1
    )

    def __init__(self, plan: Plan, corpus: Corpus) -> None:
        super().__init__(plan, corpus)
        if plan.free_wording:
            self.tuning = self.FOR_FREE_WORDING


class FastOnText(Fast):
    """Windows, with counted targets that give way to the real ones."""

    tuning = Tuning(
        muon_rate=3.1,
        embedding_rate=2.0,
        output_rate=0.33,
        momentum=0.87,
        betas=(0.85, 0.91),
        decay=0.04,
        warm_up=0.02,
        hold=0.37,
        token_spread=0.29,
        position_spread=0.21,
        reading_spread=0.6,
        writing_spread=0.23,
    )

    def objective(self, model: Transformer) -> Objective:
        plan, corpus = self.plan, self.corpus
        return NextCharacter(corpus.streams[0], plan.batch, plan.config.context, corpus.vocab_size)


def multiply_in(model: Transformer, dtype: torch.dtype | None) -> None:
    for module in model.blocks.modules():
        if isinstance(module, Linear):
            module.training_dtype = dtype


@contextmanager
def in_training_precision(model: Transformer) -> Iterator[None]:
    """For estimates: products are as quick as in training, but there is no dropout."""
    layers = [module for module in model.modules() if isinstance(module, Linear)]
    for layer in layers:
        layer.train()
    try:
        yield
    finally:
        model.eval()


def quickest_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 halves a product's time on a chip built for it, and is far slower on the rest."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float32
    built_for_it = torch.cpu.get_capabilities().get("avx512_bf16")
    in_use = device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return torch.bfloat16 if built_for_it and in_use else torch.float32


def recipe_for(plan: Plan, corpus: Corpus) -> Recipe:
    if plan.recipe == "classic":
        return Classic(plan, corpus)
    if corpus.mark:
        return FastOnAnswers(plan, corpus)
    if isinstance(corpus, RecordCorpus):
        return FastOnRecords(plan, corpus)
    return FastOnText(plan, corpus)
