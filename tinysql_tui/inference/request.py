"""What the model is asked to run on."""

from typing import NamedTuple

from core.model.parts import Knockout
from core.model.sampling_options import Sampling


class ModelRef(NamedTuple):
    checkpoint: str
    step: int | None = None  # None follows the newest weights


class Request(NamedTuple):
    model: ModelRef
    tokens: tuple[int, ...]
    cursor: int
    sampling: Sampling
    knockouts: tuple[Knockout, ...]
    pinned: ModelRef | None
