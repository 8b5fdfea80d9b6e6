"""A LoRA adapter in a folder as PEFT keeps it: opening one on its base, and writing one."""

import hashlib
import json
import os
from dataclasses import replace
from pathlib import Path

import safetensors.torch

from core.atomic import check_ours, write_together
from core.checkpoints.architectures import Weights
from core.checkpoints.assemble import assemble, tied_as_stored, with_adapter
from core.checkpoints.bases import Place, base_of, locate, read_base
from core.checkpoints.chat import ChatTemplate
from core.checkpoints.header import HUB_PREFIX
from core.checkpoints.hugging_face import CONFIG, read_weights
from core.checkpoints.peft_config import ADAPTER, ADAPTER_WEIGHTS, LoraConfig, read_lora_config
from core.checkpoints.peft_layout import (
    FAMILIES,
    PREFIX,
    A,
    B,
    Family,
    from_peft,
    take_embeddings,
    to_peft,
)
from core.checkpoints.subwords import read_tokenizer
from core.checkpoints.tokenizer_files import TOKENIZER, VOCABULARY, read_settings
from core.data.tokenizers import Tokenizer
from core.errors import TinySQLError
from core.language_model import LanguageModel
from core.model.sharing import adapter_of
from core.model.transformer import Transformer
from core.progress import Progress
from core.tasks.task import Task

WRITER = "tinysql-tui"


def read_adapter(place: Place, name: str, progress: Progress | None) -> LanguageModel:
    lora = read_lora_config(place.folder / ADAPTER, name)
    files = [place.folder / file for file in ADAPTER_WEIGHTS if (place.folder / file).is_file()]
    if not files:
        raise TinySQLError(f"{name} has {ADAPTER}, but no {ADAPTER_WEIGHTS[0]}")
    stored = read_weights(files[0])
    try:
        beside = (place.folder / CONFIG).is_file()
        base_place = place if beside else locate(_base_name(lora, place), progress)
        base = read_base(base_place)
    except TinySQLError as error:
        raise TinySQLError(f"{name} is an adapter, and needs its base: {error}") from None
    embeddings = take_embeddings(stored)
    adapter = from_peft(files[0], stored, lora, base.model, _family(base_place))
    size = max(map(len, embeddings.values()), default=base.config.vocab_size)
    tokenizer = _tokenizer(place, base, base_place, size)
    # A snapshot that names a base takes that base's tokens and weights, so these name none.
    if embeddings or _habits(tokenizer) != _habits(base.tokenizer):
        base = replace(base, task=Task(tokenizer, base.task.examples), origin=None)
    model = _with_embeddings(files[0], base, embeddings, lora) if embeddings else base.model
    model = with_adapter(files[0], model, adapter)
    return replace(base, model=model, adapter_base=base_of(base), origin=None)


def _with_embeddings(
    path: Path, base: LanguageModel, embeddings: Weights, lora: LoraConfig
) -> Transformer:
    weights = base.model.state_dict()
    if lora.fields.get("modules_to_save") and not lora.fields.get("ensure_weight_tying"):
        weights.setdefault("output_weight", weights["token_embedding"])  # PEFT trained a copy
    weights |= {name: matrix.float() for name, matrix in embeddings.items()}
    config = replace(base.config, vocab_size=len(base.vocabulary))
    return assemble(path, tied_as_stored(config, weights), weights, base.task)


def write_adapter(folder: Path, lm: LanguageModel, run: Path) -> list[Path]:
    """Returns the files that it wrote."""
    if not adapter_of(lm.model.state_dict()):
        raise TinySQLError(f"{run} has no adapter: all its weights were trained, without --lora")
    if not lm.adapter_base:
        raise TinySQLError(
            f"{run} is not an adapter on an unchanged Hugging Face model, so PEFT could not load"
            " its base. Train one with --from hf:NAME --lora RANK."
        )
    if (folder / CONFIG).exists():
        raise TinySQLError(f"{folder} holds a model, which an adapter beside it would change")
    if lm.adapter_base.name.startswith(HUB_PREFIX):
        place = locate(lm.adapter_base.name)
        name, _, revision = lm.adapter_base.name.removeprefix(HUB_PREFIX).partition("@")
    else:
        place = locate(lm.adapter_base.name)
        name, revision = _from_here(place.folder), ""
    family = _family(place)
    pairs = to_peft(lm.model, family)
    rank = max(len(pair.a) for pair in pairs.values())  # a run's are all alike
    targets = sorted({module.split(".", 3)[3] for module in pairs})
    if len(pairs) < len(targets) * lm.config.layers:  # some layers have none
        targets = sorted(pairs)
    fields = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": name,
        "revision": revision or None,
        "r": rank,
        "lora_alpha": rank,  # PEFT multiplies BA by alpha / r, and we by nothing
        "target_modules": targets,
        "fan_in_fan_out": family.transposed,
        "bias": "none",
        "inference_mode": True,
    }
    config = (json.dumps(fields, indent=2) + "\n").encode()
    tensors = {PREFIX + module + A: pair.a for module, pair in pairs.items()}
    tensors |= {PREFIX + module + B: pair.b.contiguous() for module, pair in pairs.items()}
    weights = safetensors.torch.save(tensors, {"format": "pt", WRITER: _signature(config)})

    config_path, weights_path = folder / ADAPTER, folder / ADAPTER_WEIGHTS[0]
    check_ours(weights_path, _signature_in)
    signed = _signature_in(weights_path.read_bytes()) if weights_path.exists() else None
    check_ours(config_path, lambda content: _signature(content) == signed)
    folder.mkdir(parents=True, exist_ok=True)
    write_together({config_path: config, weights_path: weights})
    return [config_path, weights_path]


def _from_here(folder: Path) -> str:
    """An adapter is handed round, and a whole path may name its user. PEFT reads it from here."""
    try:
        return Path(os.path.relpath(folder)).as_posix()
    except ValueError:  # on another drive
        return folder.name


def _signature(config: bytes) -> str:
    """It goes in the weights' header, since PEFT warns of a field that it does not know."""
    return hashlib.sha256(config).hexdigest()


def _signature_in(weights: bytes) -> str | None:
    size = int.from_bytes(weights[:8], "little")
    try:
        return str(json.loads(weights[8 : 8 + size])["__metadata__"][WRITER])
    except (ValueError, KeyError, TypeError, RecursionError):
        return None


def _family(base: Place) -> Family:
    return FAMILIES[read_settings(base.folder / CONFIG)["model_type"]]


def _base_name(lora: LoraConfig, adapter: Place) -> str:
    """A folder if there is one, from here or from beside the adapter; or else a name on the Hub."""
    if not lora.base:
        raise TinySQLError(f"its {ADAPTER} has no base_model_name_or_path")
    if not adapter.name.startswith(HUB_PREFIX):
        for start in (Path(), adapter.folder, adapter.folder.parent):
            if os.path.isfile(start / lora.base / CONFIG):  # noqa: PTH113
                return str(start / lora.base)
    if lora.base.startswith(("/", ".", "~")) or lora.base.count("/") > 1 or "\\" in lora.base:
        raise TinySQLError(
            f"there is no model in {lora.base}. Correct base_model_name_or_path in its {ADAPTER}."
        )
    return HUB_PREFIX + lora.base + (f"@{lora.revision}" if lora.revision else "")


def _tokenizer(place: Place, base: LanguageModel, base_place: Place, size: int) -> Tokenizer:
    """The adapter's own, if it has one. Most are copies of the base's."""
    has_own = any((place.folder / file).is_file() for file in (TOKENIZER, VOCABULARY))
    if size == base.config.vocab_size and (place == base_place or not has_own):
        return base.tokenizer
    fields = read_settings(base_place.folder / CONFIG) | {"eos_token_id": list(base.tokenizer.ends)}
    return read_tokenizer((place if has_own else base_place).folder, size, fields)


def _habits(tokenizer: Tokenizer) -> tuple[object, ...]:
    """What a prompt depends on. Trainers often change the padding token, which is no matter."""
    template = tokenizer.chat.source if isinstance(tokenizer.chat, ChatTemplate) else None
    return tokenizer.vocabulary, tokenizer.encode("a"), template
