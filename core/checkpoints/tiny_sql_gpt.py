"""Tiny SQL GPT's `.pt` files."""

import math
import pickle
import warnings
import zipfile
from pathlib import Path
from typing import Any

import torch

from core.checkpoints.assemble import assemble, check_fits
from core.checkpoints.header import damaged
from core.errors import TinySQLError
from core.language_model import LanguageModel
from core.model.config import ModelConfig
from core.tasks.sql.tokenizer import SQLTokenizer
from core.tasks.task import Task, builtin_task

MAGIC = b"PK\x03\x04"
MAX_UNPACKED_BYTES = 1_000_000_000
RENAMES = {
    "tok_emb.weight": "token_embedding",
    "pos_emb.weight": "position_embedding",
    "lm_head.weight": "output_weight",
    "ln_f.": "final_norm.",
    ".ln1.": ".attention_norm.",
    ".attn.qkv.": ".attention.qkv.",
    ".attn.proj.": ".attention.out.",
    ".ln2.": ".mlp_norm.",
    ".mlp.0.": ".mlp_up.",
    ".mlp.2.": ".mlp_down.",
}


def read_tiny_sql_gpt(path: Path) -> LanguageModel:
    stored = _unpickle(path)
    try:
        cfg, vocabulary = stored["cfg"], tuple(stored["itos"])
        sizes = [cfg[key] for key in ("vocab_size", "block_size", "n_layer", "n_head", "n_embd")]
        vocab_size, context, layers, heads, width = sizes
        config = ModelConfig(vocab_size, context, layers, heads, width, hidden=4 * int(width))
        weights = {_rename(name): tensor for name, tensor in stored["state_dict"].items()}
        losses = [
            {key: float(point[key]) for key in ("step", "train", "val")}
            for point in stored.get("history") or ()
        ]
        task = builtin_task()
        if vocabulary != task.tokenizer.vocabulary:
            task = Task(SQLTokenizer(vocabulary), [""])
    except (KeyError, TypeError, ValueError, IndexError, AttributeError, OverflowError):
        raise TinySQLError(
            f"{path} is a torch file, but not Tiny SQL GPT's, which has cfg, itos and state_dict"
        ) from None
    check_fits(path, config, bytes_a_weight=2)
    losses = [point for point in losses if all(map(math.isfinite, point.values()))]
    model = assemble(path, config, weights, task)
    return LanguageModel(model, task, recipe="classic", window_losses=losses)


def _unpickle(path: Path) -> Any:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        raise damaged(path, "it is truncated") from None
    if not any(member.filename.endswith("data.pkl") for member in members):
        raise TinySQLError(f"{path} is a zip archive, not a checkpoint")
    if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
        raise TinySQLError(f"{path} unpacks to more than the limit of 1 GB for a .pt file")
    try:
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            stored = torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise TinySQLError(
            f"{path} holds more than weights and plain data. Opening it could run its code,"
            " so it is refused."
        ) from None
    except Exception:  # a garbled pickle can make torch raise nearly anything
        raise damaged(path, "torch cannot read it") from None
    return stored if isinstance(stored, dict) else {}


def _rename(name: str) -> str:
    for theirs, ours in RENAMES.items():
        name = name.replace(theirs, ours)
    return name
