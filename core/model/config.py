"""The shape of a transformer, its choice of pieces, and the five named sizes."""

import math
from dataclasses import dataclass
from typing import NamedTuple, get_type_hints

from core.errors import TinySQLError, converted

COPY_HEAD_SIZE = 32
LARGE = 10_000_000  # parameters: past this, a forward pass is worth sparing
WIDE = 5000  # tokens: past this, so are the logits where there is no target
CHOICES = {
    "activation": ("gelu", "gelu_tanh", "relu", "silu"),
    "positions": ("learned", "rotary", "none"),
    "norm": ("layer", "rms", "none"),
    "mlp": ("plain", "gated", "none"),
}
LIMITS = {
    "vocab_size": 1_000_000,
    "context": 8192,
    "layers": 128,
    "heads": 128,
    "width": 32_768,
    "hidden": 131_072,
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
    """The defaults are the plain GPT."""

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
    # Pieces that can be swapped, or left out.
    positions: str = "learned"
    norm: str = "layer"
    mlp: str = "plain"
    residual: bool = True
    # Finer points, in which other people's models differ.
    parallel: bool = False  # attention and the MLP read the same stream
    shared_heads: int = 1  # so many heads share each key and value
    head_width: int | None = None  # if not the width over the heads
    rotary_share: float = 1.0  # of each query and key is turned
    rotary_base: float = 10_000.0
    rotary_stretch: tuple[float, ...] = ()  # see `variants.frequencies`
    norm_eps: float = 1e-5
    biases: tuple[str, ...] = ("qkv", "out", "mlp", "norm")
    qk_norm: bool = False  # each head's queries and keys pass through an RMSNorm

    def __post_init__(self) -> None:
        for name, limit in LIMITS.items():
            value = getattr(self, name)
            if type(value) is not int or not 1 <= value <= limit:
                raise TinySQLError(f"{name} must be from 1 to {limit:,}, not {value!r}")
        for name, kind in _KINDS.items():  # other people's files reach here
            object.__setattr__(self, name, converted(getattr(self, name), kind, name))
        if not math.isfinite(self.rotary_share + self.rotary_base + self.norm_eps):
            raise TinySQLError("rotary_share, rotary_base and norm_eps must be finite")
        for name, options in CHOICES.items():
            if (choice := getattr(self, name)) not in options:
                raise TinySQLError(f"{name} must be one of {', '.join(options)}, not {choice}")
        if self.head_width is None and self.width % self.heads:
            raise TinySQLError(f"a width of {self.width} does not divide among {self.heads} heads")
        if self.shared_heads < 1 or self.heads % self.shared_heads or self.head_size < 1:
            raise TinySQLError(f"{self.heads} heads cannot share their keys and values evenly")
        if self.positions == "rotary" and not (
            self.rotary_dims % 2 == 0 < self.rotary_dims <= self.head_size
        ):
            raise TinySQLError(
                f"rotary positions turn channels in pairs, and {self.rotary_dims} is not even"
            )
        if not 0 <= self.dropout < 1:
            raise TinySQLError(f"dropout must be at least 0 and below 1, not {self.dropout}")

    @property
    def head_size(self) -> int:
        return self.head_width or self.width // self.heads

    @property
    def key_heads(self) -> int:
        return self.heads // self.shared_heads

    @property
    def rotary_dims(self) -> int:
        """How many of a head's channels rotary positions turn."""
        return int(self.head_size * self.rotary_share)

    @property
    def neurons(self) -> int:
        return 0 if self.mlp == "none" else self.hidden

    @property
    def is_large(self) -> bool:
        return self.parameters > LARGE

    @property
    def spares_logits(self) -> bool:
        return self.vocab_size > WIDE and not self.copy_head

    @property
    def has_mid(self) -> bool:
        """Whether there is a stream between attention and the MLP."""
        return self.mlp != "none" and not self.parallel

    @property
    def parameters(self) -> int:
        """Counted without building the model, so that an absurd one is refused at once."""
        width = self.width

        def linear(inputs: int, outputs: int, bias: str) -> int:
            return inputs * outputs + (outputs if bias in self.biases else 0)

        norm = 0 if self.norm == "none" else width
        if self.norm == "layer" and "norm" in self.biases:
            norm += width
        block = norm + linear(width, (self.heads + 2 * self.key_heads) * self.head_size, "qkv")
        block += linear(self.heads * self.head_size, width, "out")
        if self.qk_norm:
            block += 2 * self.head_size
        if self.mlp != "none":
            block += norm + linear(width, self.hidden, "mlp") + linear(self.hidden, width, "mlp")
        if self.mlp == "gated":
            block += linear(width, self.hidden, "mlp")
        count = self.vocab_size * width + self.layers * block + norm
        if self.positions == "learned":
            count += self.context * width
        if not self.tied:
            count += self.vocab_size * width
        if self.output_bias:
            count += self.vocab_size
        if self.copy_head:
            count += (2 * COPY_HEAD_SIZE + 1) * (width + 1)
        return count


_KINDS = get_type_hints(ModelConfig)
