"""Training a model further: its new words, which of its weights may move, and how far."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from core.data.corpus import Corpus, Example
from core.model.config import LARGE, ModelConfig
from core.model.sharing import adapter_of, model_holding
from core.model.transformer import Transformer
from core.training import recipes
from core.training.objectives import NewAndOld, Objective, Reward
from core.training.optimizers import AdamW, Optimizer
from core.training.plan import Plan
from core.training.tries import Judge, Prompts

BY_WORD = "token_embedding", "output_weight", "output_bias"  # tensors with a row for each token
BARRED = -14.0  # in logits: together, the new words get a millionth of an average word's chance


def with_new_words(
    config: ModelConfig, weights: Mapping[str, Tensor], size: int, generator: torch.Generator
) -> tuple[ModelConfig, dict[str, Tensor]]:
    """Their rows are like the old ones. A bias bars them, so that it predicts as it did."""
    count, grown = size - config.vocab_size, dict(weights)
    if not count:
        return config, grown
    for name in {"token_embedding", "output_weight"} & weights.keys():
        old = weights[name]
        noise = torch.randn(count, config.width, generator=generator.clone_state())
        spread = old.std(0) if name == "token_embedding" else 0
        grown[name] = torch.cat([old, old.mean(0) + spread * noise])
    bias = weights.get("output_bias", torch.zeros(config.vocab_size))
    grown["output_bias"] = torch.cat([bias, torch.full([count], BARRED - math.log(count))])
    return replace(config, vocab_size=size, output_bias=True), grown


def trainable_copy(model: Transformer, old_words: int) -> Transformer:
    """With an adapter, only that and the rows of any new words move. The rest is not copied."""
    weights = model.state_dict()
    moving = set(adapter := adapter_of(weights)) or set(weights)
    new_rows = (
        set(BY_WORD) & set(weights) if adapter and old_words < model.config.vocab_size else set()
    )
    copied = {name: weights[name].clone() for name in moving | new_rows}
    copy = model_holding(model.config, weights | copied)
    for name in copied:
        copy.get_parameter(name).requires_grad_()
    for name in new_rows:
        copy.get_parameter(name).register_hook(lambda grad: _from_row(grad, old_words))  # type: ignore[no-untyped-call]
    return copy


def _from_row(gradient: Tensor, first: int) -> Tensor:
    return torch.cat([torch.zeros_like(gradient[:first]), gradient[first:]])


class LetNewWordsIn(Optimizer):
    """The first step lifts their bar. Left to the gradient, that would take hundreds."""

    def __init__(self, bias: Tensor, old_words: int) -> None:
        self.weights, self.state, self._bias, self._old_words = [], [], bias, old_words

    @torch.no_grad()
    def step(self, step: int, scale: float) -> None:
        if step == 1:
            self._bias[self._old_words :] = 0


class Further(recipes.FastOnAnswers):
    """A small model goes on as `fast` would. An adapter or an open model takes AdamW alone."""

    # B starts at zero, and learns best at a higher rate than A (LoRA+: Hayou et al., 2024).
    A_RATE, ADAPTER_BETAS = 1 / 3, (0.7, 0.9)

    def __init__(
        self, plan: Plan, corpus: Corpus, window: int, old: Sequence[Example], old_words: int
    ) -> None:
        super().__init__(plan, corpus)
        self._window, self._old, self._old_words = window, old, old_words
        self.tuning = replace(self.tuning, warm_up=0.03, hold=0.2, decay=0)

    def objective(self, model: Transformer) -> Objective:
        return NewAndOld(self.corpus, self.plan, self._window, self._old)

    def optimizers(self, model: Transformer) -> list[Optimizer]:
        plan, moving = self.plan, {n: w for n, w in model.named_parameters() if w.requires_grad}
        if adapter_of(moving) or plan.config.parameters > LARGE or plan.recipe == "classic":
            if plan.recipe != "classic" and plan.config.width >= self.NARROWEST:
                recipes.multiply_in(model, recipes.quickest_dtype(model.token_embedding.device))
            optimizers = self._adamw(moving)
        else:
            optimizers = super().optimizers(model)
        if model.output_bias is not None and self._old_words < plan.config.vocab_size:
            optimizers.append(LetNewWordsIn(model.output_bias, self._old_words))
        return optimizers

    def _adamw(self, moving: Mapping[str, Tensor]) -> list[Optimizer]:
        rate, betas = self.plan.rate, self.tuning.betas
        rows = [weight for name, weight in moving.items() if name in BY_WORD]
        by_word = AdamW(rows, rate, betas)  # decay would move the old words' too
        if adapter := adapter_of(moving):
            a = [weight for name, weight in adapter.items() if name.endswith("lora_a")]
            b = [weight for name, weight in adapter.items() if name.endswith("lora_b")]
            return [
                AdamW(a, self.A_RATE * rate, self.ADAPTER_BETAS, self.decay(0)),
                AdamW(b, rate, self.ADAPTER_BETAS, self.decay(0)),
                by_word,
            ]
        rest = [weight for name, weight in moving.items() if name not in BY_WORD]
        return [AdamW(rest, rate, betas, self.decay(0)), by_word]


class Rewarded(Further):
    # The last norm's gains set how sure the model is, and rewards mostly ask it to be surer.
    SURENESS_RATE = 20

    def __init__(
        self, plan: Plan, corpus: Corpus, first: Transformer, prompts: Prompts, judge: Judge
    ) -> None:
        super().__init__(plan, corpus, 0, (), plan.config.vocab_size)
        self._first, self._prompts, self._judge = first, prompts, judge
        self.tuning = replace(
            self.tuning, muon_rate=2, embedding_rate=10, output_rate=1, momentum=0.9
        )

    def objective(self, model: Transformer) -> Objective:
        return Reward(model, self._first, self._prompts, self._judge, self.plan)

    def optimizers(self, model: Transformer) -> list[Optimizer]:
        optimizers = super().optimizers(model)
        gains = [weight for weight in model.final_norm.parameters() if weight.requires_grad][:1]
        if self.plan.config.parameters <= LARGE:
            optimizers.append(AdamW(gains, self.SURENESS_RATE * self.plan.rate, self.tuning.betas))
        # Both round alike, or else rounding would pass for distance between them.
        recipes.multiply_in(self._first.train(), model.block(0).attention.qkv.training_dtype)
        return optimizers
