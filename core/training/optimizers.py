"""AdamW and Muon, written out.

torch has both, but building the first of its optimizers takes a third as long as our whole run,
and its Muon always uses bfloat16, which most laptops' CPUs do some 30 times more slowly.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor


class Optimizer(ABC):
    weights: Sequence[Tensor]
    state: list[Tensor]  # all it remembers between steps, and so all that resuming needs

    @abstractmethod
    def step(self, step: int, scale: float) -> None:
        """Apply the gradients of step 1, 2, 3..., at `scale` times the peak rate."""


class GradientDescent(Optimizer):
    """What the others improve on. It needs no memory, so it can show a step from any snapshot."""

    def __init__(self, weights: Sequence[Tensor], rate: float) -> None:
        self.weights, self.rate, self.state = weights, rate, []

    @torch.no_grad()
    def step(self, step: int, scale: float) -> None:
        for weight in self.weights:  # at one rate, since the schedule ends at zero
            weight.sub_(gradient_of(weight), alpha=self.rate)


class AdamW(Optimizer):
    """Each weight follows the average of its gradient, divided by that gradient's usual size."""

    def __init__(
        self, weights: Sequence[Tensor], rate: float, betas: tuple[float, float], decay: float = 0
    ) -> None:
        self.weights, self.rate, self.betas, self.decay = weights, rate, betas, decay
        self.means = [torch.zeros_like(weight) for weight in weights]
        self.squares = [torch.zeros_like(weight) for weight in weights]
        self.state = self.means + self.squares

    @torch.no_grad()
    def step(self, step: int, scale: float) -> None:
        rate, (beta1, beta2) = self.rate * scale, self.betas
        for weight, mean, square in zip(self.weights, self.means, self.squares, strict=True):
            gradient = gradient_of(weight)
            mean.lerp_(gradient, 1 - beta1)
            square.lerp_(gradient * gradient, 1 - beta2)
            # Both averages start from zero; dividing by 1 - beta**step makes up for that.
            size = (square / (1 - beta2**step)).sqrt_().add_(1e-8)
            if self.decay:
                weight.mul_(1 - rate * self.decay)
            weight.addcdiv_(mean, size, value=-rate / (1 - beta1**step))


class Muon(Optimizer):
    """For matrices: follow the momentum, but take an equal stride along each of its directions.

    A gradient matrix is dominated by a few directions. Evening them out lets rare patterns be
    learned as quickly as common ones.
    """

    def __init__(
        self,
        matrices: Sequence[Tensor],
        rate: float,
        momentum: float,
        decay: float,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        self.rate, self.momentum, self.decay, self.dtype = rate, momentum, decay, dtype
        self.weights = matrices
        shapes = dict.fromkeys(matrix.shape for matrix in matrices)
        # Matrices of one shape are stacked, so that one product serves them all.
        self.groups = [[matrix for matrix in matrices if matrix.shape == shape] for shape in shapes]
        self.state = [group[0].new_zeros(len(group), *group[0].shape) for group in self.groups]

    @torch.no_grad()
    def step(self, step: int, scale: float) -> None:
        rate = self.rate * scale
        for group, velocity in zip(self.groups, self.state, strict=True):
            gradients = torch.stack([gradient_of(matrix) for matrix in group])
            velocity.lerp_(gradients, 1 - self.momentum)
            ahead = gradients.lerp_(velocity, self.momentum)  # Nesterov's look ahead
            updates = orthogonalise(ahead.to(self.dtype)).float()
            outputs, inputs = group[0].shape
            for matrix, update in zip(group, updates, strict=True):
                matrix.mul_(1 - rate * self.decay)
                matrix.add_(update, alpha=-rate * max(1, outputs / inputs) ** 0.5)


# The first rounds of the Polar Express schedule (Amsel, Persson, Musco and Gower, 2025).
_ROUNDS = ((8.2872, -23.5959, 17.3004), (4.1071, -2.9478, 0.5448), (3.9487, -2.9089, 0.5518))


def orthogonalise(x: Tensor) -> Tensor:
    """Push the singular values of each matrix in [N, rows, columns] roughly towards 1.

    A round maps each singular value s to a·s + b·s³ + c·s⁵, using only matrix products.
    """
    tall = x.shape[1] > x.shape[2]
    x = x / (1.02 * x.norm(dim=(1, 2), keepdim=True) + 1e-7)  # now no value is above 1
    for a, b, c in _ROUNDS:
        gram = x.mT @ x if tall else x @ x.mT  # whichever is the smaller square
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal(dim1=1, dim2=2).add_(a)
        x = x @ factor if tall else factor @ x
    return x


def gradient_of(weight: Tensor) -> Tensor:
    assert weight.grad is not None
    return weight.grad
