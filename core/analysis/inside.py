"""Reading the model's insides: the logit lens, attribution, query·key products and embeddings."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from core.errors import TinySQLError
from core.language_model import LanguageModel, Prompt, Token
from core.model.probe import Activation

WITHOUT_COPY_HEAD = "Leaves out the copy head, which mixes in its own guess after the last layer."


@dataclass(frozen=True, eq=False)
class Lens:
    tokens: list[str]
    probs: Tensor  # [the embedding, then after each layer; position; V]
    note: str | None


@dataclass(frozen=True)
class Attribution:
    token: str
    logit: float
    parts: dict[str, float]  # in the order they join the stream; they sum to logit - mean_logit
    note: str | None
    mean_logit: float  # over the vocabulary


@dataclass(frozen=True)
class QueryKey:
    """One attention cell, dimension by dimension."""

    query: list[float]
    key: list[float]
    products: list[float]
    score: float  # the products' sum, over the root of their number
    weight: float  # the score's share, after softmax over the keys the query can see


@torch.no_grad()
def logit_lens(lm: LanguageModel, prompt: Prompt, last: int | None = None) -> Lens:
    """What the model would predict if it stopped after each layer, at the `last` few positions."""
    ids = lm.window(prompt)
    shown = slice(-last if last else 0, None)
    streams = torch.cat(_activations(lm, ids, "residual")["residual"])[:, shown]
    probs = lm.model.unembed(lm.model.final_norm(streams)).softmax(-1)  # each normalised afresh
    return Lens([lm.vocabulary[index] for index in ids[shown]], probs, _note(lm))


@torch.no_grad()
def attribute(lm: LanguageModel, prompt: Prompt, token: Token) -> Attribution:
    """How much each part of the model adds directly to the token's logit after the prompt.

    The final stream is a sum of parts. Once the last LayerNorm's scale is known, everything after
    the sum is linear, so the logit splits the same way. What a part adds to every logit alike
    changes no probability, so each share is measured from its mean over the vocabulary.
    """
    model, index = lm.model, lm.token_id(token)
    seen = _activations(lm, lm.window(prompt), "residual", "head_outputs", "mlp")
    weights = model.state_dict()
    vectors = {"embedding": seen["residual"][0][0, -1]}
    biases = torch.zeros(lm.config.width)
    for layer in range(lm.config.layers):
        out = f"blocks.{layer}.attention.out"
        slices = weights[f"{out}.weight"].chunk(lm.config.heads, dim=1)
        for head, output in enumerate(seen["head_outputs"][layer][0, :, -1]):
            vectors[f"L{layer} H{head}"] = slices[head] @ output
        vectors[f"L{layer} MLP"] = seen["mlp"][layer][0, -1]
        biases += weights[f"{out}.bias"]
    vectors["biases"] = biases

    norm, final = model.final_norm, seen["residual"][-1][0, -1]
    centred = model.unembedding[index] - model.unembedding.mean(0)
    direction = centred * norm.weight / (final.var(correction=0) + norm.eps).sqrt()
    parts = {name: float((vector - vector.mean()) @ direction) for name, vector in vectors.items()}
    constant, logits = model.unembed(norm.bias), model.unembed(norm(final))
    parts["biases"] += (constant[index] - constant.mean()).item()
    return Attribution(
        lm.vocabulary[index], logits[index].item(), parts, _note(lm), logits.mean().item()
    )


def query_key(lm: LanguageModel, prompt: Prompt, layer: int, head: int, key: int) -> QueryKey:
    """Why the prompt's last token attends as it does to the token at position `key`."""
    ids = lm.window(prompt)
    lm.check_head(layer, head)
    if not 0 <= key < len(ids):
        raise TinySQLError(f"the last token can see positions 0 to {len(ids) - 1}, not {key}")
    names: tuple[Activation, ...] = ("queries", "keys", "attention")
    if layer == lm.config.layers:
        names, layer = ("copy_queries", "copy_keys", "copy_attention"), 0
    seen = _activations(lm, ids, *names)
    queries, keys, weights = (seen[name][layer][0, head] for name in names)
    products = queries[-1] * keys[key]
    score = products.sum().item() / math.sqrt(len(products))
    return QueryKey(
        queries[-1].tolist(), keys[key].tolist(), products.tolist(), score, weights[-1, key].item()
    )


@torch.no_grad()
def neighbours(lm: LanguageModel, token: Token, count: int = 10) -> list[tuple[str, float]]:
    """The tokens whose embeddings point most nearly the same way, with their cosines."""
    embeddings, index = lm.model.token_embedding, lm.token_id(token)
    lengths = embeddings.norm(dim=1).clamp(min=1e-12)
    cosines = embeddings @ embeddings[index] / (lengths * lengths[index])
    cosines[index] = -math.inf
    nearest = cosines.topk(min(count, len(cosines) - 1)).indices.tolist()
    return [(lm.vocabulary[other], cosines[other].item()) for other in nearest]


def _activations(
    lm: LanguageModel, ids: list[int], *names: Activation
) -> dict[Activation, list[Tensor]]:
    probe = lm.probe(keep=names)
    lm.run(torch.tensor([ids]), probe, last_only=True)
    return probe.seen


def _note(lm: LanguageModel) -> str | None:
    return WITHOUT_COPY_HEAD if lm.config.copy_head else None
