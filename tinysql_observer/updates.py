"""From backward passes to updates. There may be several passes to each, and no optimizer."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

SCALING = "DivBackward", "MulBackward"
MOST_PASSES = 512  # so many with no update count as a step, so that there is still a curve


def graph_of(loss: Tensor) -> list[Any]:
    nodes, seen = [loss.grad_fn], {loss.grad_fn, None}
    for node in nodes:
        for earlier, _ in getattr(node, "next_functions", ()):
            if earlier not in seen:
                seen.add(earlier)
                nodes.append(earlier)
    return nodes


class Updates:
    def __init__(self, weights: list[Tensor]) -> None:
        self.weights = weights
        self.step = self.passes = 0  # of those, since the last update
        self.optimizers: list[Any] = []
        self.rate: float | None = None
        self._usual_passes, self._stepped, self._is_shared_out = 1, False, False
        self._loss: Any = 0
        self._scale: Any = 1  # by which a GradScaler has multiplied the gradients
        self._norm: Tensor | None = None
        self._print: Tensor | None = None

    def before_backward(self, loss: Tensor, scaled: Tensor) -> None:
        self.passes += 1
        self._loss = self._loss + loss.detach().float().mean()
        self._scale = 1 if loss is scaled else (scaled.detach() / loss.detach()).mean()
        self._is_shared_out = type(loss.grad_fn).__name__.startswith(SCALING)

    def after_backward(self) -> None:
        """Now, before the script clips the gradients."""
        self._norm = self._gradient_norm() if self.passes >= self._usual_passes else None
        if not self.optimizers:
            self._print = self._fingerprint()

    def before_update(self, optimizer: Any) -> None:
        if optimizer not in self.optimizers:
            self.optimizers = [*self.optimizers[-7:], optimizer]
        if self.passes and not self._stepped:
            self._stepped = True
            self.rate = max(float(group.get("lr") or 0) for group in optimizer.param_groups)
            self._norm = self._gradient_norm() if self._norm is None else self._norm

    def finished(self) -> dict[str, Any] | None:
        """The update that has been made since the last look, if any. Its numbers are tensors."""
        if not self.passes:
            return None
        by_hand = self._print is not None and not self.optimizers
        if by_hand and not self._stepped:
            self._stepped = not torch.allclose(self._print, self._fingerprint(), 0, 0, True)  # type: ignore[arg-type]
        if not (self._stepped or self.passes >= MOST_PASSES):
            return None
        self.step += 1
        loss = self._loss if self._is_shared_out else self._loss / self.passes
        point = {"kind": "step", "step": self.step, "loss": loss, "lr": self.rate}
        self._usual_passes, self.passes, self._loss, self._stepped = self.passes, 0, 0, False
        return point | {"grad_norm": self._norm}

    def _gradient_norm(self) -> Tensor | None:
        grads = [one.grad for one in self.weights if one.grad is not None]
        grads = [grad.coalesce().values() if grad.is_sparse else grad for grad in grads]
        if not grads:
            return None
        norms = [norm.to(grads[0].device, torch.float32) for norm in torch._foreach_norm(grads)]
        norm: Tensor = torch.stack(norms).norm() / self._scale
        return norm

    def _fingerprint(self) -> Tensor:
        """It changes when the weights do."""
        some = [one.detach().flatten() for one in (*self.weights[:4], *self.weights[-4:])]
        return torch.cat([one[:: 1 + len(one) // 4096].float().cpu() for one in some])
