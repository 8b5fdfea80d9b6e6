"""A small GPT that can be opened up. `__all__` is the public API; the rest may change.

Names load on first use, so that importing `core` does not wait for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from core.analysis.heads import name_heads
    from core.analysis.inside import attribute, logit_lens, neighbours, query_key
    from core.analysis.interventions import patch, sweep_heads
    from core.analysis.report import evaluate
    from core.errors import TinySQLError
    from core.language_model import LanguageModel
    from core.loading import load, snapshots
    from core.model.sampling_options import Sampling
    from core.timeline import across_training, gradient_norms
    from core.trace import Trace

__all__ = [
    "LanguageModel",
    "Sampling",
    "TinySQLError",
    "Trace",
    "across_training",
    "attribute",
    "evaluate",
    "gradient_norms",
    "load",
    "logit_lens",
    "name_heads",
    "neighbours",
    "patch",
    "query_key",
    "snapshots",
    "sweep_heads",
]

_HOMES = (
    "errors",
    "model.sampling_options",
    "trace",
    "language_model",
    "loading",
    "timeline",
    "analysis.heads",
    "analysis.inside",
    "analysis.interventions",
    "analysis.report",
)


def __getattr__(name: str) -> object:
    for home in _HOMES if name in __all__ else ():
        if hasattr(module := import_module(f"core.{home}"), name):
            return getattr(module, name)
    raise AttributeError(f"module 'core' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
