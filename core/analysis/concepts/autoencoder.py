"""A top-k sparse autoencoder (Gao et al., 2024): each vector as a sum of a few of many directions.

A neuron may mix several things. There are more directions here than channels, and only a few may
be used at once, so each tends to stand for one.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from core.progress import Progress, reporting
from core.training.optimizers import AdamW

STEPS, BATCH, RATE = 600, 256, 0.006
PATIENCE, NUDGE = 10, 0.004  # steps without firing; and what each after that adds to a bias


@dataclass(frozen=True, eq=False)
class Autoencoder:
    centre: Tensor  # [C]
    encoder: Tensor  # [count, C]
    bias: Tensor  # [count]
    directions: Tensor  # [count, C], each of length 1
    active: int

    def encode(self, x: Tensor) -> Tensor:
        """[..., count], of which at most `active` are not zero."""
        matches = F.linear(x - self.centre, self.encoder, self.bias)
        strongest = matches.topk(self.active, sorted=False)
        return torch.zeros_like(matches).scatter(-1, strongest.indices, strongest.values.relu())

    def rebuilt(self, x: Tensor) -> Tensor:
        return self.encode(x) @ self.directions + self.centre


@torch.enable_grad()
def train_autoencoder(
    data: Tensor, count: int, active: int, seed: int, progress: Progress | None = None
) -> Autoencoder:
    generator, centre = torch.Generator().manual_seed(seed), data.mean(0)
    size = (data - centre).norm(dim=1).mean().clamp(min=1e-9)
    data = (data - centre) / size  # so that one rate suits any model
    directions = _spread_out(data, count, generator)
    weights = encoder, bias, directions = directions.clone(), torch.zeros(count), directions
    for weight in weights:
        weight.requires_grad_()
    model = Autoencoder(torch.zeros_like(centre), encoder, bias, directions, active)
    optimizer, idle = AdamW(weights, RATE, (0.9, 0.99)), torch.zeros(count)
    for step in reporting(range(1, STEPS + 1), progress):
        x = data[torch.randint(len(data), [BATCH], generator=generator)]
        codes = model.encode(x)
        errors = x - codes @ directions
        errors.square().sum(1).mean().backward()  # type: ignore[no-untyped-call]
        optimizer.step(step, min(1, 3 * (1 - (step - 1) / STEPS)))
        with torch.no_grad():
            # One that never wins gets no gradient, so it is nudged until it does.
            idle = (idle + 1) * (codes.amax(0) == 0)
            bias += NUDGE * (idle > PATIENCE)
            directions /= directions.norm(dim=1, keepdim=True).clamp(min=1e-9)
        for weight in weights:
            weight.grad = None
    return Autoencoder(centre, encoder.detach(), bias.detach() * size, directions.detach(), active)


def _spread_out(data: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """First directions: those of some of the data, each far from the ones before (k-means++)."""
    pool = F.normalize(data[torch.randint(len(data), [8 * count], generator=generator)], dim=1)
    gaps, chosen = torch.ones(len(pool)), []
    for _ in range(count):
        chosen.append(pool[int(torch.multinomial(gaps + 1e-9, 1, generator=generator))])
        gaps = gaps.minimum((1 - pool @ chosen[-1]).clamp(min=0))
    return torch.stack(chosen)
