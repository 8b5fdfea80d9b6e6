"""A small GPT that can be opened up. `__all__` is the public API; the rest may change.

Names load on first use, so that importing `core` does not wait for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from core.analysis.circuits.attribution import attribute
    from core.analysis.circuits.patching import patch, sweep_heads
    from core.analysis.circuits.search import circuit
    from core.analysis.concepts.collecting import collect
    from core.analysis.concepts.heads import name_heads
    from core.analysis.concepts.neurons import describe_neuron, neuron_effects
    from core.analysis.walk.lens import logit_lens
    from core.analysis.walk.vectors import neighbours, query_key
    from core.errors import TinySQLError
    from core.language_model import LanguageModel
    from core.model.sampling_options import Sampling
    from core.model.sites import Edit
    from core.runs.concepts import features, probe
    from core.runs.loading import load, snapshots
    from core.runs.notebook import train
    from core.runs.report import evaluate
    from core.runs.timeline import across_training, gradient_norms
    from core.trace import Trace

__all__ = [
    "Edit",
    "LanguageModel",
    "Sampling",
    "TinySQLError",
    "Trace",
    "across_training",
    "attribute",
    "circuit",
    "collect",
    "describe_neuron",
    "evaluate",
    "features",
    "gradient_norms",
    "load",
    "logit_lens",
    "name_heads",
    "neighbours",
    "neuron_effects",
    "patch",
    "probe",
    "query_key",
    "snapshots",
    "sweep_heads",
    "train",
]

_HOMES = (
    "errors",
    "model.sampling_options",
    "model.sites",
    "trace",
    "analysis.concepts.collecting",
    "language_model",
    "runs.loading",
    "runs.timeline",
    "analysis.concepts.heads",
    "analysis.walk.lens",
    "analysis.circuits.attribution",
    "analysis.walk.vectors",
    "analysis.circuits.patching",
    "analysis.circuits.search",
    "analysis.concepts.neurons",
    "runs.report",
    "runs.concepts",
    "runs.notebook",
)


def __getattr__(name: str) -> object:
    for home in _HOMES if name in __all__ else ():
        if hasattr(module := import_module(f"core.{home}"), name):
            return getattr(module, name)
    raise AttributeError(f"module 'core' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
