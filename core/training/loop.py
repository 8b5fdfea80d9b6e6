"""The training loop: predict, measure the surprise, and nudge every weight to lessen it."""

import math
import random
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from core.data.batches import Batch
from core.data.corpus import Corpus
from core.errors import Diverged
from core.model.sites import UNTOUCHED, Sites
from core.model.transformer import Transformer
from core.training.optimizers import gradient_of
from core.training.plan import Plan
from core.training.recipes import recipe_for


@dataclass(frozen=True)
class StepReport:
    loss: float
    lr: float
    grad_norm: float  # before clipping
    layer_grad_norms: list[float]  # the embeddings, each block, then everything after the blocks
    tokens: int


class Trainer:
    """Each step depends only on the seed, the step's number and the state before it.

    So nothing done between steps (scoring, pausing, stopping and resuming) can change the weights.
    """

    def __init__(self, plan: Plan, corpus: Corpus, device: torch.device) -> None:
        self.plan, self.device = plan, device
        self.recipe = recipe_for(plan, corpus)
        self.model = Transformer(plan.config)
        self.recipe.initialise(self.model, torch.Generator().manual_seed(plan.seed))
        self.model.to(device)
        self.optimizers = self.recipe.optimizers(self.model)
        self.step = 0
        self._layers = _weights_by_layer(self.model)

    def next_batch(self) -> tuple[Batch, Batch]:
        """The next step's batch, and the same with the targets that it is taught against."""
        step = self.step + 1
        rng = random.Random(f"{self.plan.seed}/{step}")
        batch = self.recipe.batch(rng)
        if self.plan.config.dropout:
            torch.manual_seed(rng.getrandbits(63))
        return batch, self.recipe.lesson(batch, step)

    def advance(self, sites: Sites = UNTOUCHED) -> StepReport:
        step, (batch, lesson) = self.step + 1, self.next_batch()
        self.model.train()
        self.model.zero_grad()
        taught = lesson.to(self.device)
        logits = self.model(
            taught.ids, taught.positions, taught.visible, site=sites, last=taught.last
        )
        loss = taught.cross_entropy(logits)
        loss.backward()  # type: ignore[no-untyped-call]
        if lesson is not batch:  # the loss shown is against the batch's own targets
            loss = batch.to(self.device).cross_entropy(logits.detach())

        norms = torch.stack([_norm(weights) for weights in self._layers]).tolist()
        norm = math.hypot(*norms)
        if not math.isfinite(loss.item() + norm):
            raise Diverged("the loss is not finite")
        if 0 < self.plan.clip < norm:
            for weights in self._layers:
                for weight in weights:
                    gradient_of(weight).mul_(self.plan.clip / norm)

        scale = self.recipe.schedule(step)
        for optimizer in self.optimizers:
            optimizer.step(step, scale)
        self.step = step
        return StepReport(loss.item(), self.plan.rate * scale, norm, norms, batch.tokens)

    def state(self) -> dict[str, Tensor]:
        """The live tensors that, with `step`, are the whole of training's memory."""
        remembered = [tensor for optimizer in self.optimizers for tensor in optimizer.state]
        return self.model.state_dict() | {f"optimizer.{i}": t for i, t in enumerate(remembered)}

    def restore(self, state: dict[str, Tensor], step: int) -> None:
        for name, tensor in self.state().items():
            tensor.copy_(state[name])
        self.step = step


def _weights_by_layer(model: Transformer) -> list[list[nn.Parameter]]:
    layers = [model.embeddings]
    layers += [list(block.parameters()) for block in model.blocks]
    placed = {id(weight) for weights in layers for weight in weights}
    return [*layers, [weight for weight in model.parameters() if id(weight) not in placed]]


def _norm(weights: list[nn.Parameter]) -> Tensor:
    return nn.utils.get_total_norm([gradient_of(weight) for weight in weights])
