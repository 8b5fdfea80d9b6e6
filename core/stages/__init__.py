"""The stages of a model's life, a file for each. Nothing outside this folder names one.

Their defaults and words are needed before the first frame. So each imports torch, and whatever
needs torch, only in the methods that train.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from core.settings import Settings
from core.stages.fine_tune import FineTune
from core.stages.prefer import Prefer
from core.stages.pretrain import Pretrain
from core.stages.reward import Reward
from core.stages.watched import Watched
from core.stages.words import COMMON, Measure

if TYPE_CHECKING:
    from core.language_model import LanguageModel
    from core.stages.stage import Stage

# A run is of the first one whose flag is set.
STAGES: dict[str, type[Stage]] = {
    stage.name: stage for stage in (Prefer, Reward, FineTune, Pretrain, Watched)
}
MEASURES = COMMON | {name: one for stage in STAGES.values() for name, one in stage.measures.items()}
STAGE_SETTINGS = [
    *dict.fromkeys(n for s in reversed(STAGES.values()) for n in (s.flag, *s.takes) if n)
]
EVALUATED = ["pass_at_1", "pass_at_16", *(name for s in STAGES.values() for name in s.evaluated)]


def stage_of(settings: Settings) -> type[Stage]:
    return next(s for s in STAGES.values() if not s.flag or getattr(settings, s.flag) is not None)


def stage_of_model(lm: LanguageModel) -> type[Stage]:
    return STAGES.get(lm.base_model.stage, FineTune) if lm.base_model else Pretrain


def measure(name: str) -> Measure:
    """Any name may be in a log."""
    return MEASURES.get(name) or Measure(name.replace("_", " "))
