"""One output of a matrix with a LoRA adapter, as the frozen matrix's part and the adapter's."""

from typing import NamedTuple

import torch
from torch import Tensor

from core.analysis.walk.stages import Stage
from core.language_model import LanguageModel
from core.model.layers import Linear

_MATRICES = {
    **dict.fromkeys("qkv", "attention.qkv"),
    "attn-out": "attention.out",
    "mlp-up": "mlp_up",
    "mlp-linear": "mlp_linear",
    "mlp-down": "mlp_down",
}


class Adapted(NamedTuple):
    frozen: Tensor  # [outputs, inputs]
    b: Tensor  # [outputs, rank]
    a: Tensor  # [rank, inputs]
    frozen_part: float  # with the bias
    adapter_part: float


@torch.no_grad()
def adapted(lm: LanguageModel, stage: Stage, head: int, x: Tensor, index: int) -> Adapted | None:
    """`x` is the stage's input. Of a query, key or value, only that head's rows are given."""
    if stage.layer is None or stage.kind not in _MATRICES:
        return None
    block, config = lm.model.block(stage.layer), lm.config
    linear = block.get_submodule(_MATRICES[stage.kind])
    if not isinstance(linear, Linear) or linear.lora_a is None or linear.lora_b is None:
        return None
    rows = slice(None)
    if stage.by_head:
        which = "qkv".index(stage.kind)
        own = sum(block.attention.counts[:which]) + head // (config.shared_heads if which else 1)
        rows = slice(own * config.head_size, (own + 1) * config.head_size)
    frozen, b, a = linear.weight[rows], linear.lora_b[rows], linear.lora_a
    bias = 0.0 if linear.bias is None else linear.bias[rows][index].item()
    return Adapted(frozen, b, a, (frozen[index] @ x).item() + bias, (b[index] @ (a @ x)).item())
