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
from core.checkpoints.assemble import assemble, with_adapter
from core.checkpoints.bases import open_base
from core.checkpoints.subwords import SubwordTokenizer
from core.data.bpe_tokenizer import BPETokenizer
from core.data.framing import FramedTokenizer
from core.data.spacing import SpacingTokenizer
from core.data.tokenizers import ByteTokenizer, CharacterTokenizer, Tokenizer
from core.data.words import WordTokenizer
from core.language_model import Base, FirstModel, LanguageModel
from core.model.config import ModelConfig
from core.model.sharing import adapter_of
from core.tasks.questions.tokenizer import QuestionTokenizer
from core.tasks.source import Source
from core.tasks.sql.tokenizer import SQLTokenizer
from core.tasks.task import Task

TOKENIZERS: dict[str, type[Tokenizer]] = {
    kind.kind: kind
    for kind in (
        SQLTokenizer,
        CharacterTokenizer,
        WordTokenizer,
        SpacingTokenizer,
        QuestionTokenizer,
    )
}
OF_THE_BASE = {"kind": "the base's"}  # stands for its tokenizer


def write_snapshot(path: Path, lm: LanguageModel) -> None:
    """Of an open model with an adapter, only the adapter is stored."""
    weights, language = lm.model.state_dict(), lm.task.to_json()
    description: dict[str, Any] = {
        "step": lm.step,
        "recipe": lm.recipe,
        "config": asdict(lm.config),
        "language": language,
    }
    if lm.first:
        description["first"] = asdict(lm.first)
    if lm.base:
        weights, description["base"] = adapter_of(weights), lm.base._asdict()
        framed = language["tokenizer"] if "inner" in language["tokenizer"] else None
        language["tokenizer"] = framed | {"inner": OF_THE_BASE} if framed else OF_THE_BASE
    write_tensors(path, weights, description)


def read_snapshot(path: Path) -> LanguageModel:
    weights, description = read_tensors(path)
    try:
        config = ModelConfig(**description["config"])
        base = Base(**description["base"]) if "base" in description else None
        whole = base and open_base(base, path)
        language = json.dumps(_with_moved_files(description["language"], path.parent))
        task = _task(language, whole and whole.task.tokenizer)
        first = FirstModel.from_json(description["first"]) if "first" in description else None
    except (KeyError, TypeError, ValueError, AttributeError):
        raise header.damaged(path, "it does not describe a model") from None
    model = whole.model if whole else assemble(path, config, weights, task)
    if adapter := adapter_of(weights):
        model = with_adapter(path, model, adapter, config)
    step, recipe = description["step"], description.get("recipe")
    return LanguageModel(model, task, step, recipe, first=first, base=base)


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
def _task(stored: str, of_the_base: Tokenizer | None) -> Task:
    """Snapshots of one run share a language, and so all that it has worked out about the truth."""
    language = json.loads(stored)
    return Task.from_json(language, _tokenizer(language["tokenizer"], of_the_base))


def _tokenizer(stored: dict[str, Any], of_the_base: Tokenizer | None) -> Any:
    if stored == OF_THE_BASE and of_the_base:
        return of_the_base
    if stored["kind"] == FramedTokenizer.kind:
        inner = _tokenizer(stored["inner"], of_the_base)
        return FramedTokenizer(inner, stored["frame"], stored["stop"])
    if stored["kind"] == SubwordTokenizer.kind:
        return SubwordTokenizer.from_json(stored)
    if stored["kind"] == BPETokenizer.kind:
        return BPETokenizer.from_json(stored)
    if stored["kind"] == ByteTokenizer.kind:
        return ByteTokenizer(list(map(bytes.fromhex, stored["pieces"])))
    kind, own = TOKENIZERS[stored["kind"]], {k: v for k, v in stored.items() if k != "kind"}
    return kind(**own)
