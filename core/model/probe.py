"""Watching and altering one forward pass. No weight is touched, so nothing needs undoing."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Literal

from torch import Tensor

from core.model.knockout import Knockout

Activation = Literal[
    "residual",  # [B, T, C] entering each block, and once more after the last
    "queries",  # [B, H, T, C/H]
    "keys",  # [B, H, T, C/H]
    "attention",  # [B, H, T, T]
    "head_outputs",  # [B, H, T, C/H] before the output projection
    "mlp",  # [B, T, C]
    "copy_queries",  # [B, 1, T, 32]
    "copy_keys",  # [B, 1, T, 32]
    "copy_attention",  # [B, 1, T, T]
    "copy_gate",  # [B, T]
]


class Probe:
    def __init__(
        self,
        keep: Collection[Activation] = (),
        knockouts: Collection[Knockout] = (),
        residuals: Mapping[int, Tensor] | None = None,
    ) -> None:
        self.seen: dict[Activation, list[Tensor]] = defaultdict(list)  # one entry a layer
        self._keep = keep
        self._knockouts = knockouts
        self._residuals = residuals or {}

    def note(self, name: Activation, value: Tensor) -> None:
        if name in self._keep:
            self.seen[name].append(value)

    def residual(self, layer: int, stream: Tensor) -> Tensor:
        """The residual stream entering `layer`, or the patch that stands in for it."""
        stream = self._residuals.get(layer, stream)
        self.note("residual", stream)
        return stream

    def even_out(self, layer: int, weights: Tensor, visible: Tensor) -> Tensor:
        for head in self._heads(layer, "even"):
            weights[:, head : head + 1] = visible / visible.sum(-1, keepdim=True)
        return weights

    def silence(self, layer: int, outputs: Tensor) -> Tensor:
        for head in self._heads(layer, "zero"):
            outputs[:, head] = 0
        return outputs

    def _heads(self, layer: int, mode: str) -> list[int]:
        return [off.head for off in self._knockouts if off.layer == layer and off.mode == mode]
