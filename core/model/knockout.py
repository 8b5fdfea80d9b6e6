"""Naming a head that is switched off."""

from typing import Literal, NamedTuple

Mode = Literal["zero", "even"]


class Knockout(NamedTuple):
    """`zero` drops the head's output; `even` spreads its attention evenly over what it can see.

    A copy head is head 0 of the layer after the last.
    """

    layer: int
    head: int
    mode: Mode = "zero"
