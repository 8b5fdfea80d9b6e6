"""Hugging Face's config.json and its names for weights, for each family of model that opens.

A field that changes the arithmetic is either honoured here, or the model is left to `transformers`.
"""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from core.checkpoints.assemble import renamed
from core.checkpoints.header import damaged
from core.errors import TinySQLError
from core.model.config import LIMITS, ModelConfig

Fields = dict[str, Any]
Weights = dict[str, Tensor]
ACTIVATIONS = {"gelu_new": "gelu_tanh", "gelu_pytorch_tanh": "gelu_tanh", "gelu_fast": "gelu_tanh"}
ACTIVATIONS |= {"gelu": "gelu", "relu": "relu", "silu": "silu", "swish": "silu"}
# Fields that must be absent, or have this value.
ASSUMED = {
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "add_cross_attention": False,
    "use_sliding_window": False,
    "rope_interleaved": False,
    "is_causal": True,
}
GPT2_NAMES = {
    "transformer.": "",
    "wte.weight": "token_embedding",
    "wpe.weight": "position_embedding",
    "lm_head.weight": "output_weight",
    "ln_f.": "final_norm.",
    "h.": "blocks.",
    "ln_1.": "attention_norm.",
    "attn.c_attn.": "attention.qkv.",
    "attn.c_proj.": "attention.out.",
    "ln_2.": "mlp_norm.",
    "mlp.c_fc.": "mlp_up.",
    "mlp.c_proj.": "mlp_down.",
}
_LAYER_NAMES = {
    "layers.": "blocks.",
    "input_layernorm.": "attention_norm.",
    "post_attention_layernorm.": "mlp_norm.",
    "lm_head.weight": "output_weight",
}
_LLAMA_NAMES = _LAYER_NAMES | {
    "model.": "",
    "embed_tokens.weight": "token_embedding",
    "norm.": "final_norm.",
    "self_attn.q_norm.": "attention.q_norm.",
    "self_attn.k_norm.": "attention.k_norm.",
    "self_attn.o_proj.": "attention.out.",
    "mlp.gate_proj.": "mlp_up.",
    "mlp.up_proj.": "mlp_linear.",
    "mlp.down_proj.": "mlp_down.",
}
_NEOX_NAMES = _LAYER_NAMES | {
    "gpt_neox.": "",
    "embed_in.weight": "token_embedding",
    "embed_out.weight": "output_weight",
    "final_layer_norm.": "final_norm.",
    "query_key_value.": "qkv.",
    "dense.": "out.",
    "mlp.dense_h_to_4h.": "mlp_up.",
    "mlp.dense_4h_to_h.": "mlp_down.",
}


class NotOurs(TinySQLError):
    """Our transformer cannot be this model, though `transformers` may run it."""


class _Unsupported(Exception):
    """Its argument is the field."""


class Architecture(NamedTuple):
    config: ModelConfig
    fields: Fields
    convert: Callable[[Weights, ModelConfig], Weights]  # from their names and layout to ours


def read_architecture(path: Path, name: str) -> Architecture:
    try:
        fields = json.loads(path.read_bytes())
        for head in fields.get("architectures") or ():
            if re.search("For(?!CausalLM)[A-Z]", head):  # such as GPT2ForSequenceClassification
                raise TinySQLError(f"{name} is a {head}, which does not predict the next token")
        for field in ("auto_map", "quantization_config"):  # the first names code of its own
            if fields.get(field):
                raise TinySQLError(f"{name} cannot be opened: its {field} is not supported")
        if (kind := fields.get("model_type")) not in _FAMILIES:
            raise _Unsupported(f"model_type of {kind}")
        for field, usual in ASSUMED.items():
            if fields.get(field, usual) not in (usual, None):
                raise _Unsupported(field)
        configure, convert = _FAMILIES[kind]
        return Architecture(configure(fields), fields, convert)
    except _Unsupported as field:
        raise NotOurs(
            f"{name} has a {field} that our transformer lacks, so it can be looked at, but not"
            " trained here"
        ) from None
    except (ValueError, KeyError, TypeError, AttributeError, ArithmeticError):
        raise damaged(path, "it is not a model's configuration") from None


def _gpt2(fields: Fields) -> ModelConfig:
    return ModelConfig(
        fields["vocab_size"],
        fields["n_positions"],
        fields["n_layer"],
        fields["n_head"],
        fields["n_embd"],
        hidden=fields.get("n_inner") or 4 * int(fields["n_embd"]),
        activation=_activation(fields, "activation_function", "gelu_new"),
        tied=fields.get("tie_word_embeddings", True),
        norm_eps=float(fields.get("layer_norm_epsilon", 1e-5)),
    )


def _llama(fields: Fields) -> ModelConfig:
    heads, biases = fields["num_attention_heads"], ["qkv"]
    if fields["model_type"] == "llama":
        biases = ["qkv", "out"] if fields.get("attention_bias") else []
        if fields.get("mlp_bias"):
            biases.append("mlp")
    if set(fields.get("layer_types") or ()) - {"full_attention"}:
        raise _Unsupported("layer_types")
    shared, odd = divmod(heads, fields.get("num_key_value_heads") or heads)
    if odd:
        raise _Unsupported("num_key_value_heads")
    config = ModelConfig(
        **_with_rotary_positions(
            fields, base="rope_theta", share=fields.get("partial_rotary_factor") or 1.0
        ),
        activation=_activation(fields, "hidden_act", "silu"),
        norm="rms",
        mlp="gated",
        shared_heads=shared,
        head_width=fields.get("head_dim"),
        norm_eps=float(fields.get("rms_norm_eps", 1e-6)),
        biases=tuple(biases),
    )
    if config.rotary_share != 1:
        raise _Unsupported("partial_rotary_factor")
    return config


def _qwen3(fields: Fields) -> ModelConfig:
    """Its heads have a size of their own, whatever its width."""
    config = _llama({"head_dim": 128} | fields)
    biases = ("qkv", "out") if fields.get("attention_bias") else ()
    return replace(config, qk_norm=True, biases=biases)


def _neox(fields: Fields) -> ModelConfig:
    attention_biases = ("qkv", "out") if fields.get("attention_bias", True) else ()
    return ModelConfig(
        **_with_rotary_positions(
            fields, base="rotary_emb_base", share=fields.get("rotary_pct", 0.25)
        ),
        activation=_activation(fields, "hidden_act", "gelu"),
        parallel=fields.get("use_parallel_residual", True),
        norm_eps=float(fields.get("layer_norm_eps", 1e-5)),
        biases=("mlp", "norm", *attention_biases),
    )


def _with_rotary_positions(fields: Fields, base: str, share: float) -> Fields:
    """Newer files gather the rotary settings in one field, and older ones spread them about."""
    field = "rope_scaling" if fields.get("rope_scaling") else "rope_parameters"
    rope = fields.get(field) or {}
    longest, original = (
        fields.get("max_position_embeddings", 2048),
        "original_max_position_embeddings",
    )
    rope = rope | {original: fields.get(original) or rope.get(original) or longest}
    stretches = {
        "default": (),
        "linear": ("factor",),
        "llama3": ("factor", "low_freq_factor", "high_freq_factor", original),
    }
    if (kind := rope.get("rope_type") or rope.get("type") or "default") not in stretches:
        raise _Unsupported(f"{field} of type {kind}")
    return {
        "vocab_size": fields["vocab_size"],
        "context": min(longest, LIMITS["context"]),
        "layers": fields["num_hidden_layers"],
        "heads": fields["num_attention_heads"],
        "width": fields["hidden_size"],
        "hidden": fields["intermediate_size"],
        "tied": fields.get("tie_word_embeddings", False),
        "positions": "rotary",
        "rotary_base": float(rope.get("rope_theta") or fields.get(base) or 10_000),
        "rotary_share": float(rope.get("partial_rotary_factor", share)),
        "rotary_stretch": tuple(float(rope[name]) for name in stretches[kind]),
    }


def _activation(fields: Fields, field: str, default: str) -> str:
    if (name := fields.get(field, default)) not in ACTIVATIONS:
        raise _Unsupported(f"{field} of {name}")
    return ACTIVATIONS[name]


def _gpt2_weights(theirs: Weights, config: ModelConfig) -> Weights:
    """Their blocks' matrices are [in, out]."""
    ours = renamed(theirs, GPT2_NAMES)
    return {
        name: w.T if name.startswith("blocks") and w.ndim == 2 else w for name, w in ours.items()
    }


def _llama_weights(theirs: Weights, config: ModelConfig) -> Weights:
    ours = renamed(theirs, _LLAMA_NAMES)
    for name in [name for name in ours if "self_attn.q_proj" in name]:
        parts = [ours.pop(name.replace("q_proj", f"{part}_proj")) for part in "qkv"]
        ours[name.replace("self_attn.q_proj", "attention.qkv")] = torch.cat(parts)
    return ours


def _neox_weights(theirs: Weights, config: ModelConfig) -> Weights:
    """Theirs give each head's query, key and value in turn; ours all the queries first."""
    ours = renamed(theirs, _NEOX_NAMES)
    for name in [name for name in ours if ".qkv." in name]:
        by_head = ours[name].view(config.heads, 3, config.head_size, *ours[name].shape[1:])
        ours[name] = by_head.transpose(0, 1).flatten(0, 2)
    return ours


_FAMILIES = {
    "gpt2": (_gpt2, _gpt2_weights),
    "llama": (_llama, _llama_weights),
    "qwen2": (_llama, _llama_weights),
    "qwen3": (_qwen3, _llama_weights),
    "gpt_neox": (_neox, _neox_weights),
}
