"""Comparing vectors: a query with a key, and one token's embedding with the others'."""

import math
from dataclasses import dataclass

import torch

from core.analysis.reading import last_rows
from core.errors import TinySQLError
from core.language_model import LanguageModel, Prompt, Token


@dataclass(frozen=True)
class QueryKey:
    """One attention cell, dimension by dimension."""

    query: list[float]
    key: list[float]
    products: list[float]
    score: float  # the products' sum, over the root of their number
    weight: float  # the score's share, after softmax over the keys the query can see


def query_key(lm: LanguageModel, prompt: Prompt, layer: int, head: int, key: int) -> QueryKey:
    """Why the prompt's last token attends as it does to the token at position `key`."""
    ids = lm.window(prompt)
    lm.check_head(layer, head)
    if not 0 <= key < len(ids):
        raise TinySQLError(f"the last token can see positions 0 to {len(ids) - 1}, not {key}")
    names = [f"{lm.attention_site(layer)}.{name}" for name in ("q", "k", "weights")]
    seen = last_rows(lm, ids, 1, *names)
    queries, keys, weights = (seen[name][head] for name in names)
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
