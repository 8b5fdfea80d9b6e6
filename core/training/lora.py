"""LoRA (Hu et al., 2021): freeze a matrix W, and learn only a thin B and A, to use W + BA.

With a rank of 8, a 576 × 576 matrix has 331,776 numbers, and its adapter 9,216.
"""

import math

import torch
from torch import Tensor

from core.model.layers import Linear
from core.model.sharing import adapter_of
from core.model.transformer import Transformer


def new_adapter(model: Transformer, rank: int, generator: torch.Generator) -> dict[str, Tensor]:
    """For each of the blocks' matrices. B starts at zero, so that at first nothing changes."""
    adapter: dict[str, Tensor] = {}
    for name, module in model.blocks.named_modules(prefix="blocks"):
        if isinstance(module, Linear):
            (outputs, inputs), bound = module.weight.shape, 1 / math.sqrt(module.in_features)
            a = torch.empty(rank, inputs).uniform_(-bound, bound, generator=generator)
            adapter |= {f"{name}.lora_a": a, f"{name}.lora_b": torch.zeros(outputs, rank)}
    return adapter


def merged(model: Transformer) -> dict[str, Tensor]:
    """The weights of a model with no adapter that predicts the same."""
    weights = model.state_dict()
    for name in adapter_of(weights):
        owner = name.rpartition(".")[0]
        module = model.get_submodule(owner)
        assert isinstance(module, Linear)
        weights[f"{owner}.weight"] = module.matrix.detach()
        del weights[name]
    return weights


def ranks_of(model: Transformer) -> set[int]:
    return {len(a) for name, a in model.state_dict().items() if name.endswith(".lora_a")}
