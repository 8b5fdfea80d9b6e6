"""Every number that a run needs. It is stored, so a later release resumes it as it began."""

import math
import random
from dataclasses import dataclass
from itertools import count
from typing import Literal, NamedTuple

# Strides of this share of the data never land in one place twice, and soon reach all parts.
GOLDEN = (5**0.5 - 1) / 2


class Pace(NamedTuple):
    steps: int
    batch: int
    lr: float


@dataclass(frozen=True)
class Tuning:
    """The fast recipe's numbers, found by search. docs/figures.md says on which seeds."""

    # Rates, as multiples of AdamW's.
    muon_rate: float
    embedding_rate: float
    output_rate: float
    momentum: float
    betas: tuple[float, float]
    decay: float
    # Shares of the run: the rate climbs until `warm_up`, and falls to zero from `hold` on.
    warm_up: float
    hold: float
    # The spread of the first weights. Those of the matrices are over the root of the width.
    token_spread: float = 0.29
    position_spread: float = 0.21
    reading_spread: float = 0.6  # matrices that read the residual stream
    writing_spread: float = 0.23  # matrices that add to it
    narrowest: int = 0  # below this width, changing to bfloat16 costs more than it saves


@dataclass(frozen=True)
class Watching:
    """How closely a run is watched. None of this changes the weights."""

    snapshots: tuple[int, ...]  # the steps that are kept
    scores: tuple[int, ...]  # those that are scored
    score_every: int | None  # and then any that this divides
    validation_batches: int
    halved: bool  # whether snapshots between the first and the last are kept as float16
    keeps_start: bool  # whether step 0 stays when the run has finished


@dataclass(frozen=True)
class Plan:
    stage: str
    recipe: str
    steps: int
    batch: int
    rate: float  # AdamW's peak. The other rates are multiples of it, so --lr moves them all
    clip: float
    seed: int
    decay: float | None  # of the weights; by default each optimizer's own
    tuning: Tuning | None  # None for the published recipe, which has nothing to tune
    optimizer: Literal["muon", "adamw"]
    length_bands: int  # at least. Questions of like length share a batch, to save padding
    device: str
    threads: int | None
    watching: Watching
    # With a base model.
    base_model: str | None = None  # its name, which is only ever shown
    own_writing: bool = False  # whether that stands in for its data
    replay: float = 0.0  # the share of each batch that is that data
    reward: str | None = None  # its name
    beta: float = 0.0  # how firmly the model is held to the base model
    group: int = 1  # answers to each prompt
    prompts_in_turn: bool = True  # or else they are drawn by lot
    records: int = 0  # in a file that is read in turn: each once, before any is read again

    def places(self, numbers: range) -> list[float]:
        """How far along the data the run's examples of these numbers lie, from 0 to 1."""
        start = random.Random(self.seed).random()
        if not (size := self.records):
            return [(start + number * GOLDEN) % 1 for number in numbers]
        stride = next(n for n in count(round(GOLDEN * size)) if math.gcd(n, size) == 1)
        return [(int(start * size) + number * stride + 0.5) % size / size for number in numbers]

    def replayed_by(self, step: int) -> int:
        """How many of the examples so far were the base model's."""
        return round(step * (self.replay * self.batch))
