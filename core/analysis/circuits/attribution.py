"""Splitting a logit among the parts that add to the residual stream."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from core.analysis.reading import last_rows
from core.analysis.walk.lens import copy_head_note
from core.language_model import LanguageModel, Prompt, Token


@dataclass(frozen=True)
class Attribution:
    token: str
    logit: float
    parts: dict[str, float]  # in the order they join the stream; they sum to logit - mean_logit
    note: str | None
    mean_logit: float  # over the vocabulary
    against: str | None = None
    against_logit: float | None = None  # with a rival, the parts sum to logit - against_logit


@torch.no_grad()
def attribute(
    lm: LanguageModel, prompt: Prompt, token: Token, *, against: Token | None = None
) -> Attribution:
    """How much each part of the model adds directly to the token's logit after the prompt.

    The final stream is a sum of parts. Once the last norm's scale is known, everything after the
    sum is linear, so the logit splits the same way. What a part adds to every logit alike changes
    no probability, so each share is measured from its mean over the vocabulary, or from
    what it adds to the token that this one is set `against`.
    """
    model, index, final = lm.model, lm.token_id(token), lm.stream_sites[-1]
    own_logits = "copy.logits" if lm.config.copy_head else "logits"
    seen = last_rows(lm, prompt, 1, "L0.in", "*.attn.heads", "*.mlp.out", final, own_logits)
    vectors = {"embedding": seen["L0.in"][-1]}
    biases = torch.zeros(lm.config.width)
    for layer in range(lm.config.layers):
        for head, vector in enumerate(written_by_heads(lm, layer, seen)[:, -1]):
            vectors[f"L{layer} H{head}"] = vector
        if lm.config.neurons:
            vectors[f"L{layer} MLP"] = seen[f"L{layer}.mlp.out"][-1]
        if "out" in lm.config.biases:
            biases = biases * lm.config.residual + model.block(layer).attention.out.bias
    vectors["biases"] = biases
    if not lm.config.residual:  # each part's output replaces the stream, so only the last is in it
        last = f"L{lm.config.layers - 1} "
        kept = (f"{last}MLP",) if lm.config.neurons else (last, "biases")
        vectors = {name: vector * name.startswith(kept) for name, vector in vectors.items()}

    norm, stream = model.final_norm, seen[final][-1]
    rival = None if against is None else lm.token_id(against)
    bias = torch.zeros(len(lm.vocabulary)) if model.output_bias is None else model.output_bias
    (row, other_row), (own_bias, other_bias) = (
        (table[index], table.mean(0) if rival is None else table[rival])
        for table in (model.unembedding, bias)
    )
    shares = norm.passes_on(torch.stack([*vectors.values()]), stream) @ (row - other_row)
    parts = dict(zip(vectors, shares.tolist(), strict=True))
    constant = norm(torch.zeros_like(stream)) @ (row - other_row) + own_bias - other_bias
    parts["biases"] += constant.item()
    logits = seen[own_logits][-1]
    logit, mean = logits[index].item(), logits.mean().item()
    less = mean if rival is None else logits[rival].item()
    if lm.edits:  # an edit to the stream, or after it, is no part's doing
        parts["edits"] = logit - less - sum(parts.values())
    found = Attribution(lm.vocabulary[index], logit, parts, copy_head_note(lm), mean)
    if rival is None:
        return found
    return replace(found, against=lm.vocabulary[rival], against_logit=less)


def written_by_heads(lm: LanguageModel, layer: int, seen: dict[str, Tensor]) -> Tensor:
    """[H, T, C]: what each head adds to the stream, through its own slice of the projection."""
    slices = lm.model.block(layer).attention.out.matrix.view(lm.config.width, lm.config.heads, -1)
    return seen[f"L{layer}.attn.heads"] @ slices.permute(1, 2, 0)
