"""How far fine-tuning has moved each part of a model, and how much of it could move."""

import math
from collections.abc import Iterable, Iterator

import torch
from torch import Tensor, nn

from core.language_model import LanguageModel
from core.model.layers import Linear
from core.model.sharing import adapter_of
from core.model.transformer import Transformer
from core.progress import Progress
from core.training.new_words import BY_WORD


@torch.no_grad()
def movement(
    lm: LanguageModel, base: LanguageModel, progress: Progress | None = None
) -> dict[str, float]:
    """For each part, the size of the change in its matrices over the size that they had.

    A size is the root of the sum of squares. New words have no earlier rows, so are left out.
    """
    words = lm.base_model.words if lm.base_model else base.config.vocab_size
    now, before, moved = _parts(lm.model, words), _parts(base.model, words), dict[str, float]()
    for name in now:
        change = size = 0.0
        for new, old in zip(now[name], before[name], strict=True):
            change += torch.dist(new, old).item() ** 2
            size += old.norm().item() ** 2
        if size:
            moved[name] = math.sqrt(change / size)
        if progress:
            progress(len(moved) / len(now))
    return moved


def trained_weights(lm: LanguageModel) -> tuple[int, int]:
    """How many are trained, of how many. With LoRA: the adapter, and the rows of any new words."""
    weights = lm.model.state_dict()
    adapter = sum(matrix.numel() for matrix in adapter_of(weights).values())
    total = lm.config.parameters + adapter
    if not adapter:
        return total, total
    words = lm.old_words
    return adapter + sum(
        weights[name][words:].numel() for name in BY_WORD if name in weights
    ), total


def _parts(model: Transformer, words: int) -> dict[str, Iterable[Tensor]]:
    embeddings = [model.token_embedding[:words]]
    if model.position_embedding is not None:
        embeddings.append(model.position_embedding)
    parts: dict[str, Iterable[Tensor]] = {"embeddings": embeddings}
    for layer in range(model.config.layers):
        block = model.block(layer)
        parts[f"L{layer} attention"] = _matrices(block.attention.modules())
        parts[f"L{layer} MLP"] = _matrices(block.children())
    if model.copy_head:
        parts["copy head"] = _matrices(model.copy_head.modules())
    parts["output"] = [model.unembedding[:words]]
    return parts


def _matrices(modules: Iterable[nn.Module]) -> Iterator[Tensor]:
    """One at a time, since each with an adapter has to be worked out."""
    for module in modules:
        if isinstance(module, nn.Linear):
            yield module.matrix if isinstance(module, Linear) else module.weight
