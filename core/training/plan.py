"""All that decides the weights, apart from the corpus."""

from dataclasses import dataclass

from core.model.config import ModelConfig

TUNING = 2  # which version of the fast recipe's numbers a new run takes


@dataclass(frozen=True)
class Plan:
    config: ModelConfig
    recipe: str
    steps: int
    batch: int
    rate: float  # AdamW's peak. A recipe's other rates are multiples of it, so --lr moves them all.
    clip: float
    seed: int
    decay: float | None = None  # of the weights; by default the recipe's own
    tuning: int = TUNING
    replay: float = 0.0  # the share of each batch that is a first model's own data
    beta: float = 0.0  # the weight of a reward run's KL penalty
    group: int = 1  # its tries at each prompt
    free_wording: bool = False  # whether the data is questions in many wordings
