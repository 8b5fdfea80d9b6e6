"""Every neuron of a layer, named for the fact that it tracks."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

from core.analysis.circuits.search import Circuit
from core.analysis.circuits.slopes import slopes_at
from core.analysis.concepts.collecting import ordinary
from core.analysis.concepts.naming import Name, coverage, names_for
from core.language_model import LanguageModel
from core.model.transformer import Transformer
from core.progress import Progress, part, reporting
from core.tasks.facts import facts_in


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
        known[layer] = NamedLayer(names_for(seen, fresh, records), coverage(fresh, records[1]))
    return known[layer]


def telling_neurons(
    lm: LanguageModel, found: Circuit, progress: Progress | None = None
) -> dict[str, str]:
    """For each MLP of a circuit: of its neurons whose names are true where it acts, the one that
    adds most to the token's lead.
    """
    mlps = [layer for layer in range(lm.config.layers) if f"L{layer} MLP" in found.gazes]
    if not (lm.task.grammar and mlps):
        return {}
    *ids, token, rival = map(lm.token_id, (*found.tokens, found.token, found.against))
    sites = {layer: f"L{layer}.mlp.neurons" for layer in mlps}
    slopes, seen = slopes_at(
        lm, ids, lambda logits: logits[token] - logits[rival], [*sites.values()]
    )
    facts, telling = [{}, *facts_in(lm.task, [*ids, token])], {}
    for layer in reporting(mlps, progress):
        site, at = sites[layer], found.gazes[f"L{layer} MLP"].at
        fired, added = seen[site][0, at].tolist(), (seen[site] * slopes[site])[0, at].tolist()
        true = {
            neuron: name.phrase
            for neuron, name in enumerate(name_neurons(lm, layer).names)
            if name and name.earned and name.applies(fired[neuron]) and added[neuron] > 0
            if facts[at].get(name.fact) == name.value
        }
        if true:
            best = max(true, key=added.__getitem__)
            telling[f"L{layer} MLP"] = f"neuron {best} fires when {true[best]}"
    return telling
