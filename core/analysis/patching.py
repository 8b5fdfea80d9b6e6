"""Changing one thing inside the model to see what it was for."""

from dataclasses import dataclass

import torch

from core.analysis.vectors import neighbours
from core.errors import TinySQLError
from core.language_model import LanguageModel, Prompt, Token
from core.model.parts import Mode
from core.model.sites import Edit
from core.progress import Progress, reporting

TOKENS_AT_ONCE = 512
FARTHEST_CHANGE = 12  # tokens from the end: each one after the change costs a pass for every layer


@dataclass(frozen=True)
class HeadEffect:
    layer: int
    head: int
    before: float  # the token's probability
    after: float  # the same, with this head switched off


@dataclass(frozen=True)
class Patching:
    """What happens to `token` when one place in the residual stream is taken from `other`."""

    tokens: list[str]
    other: list[str]
    token: str
    p: float  # on the prompt as it is
    p_other: float  # on the other prompt
    patched: list[list[float]]  # [the embedding, then after each layer][position]


def sweep_heads(
    lm: LanguageModel,
    prompt: Prompt,
    token: Token,
    mode: Mode = "zero",
    *,
    progress: Progress | None = None,
) -> list[HeadEffect]:
    """Switch off each head in turn. The head that the token needs most comes first."""
    ids, index = lm.window(prompt), lm.token_id(token)
    before = lm.next_probs(ids)[index].item()
    effects = [
        HeadEffect(layer, head, before, lm.without(layer, head, mode).next_probs(ids)[index].item())
        for layer, head in reporting(lm.heads, progress)
    ]
    return sorted(effects, key=lambda effect: effect.after)


def patch(
    lm: LanguageModel,
    prompt: Prompt,
    other: Prompt,
    token: Token,
    *,
    progress: Progress | None = None,
) -> Patching:
    """Patch each (layer, position) in turn, between two prompts that differ in one token."""
    ids, other_ids, index = lm.window(prompt), lm.window(other), lm.token_id(token)
    if len(ids) != len(other_ids):
        raise TinySQLError(
            f"patching needs prompts of one length, not of {len(ids)} and {len(other_ids)} tokens"
        )
    changed = [at for at, pair in enumerate(zip(ids, other_ids, strict=True)) if pair[0] != pair[1]]
    if len(changed) != 1:
        raise TinySQLError(
            f"the prompts must differ in one token, and these differ in {len(changed)}"
        )

    patcher = Patcher(lm, ids, other_ids)
    p = lm.next_probs(ids)[index].item()
    # Before the changed token the two streams are the same, so patching there does nothing.
    places = torch.eye(len(ids), dtype=torch.bool)[changed[0] :]
    chunks = torch.split(places, max(1, TOKENS_AT_ONCE // len(ids)))
    patched = [[p] * changed[0] for _ in range(lm.config.layers + 1)]
    jobs = [(layer, chunk) for layer in range(len(patched)) for chunk in chunks]
    for layer, chunk in reporting(jobs, progress):
        patched[layer] += patcher.next_probs(layer, chunk)[:, index].tolist()
    words, other_words = ([lm.vocabulary[i] for i in some] for some in (ids, other_ids))
    p_other = lm.next_probs(other_ids)[index].item()
    return Patching(words, other_words, lm.vocabulary[index], p, p_other, patched)


def similar_prompt(lm: LanguageModel, prompt: Prompt) -> list[int]:
    """One token apart: in a query, another first column; in a text, an early token's neighbour."""
    ids, truth = lm.window(prompt), lm.task.truth
    first = 1 if lm.task.tokenizer.stop is None else 2
    at = min(len(ids) - 1, first if truth else max(first, len(ids) - 1 - FARTHEST_CHANGE))
    words = [lm.vocabulary[index] for index in ids]
    candidates = [word for word, _ in neighbours(lm, ids[at], 1)] or [words[at]]
    if truth and at:
        options = truth.next(tuple(words[1:at])) or {}
        fitting = (w for w in options if truth.next((*words[1:at], w, *words[at + 1 :])))
        candidates = [word for word in fitting if word != words[at]] + candidates
    return [*ids[:at], lm.token_id(candidates[0]), *ids[at + 1 :]]


class Patcher:
    def __init__(self, lm: LanguageModel, ids: list[int], other: list[int]) -> None:
        self._lm, self._ids = lm, torch.tensor([ids, other])
        self._theirs = lm.read(other, *lm.stream_sites)

    def next_probs(self, layer: int, places: torch.Tensor) -> torch.Tensor:
        """[B, V], with the stream into `layer` taken from the other prompt at `places` [B, T]."""
        lm, site = self._lm, self._lm.stream_sites[layer]
        own = Edit("embed.token", "replace", value=lm.model.token_embedding[self._ids[0]])
        patch = Edit(site, "replace", value=self._theirs[site], where=places[..., None])
        ids = torch.where(places, self._ids[1], self._ids[0])  # what a copy head finds there
        return lm.run(ids, lm.sites(edits=[own, patch]), last=1)[:, 0].softmax(-1)
