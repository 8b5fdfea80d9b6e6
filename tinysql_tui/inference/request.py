"""What the model is asked to run on."""

from typing import NamedTuple

from core.model.parts import Knockout
from core.model.sampling_options import Sampling

Lists = tuple[tuple[str, tuple[str, ...]], ...]  # each label, with its prompts


class ModelRef(NamedTuple):
    checkpoint: str
    step: int | None = None  # None follows the newest weights


class Push(NamedTuple):
    """Added to the stream at every token. It is towards a fact's value, a list, or a feature."""

    site: str
    strength: float
    direction: tuple[float, ...]  # at a strength of 1
    phrase: str
    fact: str | None = None
    value: str | None = None
    lists: Lists = ()
    feature: int | None = None


class Request(NamedTuple):
    model: ModelRef
    tokens: tuple[int, ...]
    cursor: int
    sampling: Sampling
    knockouts: tuple[Knockout, ...]
    pinned: ModelRef | None
    push: Push | None = None

    @property
    def altered(self) -> bool:
        return bool(self.knockouts or self.push)
