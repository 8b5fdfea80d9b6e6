"""Our own format: one self-contained safetensors file, with a checksum."""

import io
import json
import zlib
from collections.abc import Mapping
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from core.atomic import write_atomically
from core.checkpoints import header
from core.checkpoints.assemble import assemble
from core.language_model import LanguageModel
from core.model.config import ModelConfig
from core.tasks.source import Source
from core.tasks.task import Task


def write_snapshot(path: Path, lm: LanguageModel) -> None:
    description = {
        "step": lm.step,
        "recipe": lm.recipe,
        "config": asdict(lm.config),
        "language": lm.task.to_json(),
    }
    write_tensors(path, lm.model.state_dict(), description)


def read_snapshot(path: Path) -> LanguageModel:
    weights, description = read_tensors(path)
    try:
        config = ModelConfig(**description["config"])
        task = _task(json.dumps(_with_moved_files(description["language"], path.parent)))
    except (KeyError, TypeError, ValueError, AttributeError):
        raise header.damaged(path, "it does not describe a model") from None
    model = assemble(path, config, weights, task)
    return LanguageModel(model, task, description["step"], description.get("recipe"))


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
    if any(tensor.dtype != torch.float32 for tensor in tensors.values()) or (
        metadata.get(header.CHECKSUM) != _checksum(metadata[header.DESCRIPTION], tensors)
    ):
        raise header.damaged(path, "its checksum does not match")
    return tensors, description


def _checksum(description: str, tensors: Mapping[str, Tensor]) -> str:
    crc = zlib.crc32(description.encode())
    for name in sorted(tensors):
        crc = zlib.crc32(tensors[name].numpy().data, zlib.crc32(name.encode(), crc))
    return f"{crc:08x}"


def _with_moved_files(task: dict[str, Any], place: Path) -> dict[str, Any]:
    if not task["source"]:
        return task
    source = Source.from_json(task["source"]).near(place)
    return task | {"source": asdict(source), "database": source.db or task["database"]}


@lru_cache(maxsize=4)
def _task(stored: str) -> Task:
    """Snapshots of one run share a language, and so all that it has worked out about the truth."""
    return Task.from_json(json.loads(stored))
