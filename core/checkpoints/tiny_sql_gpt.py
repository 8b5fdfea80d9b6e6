"""Tiny SQL GPT's `.pt` files."""

import math
from pathlib import Path
from typing import Any

from core.checkpoints.assemble import assemble, check_fits, renamed
from core.errors import TinySQLError
from core.language_model import LanguageModel
from core.model.config import ModelConfig
from core.tasks.sql.tokenizer import SQLTokenizer
from core.tasks.task import Task, builtin_task

RENAMES = {
    "tok_emb.weight": "token_embedding",
    "pos_emb.weight": "position_embedding",
    "lm_head.weight": "output_weight",
    "ln_f.": "final_norm.",
    "ln1.": "attention_norm.",
    "attn.qkv.": "attention.qkv.",
    "attn.proj.": "attention.out.",
    "ln2.": "mlp_norm.",
    "mlp.0.": "mlp_up.",
    "mlp.2.": "mlp_down.",
}


def read_tiny_sql_gpt(path: Path, stored: dict[str, Any]) -> LanguageModel:
    try:
        cfg, vocabulary = stored["cfg"], tuple(stored["itos"])
        sizes = [cfg[key] for key in ("vocab_size", "block_size", "n_layer", "n_head", "n_embd")]
        vocab_size, context, layers, heads, width = sizes
        config = ModelConfig(vocab_size, context, layers, heads, width, hidden=4 * int(width))
        weights = renamed(stored["state_dict"], RENAMES)
        losses = [
            {key: float(point[key]) for key in ("step", "train", "val")}
            for point in stored.get("history") or ()
        ]
        task = builtin_task()
        if vocabulary != task.tokenizer.vocabulary:
            task = Task(SQLTokenizer(vocabulary), [""])
    except (KeyError, TypeError, ValueError, IndexError, AttributeError, OverflowError):
        raise TinySQLError(
            f"{path} is a torch file, but not Tiny SQL GPT's, which has cfg, itos and"
            " state_dict, nor nanoGPT's"
        ) from None
    check_fits(path, config, bytes_a_weight=2)
    losses = [point for point in losses if all(map(math.isfinite, point.values()))]
    model = assemble(path, config, weights, task)
    return LanguageModel(model, task, recipe="classic", window_losses=losses)
