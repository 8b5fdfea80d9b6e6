"""PEFT's adapter_config.json. A field that changes the arithmetic is honoured, or refused."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import regex

from core.checkpoints.header import damaged
from core.checkpoints.tokenizer_files import read_settings
from core.errors import TinySQLError

ADAPTER = "adapter_config.json"
ADAPTER_WEIGHTS = "adapter_model.safetensors", "adapter_model.bin"
PATTERN_SECONDS = 0.1
_HONOURED = {"base_model_name_or_path", "revision", "r", "lora_alpha", "use_rslora"}
_HONOURED |= {"peft_type", "rank_pattern", "alpha_pattern"}
# The file of weights shows which matrices have an adapter, and stores A and B one way for all.
_IMPLIED = {"target_modules", "exclude_modules", "layers_to_transform", "layers_pattern"}
_IMPLIED |= {"fan_in_fan_out", "modules_to_save"}
# These matter only in training, or beside a field that is refused.
_HARMLESS = {"auto_mapping", "peft_version", "inference_mode", "lora_dropout", "runtime_config"}
_HARMLESS |= {"eva_config", "megatron_core", "qalora_group_size", "ensure_weight_tying"}
_ALLOWED = {
    "bias": ("none",),
    "task_type": ("CAUSAL_LM",),
    "init_lora_weights": (True, "gaussian", "eva", "orthogonal"),  # PiSSA, for one, alters the base
}
_KNOWN_AS = {"use_dora": "DoRA", "alora_invocation_tokens": "activated LoRA"}


class LoraConfig(NamedTuple):
    path: Path
    base: str
    revision: str | None
    fields: dict[str, Any]

    def scale(self, module: str, rank: int) -> float:
        """What PEFT multiplies BA by, for the matrix of this name."""
        fields = self.fields
        try:
            stated = _for_module(module, fields.get("rank_pattern"), fields.get("r", 8))
            alpha = _for_module(module, fields.get("alpha_pattern"), fields.get("lora_alpha", 8))
            scale = float(alpha) / (math.sqrt(rank) if fields.get("use_rslora") else rank)
        except (regex.error, TimeoutError, ValueError, TypeError, AttributeError, ArithmeticError):
            raise damaged(self.path, "its ranks or alphas cannot be read") from None
        if stated != rank:
            raise damaged(self.path, f"it gives {module} a rank of {stated}, which has {rank}")
        return scale


def read_lora_config(path: Path, name: str) -> LoraConfig:
    fields = read_settings(path)
    if (kind := fields.get("peft_type")) != "LORA":
        raise TinySQLError(f"{name} is an adapter of type {kind or 'unknown'}; only LoRA opens")
    for field, value in fields.items():
        if not value or field in _HONOURED | _IMPLIED | _HARMLESS:
            continue
        if value not in _ALLOWED.get(field, ()):
            raise unsupported(name, f"{field} ({_KNOWN_AS.get(field, value)!s:.60})")
    base, revision = fields.get("base_model_name_or_path"), fields.get("revision")
    return LoraConfig(path, str(base or ""), str(revision) if revision else None, fields)


def unsupported(name: str, what: str) -> TinySQLError:
    return TinySQLError(
        f"{name} cannot be opened: its {what} is not supported, only plain LoRA on the blocks'"
        " matrices, and whole embeddings. Merge it into its base with peft's merge_and_unload, and"
        " open what that saves."
    )


def _for_module(module: str, by_pattern: Mapping[str, Any] | None, usual: Any) -> Any:
    """That of the first pattern to match the end of its name."""
    for pattern, value in (by_pattern or {}).items():
        if regex.fullmatch(rf"(.*\.)?({pattern})", module, timeout=PATTERN_SECONDS):
            return value
    return usual
