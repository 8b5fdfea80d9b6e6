"""The lines of our own source that compute each stage, read from the code that is running."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from core.data.tokenizers import Tokenizer
from core.model.config import ModelConfig
from core.model.copy_head import CopyHead
from core.model.layers import attention_weights
from core.model.transformer import Attention, Block, RewiredBlock, Transformer
from core.model.variants import rotated
from core.trace import Trace

_QKV = Attention.forward, ("self.qkv(", "qkv.split")
_SCORES = attention_weights, ("math.sqrt",)
_SOFTMAX = attention_weights, ("softmax",)
# A stage's kind: the function, and something that each of its lines there holds.
_WHERE: dict[str, tuple[Callable[..., Any], tuple[str, ...]]] = {
    "id": (Tokenizer.find, ("return",)),
    "embed": (Transformer.forward, ('"embed.token"',)),
    "position": (Transformer.forward, ('"embed.position"',)),
    "attn-norm": (Block.forward, ("self.attention_norm(",)),
    **dict.fromkeys("qkv", _QKV),
    **dict.fromkeys(("norm-q", "norm-k"), (Attention.forward, ("self.q_norm(",))),
    **dict.fromkeys(("turn-q", "turn-k"), (rotated, ("torch.cat",))),
    "mlp-linear": (Block.mlp, ('"linear"',)),
    "gated-neurons": (Block.mlp, ("neurons = ",)),
    "replace": (RewiredBlock.joined, ("change.to(",)),
    "rewired-add": (RewiredBlock.joined, ("stream + change",)),
    "rewired-attn-norm": (RewiredBlock.forward, ("self.attention_norm(",)),
    "rewired-mlp-norm": (RewiredBlock.forward, ("change = self.mlp(",)),
    "parallel-norm": (RewiredBlock.forward, ("change + self.mlp(",)),
    "scores": _SCORES,
    "mask": (attention_weights, ("hidden",)),
    "softmax": _SOFTMAX,
    "values": (Attention.forward, ("weights @ v",)),
    "attn-out": (Attention.forward, ("self.out(",)),
    "attn-add": (Block.forward, ("x + self.attention(",)),
    "mlp-norm": (Block.forward, ("self.mlp_norm(",)),
    "mlp-up": (Block.mlp, ('"pre"',)),
    "neurons": (Block.mlp, ("ACTIVATIONS",)),
    "mlp-down": (Block.mlp, ('"out"',)),
    "mlp-add": (Block.forward, ("x + self.mlp(",)),
    "final-norm": (Transformer.forward, ("self.final_norm(",)),
    "logits": (Transformer.unembed, ("F.linear",)),
    "copy-scores": _SCORES,
    "copy-softmax": _SOFTMAX,
    "copy-gate": (CopyHead.forward, ('"gate"',)),
    "probs": (vars(Trace)["probs"].func, ("softmax",)),
    "copy-probs": (CopyHead.forward, ("mixed =",)),
}


class SourceLine(NamedTuple):
    file: str
    number: int
    text: str


@cache
def source_lines(kind: str, config: ModelConfig) -> list[SourceLine]:
    variants = {
        "copy-probs": kind == "probs" and config.copy_head,
        "gated-neurons": kind == "neurons" and config.mlp == "gated",
        "replace": kind.endswith("-add") and not config.residual,
        "rewired-add": kind.endswith("-add") and not config.has_mid,
        "parallel-norm": kind == "mlp-norm" and config.parallel,
        f"rewired-{kind}": kind in ("attn-norm", "mlp-norm")
        and not (config.has_mid and config.residual),
    }
    function, marks = _WHERE[next((name for name, applies in variants.items() if applies), kind)]
    lines, first = inspect.getsourcelines(function)
    file = function.__module__.replace(".", "/") + ".py"
    return [
        SourceLine(file, number, line.strip())
        for number, line in enumerate(lines, first)
        if any(mark in line for mark in marks)
    ]
