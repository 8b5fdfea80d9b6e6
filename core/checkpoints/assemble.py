"""Putting weights from any file into the one model class."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from torch import Tensor

from core.checkpoints.header import damaged
from core.errors import TinySQLError
from core.model.config import ModelConfig
from core.model.sharing import model_holding
from core.model.transformer import Transformer
from core.tasks.task import Task


def check_fits(
    path: Path, config: ModelConfig, bytes_a_weight: int, files: Sequence[Path] = ()
) -> None:
    """Refuse a file that claims more weights than it could hold, before any are allocated."""
    size = sum(file.stat().st_size for file in files or [path])
    if config.parameters * bytes_a_weight > size:
        raise damaged(
            path,
            f"it is truncated, or wrongly claims {config.parameters:,} parameters"
            f" in {size:,} bytes",
        )


def renamed(weights: Mapping[str, Tensor], names: Mapping[str, str]) -> dict[str, Tensor]:
    """Each of `names` is replaced where it begins a name, or follows a dot."""
    pattern = re.compile(rf"(?<![^.])(?:{'|'.join(map(re.escape, names))})")
    return {pattern.sub(lambda match: names[match[0]], name): w for name, w in weights.items()}


def tied_as_stored(config: ModelConfig, weights: dict[str, Tensor]) -> ModelConfig:
    """As in transformers: either copy of tied weights serves, and two that differ are not tied."""
    if not config.tied or not isinstance(head := weights.get("output_weight"), Tensor):
        return config
    embedding = weights.setdefault("token_embedding", head)
    return replace(config, tied=isinstance(embedding, Tensor) and head.equal(embedding))


def assemble(
    path: Path, config: ModelConfig, weights: Mapping[str, Tensor], task: Task
) -> Transformer:
    vocabulary = task.tokenizer.vocabulary
    if len(vocabulary) != config.vocab_size or not all(type(t) is str and t for t in vocabulary):
        raise damaged(path, f"its vocabulary is not {config.vocab_size:,} tokens")
    model = Transformer(config)
    for name, expected in model.state_dict().items():
        found = weights.get(name)
        if not isinstance(found, Tensor) or found.shape != expected.shape:
            raise damaged(path, f"it has no {name} of shape {list(expected.shape)}")
        # A copy, since it may be mapped from a file that somebody will yet replace.
        if not expected.copy_(found).sum().isfinite():
            raise _not_finite(path, name)
    return model.eval().requires_grad_(False)


def with_adapter(
    path: Path, model: Transformer, adapter: Mapping[str, Tensor], config: ModelConfig | None = None
) -> Transformer:
    """Another model, which shares this one's weights."""
    weights = model.state_dict()
    for name in {name.rpartition(".")[0] for name in adapter}:
        a, b = adapter.get(f"{name}.lora_a"), adapter.get(f"{name}.lora_b")
        matrix = weights.get(f"{name}.weight")
        if a is None or b is None or matrix is None or not a.ndim == b.ndim == matrix.ndim == 2:
            raise damaged(path, f"its adapter for {name} is not a pair of matrices for one of ours")
        if (len(b), a.shape[1]) != matrix.shape or b.shape[1] != len(a):
            raise damaged(path, f"its adapter for {name} is not of the model's shape")
        if not (a.sum() + b.sum()).isfinite():
            raise _not_finite(path, f"the adapter for {name}")
    return model_holding(config or model.config, {**weights, **adapter})


def _not_finite(path: Path, name: str) -> TinySQLError:
    return TinySQLError(
        f"{path} holds weights that are not finite (NaN or infinity, in {name}), as when training"
        " has diverged. Open an earlier checkpoint, or train again at a lower rate."
    )
