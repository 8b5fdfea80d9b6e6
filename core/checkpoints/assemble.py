"""Putting weights from any file into the one model class."""

from collections.abc import Mapping
from pathlib import Path

from torch import Tensor

from core.checkpoints.header import damaged
from core.model.config import ModelConfig
from core.model.transformer import Transformer
from core.tasks.task import Task


def check_fits(path: Path, config: ModelConfig, bytes_a_weight: int) -> None:
    """Refuse a file that claims more weights than it could hold, before any are allocated."""
    if config.parameters * bytes_a_weight > path.stat().st_size:
        raise damaged(
            path,
            f"it is truncated, or wrongly claims {config.parameters:,} parameters"
            f" in {path.stat().st_size:,} bytes",
        )


def assemble(
    path: Path, config: ModelConfig, weights: Mapping[str, Tensor], task: Task
) -> Transformer:
    vocabulary = task.tokenizer.vocabulary
    if len(vocabulary) != config.vocab_size or not all(type(t) is str and t for t in vocabulary):
        raise damaged(path, f"its vocabulary is not {config.vocab_size:,} tokens")
    model = Transformer(config)
    state = {}
    for name, expected in model.state_dict().items():
        found = weights.get(name)
        if not isinstance(found, Tensor) or found.shape != expected.shape:
            raise damaged(path, f"it has no {name} of shape {list(expected.shape)}")
        state[name] = found.float().contiguous()
        if not state[name].sum().isfinite():
            raise damaged(path, f"{name} holds numbers that are not finite")
    model.load_state_dict(state, assign=True)
    return model.eval().requires_grad_(False)
