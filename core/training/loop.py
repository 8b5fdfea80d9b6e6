"""The training loop: predict, measure the surprise, and nudge every weight to lessen it."""

import math
import random
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor, nn

from core.data.batches import Batch
from core.errors import Diverged
from core.model.sites import UNTOUCHED, Sites
from core.model.transformer import Transformer
from core.training.optimizers import Optimizer, gradient_of
from core.training.plan import Plan
from core.training.recipes import schedule

Measures = dict[str, float]  # what a step reports. One of them is `loss`


class Objective(Protocol):
    """The part of a stage that the loop sees."""

    def batch(self, model: Transformer, step: int, rng: random.Random) -> Batch: ...
    def loss(self, model: Transformer, batch: Batch, sites: Sites) -> tuple[Tensor, Measures]: ...


@dataclass(frozen=True)
class StepReport:
    loss: float
    lr: float
    grad_norm: float  # before clipping
    layer_grad_norms: list[float]  # the embeddings, each block, then everything after the blocks
    tokens: int
    measures: Measures  # any more that the objective reports


class Trainer:
    """It knows neither where the model came from, nor what the loss means.

    Each step depends only on the seed, the step's number and the state before it. So nothing done
    between steps (scoring, pausing, stopping and resuming) can change the weights.
    """

    def __init__(
        self,
        model: Transformer,
        objective: Objective,
        optimizers: list[Optimizer],
        plan: Plan,
    ) -> None:
        self.model, self.objective = model, objective
        self.optimizers, self.plan = optimizers, plan
        self.step = 0
        self._layers = _trained_by_layer(model)

    def advance(self, sites: Sites = UNTOUCHED, batch: Batch | None = None) -> StepReport:
        step, batch = self.step + 1, batch or self.next_batch()
        self.model.train()
        self.model.zero_grad()
        loss, measures = self.objective.loss(self.model, batch, sites)
        reported = measures.pop("loss")
        loss.backward()  # type: ignore[no-untyped-call]

        norms = [_gradient_norm(weights) for weights in self._layers]
        norm = math.hypot(*norms)
        if not math.isfinite(reported + norm):
            raise Diverged("the loss is not finite")
        if 0 < self.plan.clip < norm:
            for weights in self._layers:
                for weight in weights:
                    gradient_of(weight).mul_(self.plan.clip / norm)

        share = schedule(self.plan, step)
        for optimizer in self.optimizers:
            optimizer.step(step, share)
        self.step = step
        rate = self.plan.rate * share
        return StepReport(reported, rate, norm, norms, batch.tokens, measures)

    def next_batch(self) -> Batch:
        rng = random.Random(f"{self.plan.seed}/{self.step + 1}")
        batch = self.objective.batch(self.model, self.step + 1, rng)
        if self.model.config.dropout:
            torch.manual_seed(rng.getrandbits(63))
        return batch

    def state(self) -> dict[str, Tensor]:
        """The live tensors that change. With `step`, they are the whole of training's memory."""
        weights = {n: w.detach() for n, w in self.model.named_parameters() if w.requires_grad}
        remembered = [tensor for optimizer in self.optimizers for tensor in optimizer.state]
        return weights | {f"optimizer.{i}": tensor for i, tensor in enumerate(remembered)}

    def restore(self, state: dict[str, Tensor], step: int) -> None:
        for name, tensor in self.state().items():
            tensor.copy_(state[name])
        self.step = step


def _trained_by_layer(model: Transformer) -> list[list[nn.Parameter]]:
    layers = [model.embeddings, *(list(block.parameters()) for block in model.blocks)]
    placed = {id(weight) for weights in layers for weight in weights}
    layers.append([weight for weight in model.parameters() if id(weight) not in placed])
    return [[weight for weight in weights if weight.requires_grad] for weights in layers]


def _gradient_norm(weights: list[nn.Parameter]) -> float:
    return nn.utils.get_total_norm([gradient_of(weight) for weight in weights]).item()


def next_token_loss(
    model: Transformer, batch: Batch, sites: Sites, spare_logits: bool = False
) -> tuple[Tensor, Measures]:
    """Cross-entropy. What is reported is always the surprise at the tokens that really came."""
    taught = (batch.counted or batch).to(model.token_embedding.device)
    only = taught.wanted if spare_logits and model.config.spares_logits else None
    logits = model(
        taught.ids, taught.positions, taught.visible, site=sites, last=taught.last, only=only
    )
    loss = taught.cross_entropy(logits)
    reported = batch.to(logits.device).cross_entropy(logits.detach()) if batch.counted else loss
    return loss, {"loss": reported.item()}
