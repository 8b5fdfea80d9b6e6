"""GPT-2, from a folder in Hugging Face's layout."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import safetensors
import torch
from torch import Tensor

from core.checkpoints.assemble import assemble, check_fits
from core.checkpoints.header import damaged
from core.data.tokenizers import ByteTokenizer
from core.errors import TinySQLError
from core.language_model import LanguageModel
from core.model.config import ModelConfig
from core.tasks.task import Task

CONFIG, WEIGHTS, TOKENIZER = "config.json", "model.safetensors", "tokenizer.json"
VOCABULARY, MERGES = "vocab.json", "merges.txt"  # the older layout's tokenizer
END_OF_TEXT = "<|endoftext|>"
MISSING_EXTRA = (
    "GPT-2 needs the gpt2 extra. In a clone run `make gpt2`;"
    " elsewhere, `pip install huggingface_hub tokenizers`."
)
EXAMPLES = [
    "When Mary and John went to the store, John gave a drink to",
    "The Eiffel Tower stands in the city of",
    "one, two, three, four,",
    "SELECT region, SUM(qty) FROM sales GROUP BY",
]
ACTIVATIONS = {
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "gelu": "gelu",
    "relu": "relu",
}
ASSUMED = {
    "layer_norm_epsilon": 1e-5,
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "add_cross_attention": False,
}
RENAMES = {
    "transformer.": "",
    "wte.weight": "token_embedding",
    "wpe.weight": "position_embedding",
    "lm_head.weight": "output_weight",
    "ln_f.": "final_norm.",
    ".ln_1.": ".attention_norm.",
    ".attn.c_attn.": ".attention.qkv.",
    ".attn.c_proj.": ".attention.out.",
    ".ln_2.": ".mlp_norm.",
    ".mlp.c_fc.": ".mlp_up.",
    ".mlp.c_proj.": ".mlp_down.",
}


class BytePairTokenizer(ByteTokenizer):
    kind = "byte pairs"
    slides = False

    def __init__(self, backend: Any, size: int) -> None:
        # GPT-2 spells each byte as a printable character: most as themselves, the rest from U+0100.
        plain = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
        moved = [byte for byte in range(256) if byte not in plain]
        byte_of = {chr(byte): bytes([byte]) for byte in plain}
        byte_of |= {chr(0x100 + rank): bytes([byte]) for rank, byte in enumerate(moved)}
        spellings = (backend.id_to_token(index) or f"<|unused{index}|>" for index in range(size))
        super().__init__([b"".join(byte_of.get(c) or c.encode() for c in s) for s in spellings])
        self._backend, self.end = backend, self.ids.get(END_OF_TEXT)

    def _encode(self, text: str) -> list[int]:
        return self._backend.encode(text, add_special_tokens=False).ids or self.blank_prompt()

    def blank_prompt(self) -> list[int]:
        return [self.ids.get(END_OF_TEXT, 0)]


def read_gpt2(folder: Path) -> LanguageModel:
    config = read_config(folder / CONFIG, str(folder))
    task = Task(_read_tokenizer(folder, config.vocab_size), EXAMPLES)
    path = folder / WEIGHTS
    if not path.is_file():
        raise TinySQLError(f"{folder} has no {WEIGHTS}, the only kind of weights that is read")
    check_fits(path, config, bytes_a_weight=2)
    try:
        with safetensors.safe_open(path, "pt") as file:
            # Copies, since the tensors are mapped from a file that somebody may yet replace.
            weights = dict(_convert(name, file.get_tensor(name)) for name in file.keys())  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise damaged(path, str(error)) from None
    # As in transformers: either copy of tied weights serves, and two that differ are not tied.
    if config.tied and (head := weights.get("output_weight")) is not None:
        config = replace(config, tied=head.equal(weights.setdefault("token_embedding", head)))
    return LanguageModel(assemble(path, config, weights, task), task)


def read_config(path: Path, name: str) -> ModelConfig:
    try:
        stored = json.loads(path.read_bytes())
        if (kind := stored.get("model_type")) != "gpt2":
            raise TinySQLError(f"{name} is a {kind or 'nameless'} model; only GPT-2 models open")
        activation = stored.get("activation_function", "gelu_new")
        unusual = [key for key, usual in ASSUMED.items() if stored.get(key, usual) != usual]
        if unusual or activation not in ACTIVATIONS:
            setting = (unusual or ["activation_function"])[0]
            raise TinySQLError(f"{name} is a variant of GPT-2 whose {setting} is not supported")
        return ModelConfig(
            stored["vocab_size"],
            stored["n_positions"],
            stored["n_layer"],
            stored["n_head"],
            stored["n_embd"],
            hidden=stored.get("n_inner") or 4 * int(stored["n_embd"]),
            activation=ACTIVATIONS[activation],
            tied=stored.get("tie_word_embeddings", True),
        )
    except (ValueError, KeyError, TypeError, AttributeError):
        raise damaged(path, "it is not a GPT-2 configuration") from None


def _read_tokenizer(folder: Path, size: int) -> BytePairTokenizer:
    try:
        import tokenizers
    except ImportError:
        raise TinySQLError(MISSING_EXTRA) from None
    backend: Any
    try:
        if (folder / TOKENIZER).is_file():
            backend = tokenizers.Tokenizer.from_file(str(folder / TOKENIZER))
        else:
            backend = tokenizers.ByteLevelBPETokenizer(
                str(folder / VOCABULARY), str(folder / MERGES)
            )
            backend.add_special_tokens([END_OF_TEXT])
    except Exception:  # the library raises nothing more specific
        raise TinySQLError(
            f"{folder} has no readable {TOKENIZER}, nor {VOCABULARY} and {MERGES}"
        ) from None
    backend.no_padding()  # a file saved after training keeps that training's settings
    backend.no_truncation()
    if backend.get_vocab_size() > size:
        raise damaged(folder, f"its tokenizer has more than the model's {size:,} tokens")
    return BytePairTokenizer(backend, size)


def _convert(name: str, tensor: Tensor) -> tuple[str, Tensor]:
    for theirs, ours in RENAMES.items():
        name = name.replace(theirs, ours)
    if name.startswith("h."):
        name, tensor = "blocks." + name[2:], tensor.T if tensor.ndim == 2 else tensor  # [in, out]
    return name, torch.empty(tensor.shape).copy_(tensor)
