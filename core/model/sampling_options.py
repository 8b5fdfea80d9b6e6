"""The settings that reshape a distribution before a token is drawn from it."""

import math
from dataclasses import dataclass

from core.errors import TinySQLError

MAX_SEED = 2**63 - 1


@dataclass(frozen=True)
class Sampling:
    temperature: float = 0.8  # 0 always takes the likeliest token
    top_k: int = 0  # 0 is off
    top_p: float = 1.0  # 1 is off
    repetition_penalty: float = 1.0  # 1 is off

    def __post_init__(self) -> None:
        if not 0 <= self.temperature < math.inf:
            raise TinySQLError(f"temperature must be 0 or more, not {self.temperature}")
        if self.top_k < 0:
            raise TinySQLError(f"top-k must be 0 (off) or more, not {self.top_k}")
        if not 0 < self.top_p <= 1:
            raise TinySQLError(f"top-p must be above 0 and at most 1 (off), not {self.top_p}")
        if not 0.01 <= self.repetition_penalty <= 100:
            raise TinySQLError(
                f"the repetition penalty must be from 0.01 to 100, not {self.repetition_penalty}"
            )
