"""Our own format: weights, config and vocabulary in one safetensors file, with a checksum.

People hand snapshots round, so the user's data is in another file of the run.
"""

import io
import json
import zlib
from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import safetensors.torch
import torch
from torch import Tensor

from core.atomic import write_atomically
from core.checkpoints import header, language
from core.checkpoints.assemble import assemble, with_adapter
from core.checkpoints.bases import open_base
from core.checkpoints.data_file import private_to
from core.language_model import AdapterBase, BaseModel, LanguageModel
from core.model.config import ModelConfig
from core.model.sharing import adapter_of
from core.settings import name_of_model


def stored_weights(lm: LanguageModel) -> dict[str, Tensor]:
    """Of an open model with an adapter, only the adapter."""
    weights = lm.model.state_dict()
    return adapter_of(weights) if lm.adapter_base else weights


def write_snapshot(path: Path, lm: LanguageModel, halved: bool = False) -> None:
    description: dict[str, Any] = {
        "step": lm.step,
        "recipe": lm.recipe,
        "config": asdict(lm.config),
        "language": language.shareable(lm.task, bool(lm.adapter_base)),
    }
    if lm.base_model:
        description["base_model"] = vars(lm.base_model) | {"examples": []}
    if base := lm.adapter_base:
        description["base"] = {"name": name_of_model(base.name), "checksum": base.checksum}
    weights = stored_weights(lm)
    if halved:  # but for a tensor that float16 cannot hold
        halves = {name: weight.half() for name, weight in weights.items()}
        weights |= {name: half for name, half in halves.items() if half.isfinite().all()}
    write_tensors(path, weights, description)


def read_snapshot(path: Path) -> LanguageModel:
    tensors, description = read_tensors(path)
    weights = {name: tensor.float() for name, tensor in tensors.items()}
    try:
        private = private_to(path, description["language"])
        if header.is_older(path, description["format"]):
            from core import upgrade

            description, old = upgrade.snapshot(description, path)
            private = private or old
        config = ModelConfig(**description["config"])
        base, whole = None, None
        if "base" in description:
            base = AdapterBase(**description["base"])
            base, whole = open_base(base, path, private and private.adapter_base)
        stored = private.language if private else description["language"]
        task = language.task_of(stored, whole.tokenizer if whole else None)
        before = msgspec.convert(description.get("base_model"), BaseModel | None)
    except header.GARBLED:
        raise header.damaged(path, "it does not describe a model") from None
    model = whole.model if whole else assemble(path, config, weights, task)
    if adapter := adapter_of(weights):
        model = with_adapter(path, model, adapter, config)
    return LanguageModel(
        model,
        task,
        description["step"],
        description.get("recipe"),
        base_model=before and replace(before, examples=private.old_examples if private else ()),
        adapter_base=base,
        read_data=partial(private.read, task) if private else None,
    )


def write_tensors(path: Path, tensors: Mapping[str, Tensor], description: dict[str, Any]) -> None:
    on_cpu = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    text = json.dumps({"format": header.FORMAT, **description})
    metadata = {header.DESCRIPTION: text, header.CHECKSUM: _checksum(text, on_cpu)}
    write_atomically(path, safetensors.torch.save(on_cpu, metadata))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    content = path.read_bytes()  # in one go, since a trainer may replace the file at any moment
    metadata = header.read_metadata(io.BytesIO(content), path)
    description = header.parse_description(metadata, path)
    try:
        tensors = safetensors.torch.load(content)
    except (safetensors.SafetensorError, KeyError):
        raise header.damaged(path, "it is truncated, or its header is garbled") from None
    if any(tensor.dtype not in (torch.float32, torch.float16) for tensor in tensors.values()) or (
        metadata.get(header.CHECKSUM) != _checksum(metadata[header.DESCRIPTION], tensors)
    ):
        raise header.damaged(path, "its checksum does not match")
    return tensors, description


def _checksum(description: str, tensors: Mapping[str, Tensor]) -> str:
    crc = zlib.crc32(description.encode())
    for name in sorted(tensors):
        crc = zlib.crc32(tensors[name].numpy().data, zlib.crc32(name.encode(), crc))
    return f"{crc:08x}"
