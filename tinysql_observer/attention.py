"""Catching attention as a model works it out, however that is written."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Callable, Collection
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

NOT_THE_SCRIPTS = str(Path(torch.__file__).parent), str(Path(__file__).parent)
PRODUCTS = "matmul", "__matmul__", "bmm", "einsum"


class Caught(NamedTuple):
    weights: Tensor  # [..., T, T]
    module: str
    line: str  # such as model.py:71
    by_softmax: bool


class Catching(TorchFunctionMode):
    def __init__(self, model: nn.Module, tokens: int, lines: Collection[str] | None) -> None:
        """Only what `lines` work out is taken, once they are known: much else may be square."""
        super().__init__()
        self.caught: list[Caught] = []
        self._names = {id(module): name for name, module in model.named_modules()}
        self._tokens, self._lines = tokens, lines
        self._awaits_values = False

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        result, name = func(*args, **kwargs), getattr(func, "__name__", "")
        if name == "scaled_dot_product_attention":
            if self._awaits_values:  # that softmax was worked out only to be looked at
                self.caught.pop()
            self._take(_fused_weights(func, list(args), kwargs), True)
        elif name == "multi_head_attention_forward":
            given = inspect.signature(F.multi_head_attention_forward).bind(*args, **kwargs)
            given.arguments.update(need_weights=True, average_attn_weights=False)
            self._take(func(*given.args, **given.kwargs)[1], True)
        elif name == "softmax":
            self._awaits_values = self._take(result, True)
        elif name in PRODUCTS:
            self._multiplied(next((one for one in args if isinstance(one, Tensor)), None))
        return result

    def _multiplied(self, left: Tensor | None) -> None:
        """What the values are really multiplied by. Its softmax may have been written by hand."""
        if left is None or not self._is_square(left) or left.min() < 0 or left.max() > 1.001:
            return
        if self._awaits_values:
            self.caught[-1] = self.caught[-1]._replace(weights=left)
        else:
            self._take(left, False)
        self._awaits_values = False

    def _is_square(self, tensor: Tensor) -> bool:
        return tensor.is_floating_point() and tensor.shape[-2:] == (self._tokens, self._tokens)

    def _take(self, weights: Tensor, by_softmax: bool) -> bool:
        self._awaits_values = False
        if not self._is_square(weights):
            return False
        module, line = None, ""
        frame: FrameType | None = sys._getframe()
        while frame and (module is None or not line):
            file = frame.f_code.co_filename
            if not line and not file.startswith(NOT_THE_SCRIPTS):
                line = f"{Path(file).name}:{frame.f_lineno}"
            if module is None:
                module = self._names.get(id(frame.f_locals.get("self")))
            frame = frame.f_back
        if self._lines is not None and line not in self._lines:
            return False
        self.caught.append(Caught(weights, module or "", line, by_softmax))
        return True


def _fused_weights(
    attend: Callable[..., Tensor], args: list[Any], kwargs: dict[str, Any]
) -> Tensor:
    """With the identity for its values, what it gives back is its weights."""
    names = "query", "key", "value", "attn_mask", "dropout_p", "is_causal"
    given: dict[str, Any] = dict(zip(names, args, strict=False)) | kwargs | {"dropout_p": 0.0}
    value = given["value"]
    identity = torch.eye(value.shape[-2], dtype=value.dtype, device=value.device)
    return attend(**given | {"value": identity.expand(*value.shape[:-1], -1)})


def by_layer(caught: list[Caught], rows: int) -> Tensor | None:
    """[layers, heads, T, T], for the first of a batch of so many rows."""
    layers: list[list[Tensor]] = []
    last = None
    for one in caught:
        if one.weights.shape[:-2].numel() % rows:
            continue
        heads = one.weights.reshape(rows, -1, *one.weights.shape[-2:])[0].float()
        owner = re.sub(r"(?i)(?<=head)(s?)\.\d+$|(?<=\d)(\.\D+)\.\d+$", r"\1\2", one.module)
        if len(heads) == 1 and owner == last:  # each head is a module, or a turn of a loop
            layers[-1].append(heads[0])
        else:
            layers.append(list(heads))
        last = owner if len(heads) == 1 else None
    fewest = min(map(len, layers), default=0)
    return torch.stack([torch.stack(heads[:fewest]) for heads in layers]) if layers else None
