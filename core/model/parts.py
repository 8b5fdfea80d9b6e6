"""Naming the parts of a model, and saying that one is switched off."""

import re
from typing import Literal, NamedTuple

from core.errors import TinySQLError
from core.model.config import ModelConfig

MLP: Literal["mlp"] = "mlp"
Mode = Literal["zero", "mean", "even"]
MODES: tuple[Mode, ...] = ("zero", "mean", "even")
_SPELLING = re.compile(
    r"l?(?P<layer>\d+)[. ](?:h?(?P<head>\d+)|mlp(?:[. ]n?(?P<neuron>\d+))?)(?:\.(?P<mode>\w+))?"
)


class Part(NamedTuple):
    """A head, an MLP, or one of its neurons. A copy head is numbered as if it were a last layer."""

    layer: int
    head: int | Literal["mlp"]
    neuron: int | None = None

    def name(self, config: ModelConfig) -> str:
        if self.layer == config.layers:
            return "copy head"
        if self.head != MLP:
            return f"L{self.layer} H{self.head}"
        return f"L{self.layer} MLP" + ("" if self.neuron is None else f" {self.neuron}")

    def output(self, config: ModelConfig) -> tuple[str, int | None]:
        """The site that holds what it puts out, and which unit of that site is its own."""
        if self.layer == config.layers:
            return "copy.gate", None
        if self.head != MLP:
            return f"L{self.layer}.attn.heads", int(self.head)
        return f"L{self.layer}.mlp.{'out' if self.neuron is None else 'neurons'}", self.neuron

    def check(self, config: ModelConfig) -> None:
        if self._replace(neuron=None) not in parts_of(config):
            which = "MLP" if self.head == MLP else f"head {self.head}"
            lack = "" if config.neurons else ", and no MLPs"
            raise TinySQLError(
                f"there is no {which} in layer {self.layer}: this model has layers 0 to"
                f" {config.layers - 1} and heads 0 to {config.heads - 1}{lack}"
            )
        if self.neuron is not None and (self.head != MLP or not 0 <= self.neuron < config.hidden):
            raise TinySQLError(
                f"there is no neuron {self.neuron}: each MLP has neurons 0 to {config.hidden - 1}"
            )

    def off(self, mode: Mode) -> "Knockout":
        """An MLP has no attention to make even, so it is held at its mean instead."""
        mode = "mean" if (self.head, mode) == (MLP, "even") else mode
        return Knockout(self.layer, self.head, mode, self.neuron)


class Knockout(NamedTuple):
    """`zero` drops a part's output, and `mean` holds it at its average on ordinary input.

    `even` spreads a head's attention evenly over what it can see.
    """

    layer: int
    head: int | Literal["mlp"]
    mode: Mode = "zero"
    neuron: int | None = None

    @property
    def part(self) -> Part:
        return Part(self.layer, self.head, self.neuron)

    @classmethod
    def parse(cls, text: str, mode: Mode = "zero") -> "Knockout":
        """From `1.2`, `1.mlp` or `1.mlp.37`, perhaps with a mode after it; or from a name."""
        match = _SPELLING.fullmatch(text.strip().lower())
        named = match and next((one for one in MODES if one == (match["mode"] or mode)), None)
        if not match or not named:
            raise TinySQLError(
                f"{text} names no part. A head is LAYER.HEAD, as in 1.2; an MLP is 1.mlp, and a"
                " neuron 1.mlp.37. Add .mean or, for a head, .even to do other than zero it."
            )
        neuron = int(match["neuron"]) if match["neuron"] else None
        return cls(int(match["layer"]), int(match["head"]) if match["head"] else MLP, named, neuron)


def parts_of(config: ModelConfig) -> list[Part]:
    """Every head and MLP, in the order they act."""
    parts = []
    for layer in range(config.layers):
        parts += [Part(layer, head) for head in range(config.heads)]
        if config.neurons:
            parts.append(Part(layer, MLP))
    if config.copy_head:
        parts.append(Part(config.layers, 0))
    return parts
