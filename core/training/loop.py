"""The training loop: predict, measure the surprise, and nudge every weight to lessen it."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from core.errors import Diverged
from core.model.sites import UNTOUCHED, Sites
from core.model.transformer import Transformer
from core.training.objectives import Drawn, Measures, Objective
from core.training.optimizers import Optimizer, gradient_of


@dataclass(frozen=True)
class Schedule:
    rate: float  # at its peak
    share: Callable[[int], float]  # of that, at step 1, 2, 3...
    clip: float  # the gradient's largest size; 0 is no limit
    seed: int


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
        schedule: Schedule,
    ) -> None:
        self.model, self.objective = model, objective
        self.optimizers, self.schedule = optimizers, schedule
        self.step = 0
        self._layers = _trained_by_layer(model)

    def advance(self, sites: Sites = UNTOUCHED, drawn: Drawn | None = None) -> StepReport:
        step, drawn = self.step + 1, drawn or self.next_batch()
        self.model.train()
        self.model.zero_grad()
        loss, measures = self.objective.loss(self.model, drawn, sites)
        reported = measures.pop("loss")
        loss.backward()  # type: ignore[no-untyped-call]

        norms = [_gradient_norm(weights) for weights in self._layers]
        norm = math.hypot(*norms)
        if not math.isfinite(reported + norm):
            raise Diverged("the loss is not finite")
        if 0 < self.schedule.clip < norm:
            for weights in self._layers:
                for weight in weights:
                    gradient_of(weight).mul_(self.schedule.clip / norm)

        share = self.schedule.share(step)
        for optimizer in self.optimizers:
            optimizer.step(step, share)
        self.step = step
        rate = self.schedule.rate * share
        return StepReport(reported, rate, norm, norms, drawn.batch.tokens, measures)

    def next_batch(self) -> Drawn:
        rng = random.Random(f"{self.schedule.seed}/{self.step + 1}")
        drawn = self.objective.draw(self.step + 1, rng)
        if self.model.config.dropout:
            torch.manual_seed(rng.getrandbits(63))
        return drawn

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
