"""An adapter's matrices, between PEFT's names and layout and ours.

PEFT has an A and a B for each of the family's own matrices. Ours differ only for queries, keys and
values, which here are one matrix: all the queries' rows, then the keys', then the values'.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from core.checkpoints.architectures import Weights
from core.checkpoints.header import damaged
from core.checkpoints.peft_config import LoraConfig, unsupported
from core.model.config import ModelConfig
from core.model.transformer import Transformer

PREFIX, A, B = "base_model.model.", ".lora_A.weight", ".lora_B.weight"
QKV = "attention.qkv"
EMBEDDINGS = {
    "token_embedding": ("transformer.wte", "model.embed_tokens", "gpt_neox.embed_in"),
    "output_weight": ("lm_head", "embed_out"),
}


class Family(NamedTuple):
    blocks: str
    modules: dict[str, tuple[str, ...]]  # each of our matrices, and those of theirs that make it
    interleaved: bool = False  # each head's query, key and value come in turn
    transposed: bool = False  # the frozen matrices are [in, out], though A and B are as usual


class Thin(NamedTuple):
    a: Tensor  # [rank, inputs]
    b: Tensor  # [outputs, rank]


_LLAMA = Family(
    "model.layers",
    {
        QKV: ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
        "attention.out": ("self_attn.o_proj",),
        "mlp_up": ("mlp.gate_proj",),
        "mlp_linear": ("mlp.up_proj",),
        "mlp_down": ("mlp.down_proj",),
    },
)
_GPT2 = Family(
    "transformer.h",
    {
        QKV: ("attn.c_attn",),
        "attention.out": ("attn.c_proj",),
        "mlp_up": ("mlp.c_fc",),
        "mlp_down": ("mlp.c_proj",),
    },
    transposed=True,
)
_NEOX = Family(
    "gpt_neox.layers",
    {
        QKV: ("attention.query_key_value",),
        "attention.out": ("attention.dense",),
        "mlp_up": ("mlp.dense_h_to_4h",),
        "mlp_down": ("mlp.dense_4h_to_h",),
    },
    interleaved=True,
)
FAMILIES = {"gpt2": _GPT2, "llama": _LLAMA, "qwen2": _LLAMA, "qwen3": _LLAMA, "gpt_neox": _NEOX}


def to_peft(model: Transformer, family: Family) -> dict[str, Thin]:
    """By the name of their matrix. Where ours is three of theirs, each gets a copy of A."""
    weights, config, found = model.state_dict(), model.config, {}
    for ours, theirs in _matrices(config, family):
        if f"{ours}.lora_a" not in weights:
            continue
        a, b = weights[f"{ours}.lora_a"], weights[f"{ours}.lora_b"]
        if family.interleaved and ours.endswith(QKV):
            b = _regrouped(b, 3, config.heads)
        for module, rows in zip(theirs, b.split(_heights(config, theirs, len(b))), strict=True):
            found[module] = Thin(a.clone(), rows.clone())
    return found


def take_embeddings(stored: Weights) -> Weights:
    """PEFT saves them whole, if tokens were added or they were trained."""
    copies = "original_module.weight", "weight", "modules_to_save.weight"  # the last is in force
    return {
        ours: stored.pop(name)
        for ours, modules in EMBEDDINGS.items()
        for name in (f"{PREFIX}{module}.{copy}" for module in modules for copy in copies)
        if isinstance(stored.get(name), Tensor) and stored[name].ndim == 2
    }


def from_peft(
    path: Path, stored: Weights, lora: LoraConfig, model: Transformer, family: Family
) -> Weights:
    """With PEFT's scale multiplied into B. Every tensor is used, or else it is refused."""
    weights, config = model.state_dict(), model.config
    adapter: Weights = {}
    unused = {str(name).removeprefix(PREFIX): tensor for name, tensor in stored.items()}

    def take(module: str, outputs: int, inputs: int) -> Thin:
        """Of rank 0, if this matrix has no adapter."""
        a, b = unused.pop(module + A, None), unused.pop(module + B, None)
        if a is None and b is None:
            return Thin(torch.zeros(0, inputs), torch.zeros(outputs, 0))
        if not (isinstance(a, Tensor) and isinstance(b, Tensor) and a.ndim == b.ndim == 2):
            raise damaged(path, f"its adapter for {module} is not a pair of matrices")
        if a.shape[1] != inputs or b.shape != (outputs, len(a)):
            raise damaged(path, f"its adapter for {module} is not of its base's shape")
        return Thin(a.float().clone(), b.float() * lora.scale(module, len(a)))

    for ours, theirs in _matrices(config, family):
        outputs, inputs = weights[f"{ours}.weight"].shape
        heights = zip(theirs, _heights(config, theirs, outputs), strict=True)
        a, b = _joined([take(module, height, inputs) for module, height in heights])
        if family.interleaved and ours.endswith(QKV):
            b = _regrouped(b, config.heads, 3)
        if len(a):
            adapter |= {f"{ours}.lora_a": a, f"{ours}.lora_b": b}
    if unused:
        raise unsupported(str(path), f"tensor {min(unused)}")
    if not adapter:
        raise damaged(path, "it holds no adapter")
    return adapter


def _matrices(config: ModelConfig, family: Family) -> Iterator[tuple[str, list[str]]]:
    for layer in range(config.layers):
        for ours, theirs in family.modules.items():
            yield f"blocks.{layer}.{ours}", [f"{family.blocks}.{layer}.{one}" for one in theirs]


def _heights(config: ModelConfig, theirs: Sequence[str], rows: int) -> list[int]:
    """How many of our matrix's rows each of theirs has."""
    if len(theirs) == 1:
        return [rows]
    keys = config.key_heads * config.head_size
    return [config.heads * config.head_size, keys, keys]


def _joined(parts: Sequence[Thin]) -> Thin:
    """One pair whose product is theirs, stacked. Unless they share an A, the ranks add up."""
    if all(part.a.equal(parts[0].a) for part in parts):
        return Thin(parts[0].a, torch.cat([part.b for part in parts]))
    b = torch.block_diag(*(part.b for part in parts))  # type: ignore[no-untyped-call]
    return Thin(torch.cat([part.a for part in parts]), b)


def _regrouped(b: Tensor, outer: int, inner: int) -> Tensor:
    """Rows that were grouped by `outer` and then by `inner`, the other way about."""
    by_group = b.reshape(outer, inner, len(b) // (outer * inner), b.shape[1])
    return by_group.transpose(0, 1).flatten(0, 2)
