"""Tater Tot's V2 files: little-endian, with every count a u64 and every weight a float64."""

import math
from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch
from torch import Tensor

from core.checkpoints.assemble import assemble, check_fits
from core.checkpoints.header import damaged
from core.data.tokenizers import ByteTokenizer
from core.errors import TinySQLError
from core.language_model import LanguageModel
from core.model.config import ModelConfig
from core.tasks.task import Task

MAGIC = b"TATER_TOT_CHECKPOINT_"
V2 = MAGIC + b"V2_TRANSFORMER"
TENSORS_A_BLOCK = 16
NORMS = {"attention_norm": "ln1", "mlp_norm": "ln2"}
LINEARS = {
    "attention.qkv": ("q", "k", "v"),
    "attention.out": ("out",),
    "mlp_up": ("ff1",),
    "mlp_down": ("ff2",),
}


class _Reader:
    """Never reads, or allocates, past the end of the file."""

    def __init__(self, file: BinaryIO, path: Path) -> None:
        self._file, self._path, self._left = file, path, path.stat().st_size

    def take(self, size: int) -> bytes:
        self._left -= size
        if self._left < 0:
            raise damaged(self._path, "it is truncated, or claims more data than it holds")
        return self._file.read(size)

    def number(self, most: int = 2**64) -> int:
        number = int.from_bytes(self.take(8), "little")
        if number > most:
            raise damaged(self._path, f"it has a count of {number:,} where at most {most:,} fits")
        return number

    def string(self) -> bytes:
        return self.take(self.number(most=256))

    def tensor(self, most: int) -> tuple[str, Tensor]:
        name = self.string().decode(errors="replace")
        shape = [self.number(most) for _ in range(self.number(most=2))]
        if self.number(most) != math.prod(shape):
            raise damaged(self._path, f"the size of {name!r} does not match its shape")
        values = torch.from_numpy(np.frombuffer(self.take(8 * math.prod(shape)), "<f8").copy())
        return name, values.reshape(shape).float()


def read_tater_tot(path: Path) -> LanguageModel:
    with path.open("rb") as file:
        if file.read(64).find(MAGIC + b"V1") >= 0:
            raise TinySQLError(
                f"{path} is a Tater Tot V1 checkpoint, an older and different model. Only V2 opens."
            )
        file.seek(0)
        reader = _Reader(file, path)
        if reader.string() != V2:
            raise TinySQLError(f"{path} is a Tater Tot checkpoint of an unknown version")
        size, context, width, hidden, layers, heads = (reader.number() for _ in range(6))
        config = ModelConfig(
            size, context, layers, heads, width, hidden, activation="gelu_tanh", output_bias=True
        )
        check_fits(path, config, bytes_a_weight=8)
        alphabet = reader.string()
        count = reader.number(most=TENSORS_A_BLOCK * (layers + 1))
        theirs = dict(reader.tensor(config.parameters) for _ in range(count))
    try:
        weights = _convert(theirs, layers)
    except (KeyError, RuntimeError, IndexError):
        raise damaged(path, "a tensor is missing or misshapen") from None
    example = "the " if set(b"the ") <= set(alphabet) else ""
    task = Task(ByteTokenizer([bytes([byte]) for byte in alphabet]), [example])
    return LanguageModel(assemble(path, config, weights, task), task)


def _convert(theirs: dict[str, Tensor], layers: int) -> dict[str, Tensor]:
    """Their matrices are [in, out], and ours [out, in]."""
    ours = {
        "token_embedding": theirs["token_embedding"],
        "position_embedding": theirs["positional_embedding"],
        "final_norm.weight": theirs["ln_f_gamma"].flatten(),
        "final_norm.bias": theirs["ln_f_beta"].flatten(),
        "output_weight": theirs["lm_head_w"].t(),
        "output_bias": theirs["lm_head_b"].flatten(),
    }
    for block in (f"blocks.{layer}." for layer in range(layers)):
        for name, norm in NORMS.items():
            ours[f"{block}{name}.weight"] = theirs[f"{block}{norm}_gamma"].flatten()
            ours[f"{block}{name}.bias"] = theirs[f"{block}{norm}_beta"].flatten()
        for name, parts in LINEARS.items():
            ours[f"{block}{name}.weight"] = torch.cat([theirs[f"{block}{p}_w"].t() for p in parts])
            ours[f"{block}{name}.bias"] = torch.cat(
                [theirs[f"{block}{p}_b"].flatten() for p in parts]
            )
    return ours
