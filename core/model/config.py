"""The shape of a transformer, and the five named sizes."""

from dataclasses import dataclass
from typing import NamedTuple

from core.errors import TinySQLError

ACTIVATIONS = ("gelu", "gelu_tanh", "relu")
COPY_HEAD_SIZE = 32
MAX_PARAMETERS = 2_000_000_000
LIMITS = {
    "vocab_size": 1_000_000,
    "context": 8192,
    "layers": 128,
    "heads": 128,
    "width": 8192,
    "hidden": 65_536,
}


class Size(NamedTuple):
    layers: int
    heads: int
    width: int


SIZES = {
    "nano": Size(1, 2, 32),
    "micro": Size(2, 4, 64),
    "flat": Size(1, 4, 88),
    "tiny": Size(4, 4, 128),
    "small": Size(6, 8, 256),
}


@dataclass(frozen=True)
class ModelConfig:
    vocab_size: int
    context: int
    layers: int
    heads: int
    width: int
    hidden: int  # the MLP's inner width
    dropout: float = 0.0
    activation: str = "gelu"
    tied: bool = False  # the output layer reuses the token embedding
    output_bias: bool = False
    copy_head: bool = False

    def __post_init__(self) -> None:
        for name, limit in LIMITS.items():
            value = getattr(self, name)
            if type(value) is not int or not 1 <= value <= limit:
                raise TinySQLError(f"{name} must be from 1 to {limit:,}, not {value!r}")
        if self.width % self.heads:
            raise TinySQLError(f"a width of {self.width} does not divide among {self.heads} heads")
        if not 0 <= self.dropout < 1:
            raise TinySQLError(f"dropout must be at least 0 and below 1, not {self.dropout}")
        if self.activation not in ACTIVATIONS:
            raise TinySQLError(f"activation must be one of {', '.join(ACTIVATIONS)}")
        if self.parameters > MAX_PARAMETERS:
            raise TinySQLError(
                f"a model of {self.parameters:,} parameters is past the limit of {MAX_PARAMETERS:,}"
            )

    @property
    def head_size(self) -> int:
        return self.width // self.heads

    @property
    def parameters(self) -> int:
        """Counted without building the model, so that an absurd one is refused at once."""
        width, vocabulary = self.width, self.vocab_size
        attention = 4 * width * (width + 1)
        mlp = 2 * width * self.hidden + self.hidden + width
        norm = 2 * width
        return (
            (vocabulary + self.context) * width
            + self.layers * (attention + mlp + 2 * norm)
            + norm
            + (0 if self.tied else vocabulary * width)
            + (vocabulary if self.output_bias else 0)
            + ((2 * COPY_HEAD_SIZE + 1) * (width + 1) if self.copy_head else 0)
        )
