"""Inside an MLP: which neurons a token needed, and what one neuron responds to and says."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from core.analysis.circuits.contrast import with_defaults
from core.analysis.circuits.rerun import Rerun
from core.analysis.circuits.slopes import slopes_at
from core.analysis.concepts.collecting import collect
from core.language_model import LanguageModel, Prompt, Token
from core.model.parts import MLP, Part
from core.model.transformer import Transformer
from core.progress import Progress
from core.tasks.task import Task

SHORTLIST = 24  # of those that fired most, and as many that a gradient says should matter
CONTEXTS, CONTEXT_LENGTH, TOKENS_LISTED = 24, 12, 12
MORE_INPUT = 5  # times as much ordinary input as names a head: a neuron fires more rarely
FEWEST_CASES, AGREEMENT = 10, 0.8
Votes = list[tuple[str, float]]


@dataclass(frozen=True)
class NeuronEffect:
    layer: int
    neuron: int
    activation: float  # at the last position
    effect: float  # the logit difference lost when it is zeroed, at every position


@dataclass(frozen=True)
class Context:
    tokens: list[str]  # the neuron fired on the last of them
    activation: float


@dataclass(frozen=True)
class NeuronProfile:
    contexts: list[Context]
    promotes: list[tuple[str, float]]  # about what one unit of it adds directly to each logit
    suppresses: list[tuple[str, float]]
    label: str | None  # None unless it both fires mostly there, and mostly fires there
    precision: float  # of the likeliest label: the share of its strong firings that are there
    recall: float  # the share of such places in which it fires strongly
    positions: int  # of ordinary input, on which all this was measured


def neuron_effects(
    lm: LanguageModel,
    prompt: Prompt,
    token: Token,
    *,
    against: Token | None = None,
    layer: int | None = None,
    progress: Progress | None = None,
) -> list[NeuronEffect]:
    """Those that fired most or mattered most, in all layers or one; the largest effect first."""
    ids, index, hidden = lm.window(prompt), lm.token_id(token), lm.config.neurons
    if not hidden:
        return []
    rival = (
        with_defaults(lm, ids, index, None, None)[2] if against is None else lm.token_id(against)
    )
    sites = [f"L{at}.mlp.neurons" for at in range(lm.config.layers)]
    slopes, seen = slopes_at(lm, ids, lambda logits: logits[index] - logits[rival], sites)
    activations = torch.cat(list(seen.values()))  # [layers, T, hidden]
    fired = activations[:, -1].flatten()
    guessed = (activations * torch.cat(list(slopes.values()))).sum(1).flatten()
    count = min(SHORTLIST, hidden)
    among = 1 if layer is None else torch.arange(len(fired)) // hidden == layer
    tops = (((values.abs() + 1) * among).topk(count).indices for values in (fired, guessed))
    chosen = sorted({at for top in tops for at in top.tolist()})
    parts, rerun = [Part(at // hidden, MLP, at % hidden) for at in chosen], Rerun(lm, ids)
    lost = rerun.logits - rerun.each(
        [[one] for one in parts], lambda one: [lm.edit_for(one.off("zero"))], progress
    )
    effects = [
        NeuronEffect(at // hidden, at % hidden, fired[at].item(), (row[index] - row[rival]).item())
        for at, row in zip(chosen, lost, strict=True)
    ]
    return sorted(effects, key=lambda found: -abs(found.effect))


@torch.no_grad()
def describe_neuron(
    lm: LanguageModel, layer: int, neuron: int, *, progress: Progress | None = None
) -> NeuronProfile:
    """Measured on ordinary input: fresh records of the grammar, or else the model's own writing."""
    Part(layer, MLP, neuron).check(lm.config)
    inputs = lm.ordinary_inputs(MORE_INPUT, progress)
    values = _on_ordinary_input(lm.model, lm.task, layer)[:, neuron]
    places = [(ids, at) for ids in inputs for at in range(1, len(ids))]
    promotes, suppresses = votes_of(lm, lm.model.block(layer).mlp_down.matrix[:, neuron], inputs[0])
    return NeuronProfile(
        strongest_contexts(lm, places, values),
        promotes,
        suppresses,
        *_label(lm, places, values),
        len(places),
    )


def strongest_contexts(
    lm: LanguageModel, places: Sequence[tuple[Sequence[int], int]], values: Tensor
) -> list[Context]:
    contexts: dict[tuple[int, ...], float] = {}
    for place in values.abs().argsort(descending=True).tolist():
        ids, at = places[place]
        context = tuple(ids[max(0, at + 1 - CONTEXT_LENGTH) : at + 1])
        contexts.setdefault(context, values[place].item())
        if len(contexts) == CONTEXTS:
            break
    return [Context([lm.vocabulary[i] for i in ids], value) for ids, value in contexts.items()]


@torch.no_grad()
def votes_of(lm: LanguageModel, direction: Tensor, prompt: Sequence[int]) -> tuple[Votes, Votes]:
    """The tokens whose logits it raises most, and lowers most, at the end of an ordinary prompt."""
    typical = lm.intact.read(prompt, lm.stream_sites[-1])[lm.stream_sites[-1]][-1]
    pushes = lm.model.unembedding @ lm.model.final_norm.passes_on(direction, typical)
    pushes -= pushes.mean()
    promotes, suppresses = (
        [
            (lm.vocabulary[token], pushes[token].item())
            for token in pushes.topk(min(TOKENS_LISTED, len(pushes)), largest=top).indices.tolist()
        ]
        for top in (True, False)
    )
    return promotes, suppresses


@lru_cache(maxsize=2)
def _on_ordinary_input(model: Transformer, task: Task, layer: int) -> Tensor:
    """[positions, hidden], less each input's first token, whose numbers are like no other's."""
    lm, site = LanguageModel(model, task), f"L{layer}.mlp.neurons"
    return torch.cat([rows[1:] for rows in collect(lm, lm.ordinary_inputs(MORE_INPUT), site)])


def _label(
    lm: LanguageModel, places: Sequence[tuple[Sequence[int], int]], values: Tensor
) -> tuple[str | None, float, float]:
    """A strong firing is one above half of the neuron's strongest."""
    words = lm.vocabulary
    strong = (values.abs() > values.abs().max() / 2).tolist() if len(values) else []
    kinds = {token: kind for kind, tokens in lm.task.groups.items() for token in tokens}
    seen: Counter[str] = Counter()
    fired: Counter[str] = Counter()
    for (ids, at), is_strong in zip(places, strong, strict=True):
        here, before = words[ids[at]], words[ids[at - 1]]
        labels = f"on {here}", f"on {kinds[ids[at]]}", f"after {before}", f"on {before} {here}"
        seen.update(labels)
        fired.update(labels if is_strong else ())
    total = sum(strong)
    shares = {name: (count / total, count / seen[name]) for name, count in fired.items()}
    if not shares:
        return None, 0.0, 0.0
    best = max(shares, key=lambda name: min(shares[name]))
    earned = min(shares[best]) >= AGREEMENT and fired[best] >= FEWEST_CASES
    return f"fires {best}" if earned else None, *shares[best]
