"""Splitting a logit among the parts that add to the residual stream."""

from dataclasses import dataclass

import torch
from torch import Tensor

from core.analysis.lens import copy_head_note
from core.language_model import LanguageModel, Prompt, Token


@dataclass(frozen=True)
class Attribution:
    token: str
    logit: float
    parts: dict[str, float]  # in the order they join the stream; they sum to logit - mean_logit
    note: str | None
    mean_logit: float  # over the vocabulary


@torch.no_grad()
def attribute(lm: LanguageModel, prompt: Prompt, token: Token) -> Attribution:
    """How much each part of the model adds directly to the token's logit after the prompt.

    The final stream is a sum of parts. Once the last norm's scale is known, everything after the
    sum is linear, so the logit splits the same way. What a part adds to every logit alike changes
    no probability, so each share is measured from its mean over the vocabulary.
    """
    model, index, final = lm.model, lm.token_id(token), lm.stream_sites[-1]
    seen = lm.read(prompt, "L0.in", "*.attn.heads", "*.mlp.out", final)
    vectors = {"embedding": seen["L0.in"][-1]}
    biases = torch.zeros(lm.config.width)
    for layer in range(lm.config.layers):
        for head, vector in enumerate(written_by_heads(lm, layer, seen)[:, -1]):
            vectors[f"L{layer} H{head}"] = vector
        vectors[f"L{layer} MLP"] = seen[f"L{layer}.mlp.out"][-1]
        biases += model.block(layer).attention.out.bias
    vectors["biases"] = biases

    norm, stream = model.final_norm, seen[final][-1]
    centred = model.unembedding[index] - model.unembedding.mean(0)
    direction = centred * norm.weight / (stream.var(correction=0) + norm.eps).sqrt()
    parts = {name: float((vector - vector.mean()) @ direction) for name, vector in vectors.items()}
    constant, logits = model.unembed(norm.bias), model.unembed(norm(stream))
    parts["biases"] += (constant[index] - constant.mean()).item()
    logit, mean = logits[index].item(), logits.mean().item()
    return Attribution(lm.vocabulary[index], logit, parts, copy_head_note(lm), mean)


def written_by_heads(lm: LanguageModel, layer: int, seen: dict[str, Tensor]) -> Tensor:
    """[H, T, C]: what each head adds to the stream, through its own slice of the projection."""
    slices = lm.model.block(layer).attention.out.weight.view(lm.config.width, lm.config.heads, -1)
    return seen[f"L{layer}.attn.heads"] @ slices.permute(1, 2, 0)
