"""Every neuron of a layer, named for the fact that it tracks."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

from core.analysis.concepts.collecting import ordinary
from core.analysis.concepts.naming import Name, coverage, names_for
from core.language_model import LanguageModel
from core.model.transformer import Transformer
from core.progress import Progress, part


class NamedLayer(NamedTuple):
    names: list[Name | None]
    coverage: float | None


_NAMED: WeakKeyDictionary[Transformer, dict[int, NamedLayer]] = WeakKeyDictionary()


def name_neurons(lm: LanguageModel, layer: int, progress: Progress | None = None) -> NamedLayer:
    """Of the intact model."""
    if layer not in (known := _NAMED.setdefault(lm.model, {})):
        records, site = ordinary(lm, part(progress, 0, 0.3)), f"L{layer}.mlp.neurons"
        (seen,) = records[0].read(lm.intact, [site], part(progress, 0.3, 0.6))
        (fresh,) = records[1].read(lm.intact, [site], part(progress, 0.6, 0.9))
        fresh, facts = fresh[records[1].unseen], (records[0].facts, records[1].unseen_facts)
        known[layer] = NamedLayer(names_for(seen, fresh, facts), coverage(fresh, facts[1]))
    return known[layer]
