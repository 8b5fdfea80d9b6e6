"""A model around tensors that exist already, so that a frozen base is in memory only once."""

from collections.abc import Mapping

from torch import Tensor, nn

from core.model.config import ModelConfig
from core.model.transformer import Transformer

ADAPTER_NAMES = ".lora_a", ".lora_b"


def model_holding(config: ModelConfig, weights: Mapping[str, Tensor]) -> Transformer:
    """It has whichever adapters are among the weights. None of them is copied, or trainable."""
    model = Transformer(config)
    for name, tensor in weights.items():
        owner, _, own = name.rpartition(".")
        setattr(model.get_submodule(owner), own, nn.Parameter(tensor, requires_grad=False))
    return model.eval()


def adapter_of(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor for name, tensor in weights.items() if name.endswith(ADAPTER_NAMES)}
