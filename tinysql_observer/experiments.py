"""Experiments on a twin of the live model. Each changes one thing, and measures what moves."""

from __future__ import annotations

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from .calls import Call, aside, tensors_in, twin
from .language import Language


def leaks(language: Language) -> dict[str, Any]:
    """How far one row's guesses move when later tokens change, or when other rows do."""
    rows, axis = language.rows, language.time_axis
    half = rows.shape[1] // 2
    row = min(1, len(rows) - 1)  # a layer that runs down the batch leaks into all but the first
    others = (rows + 1) % max(2, int(rows.max()) + 1)
    later, beside = rows.clone(), others.clone()
    later[row, half:], beside[row] = others[row, half:], rows[row]

    def guesses(ids: Tensor) -> Tensor:
        call = language.call.with_ids(ids if axis else ids.T.contiguous())
        with aside(language.device):  # so each pass draws the same dropout
            try:
                logits = language.logits_of(call, twin(call.module, None)).select(1 - axis, row)
            except LookupError:  # given targets, it returns only its loss
                logits = language.read(ids[row].tolist(), False)[0]
            return logits.float().clone()

    before = guesses(rows)
    rounding = 0.05 if next(language.call.module.parameters()).element_size() < 4 else 2e-5
    found: dict[str, Any] = {"rounding": rounding * max(1, float(before.nan_to_num(0, 0, 0).std()))}
    if half:
        moves = (guesses(later) - before)[:half].abs().nan_to_num(0, 0).amax(-1)
        found["future"] = {"moved": float(moves.max()), "at": int(moves.argmax()), "changed": half}
    if len(rows) > 1:
        found["other_rows"] = {
            "moved": float((guesses(beside) - before).abs().nan_to_num(0, 0).max())
        }
    return found


def attention(language: Language) -> list[dict[str, Any]]:
    """For each place that works some out: how much looks ahead, and how its sums stand."""
    found = []
    for weights, module, line, by_softmax in language.caught:
        weights = weights.float().nan_to_num(0)
        rows, columns = weights.sum(-1), weights.sum(-2)
        found.append(
            {
                "module": module,
                "line": line,
                "ahead": float(weights.triu(1).sum(-1).max()),
                "row_sum": float(rows.flatten()[(rows - 1).abs().argmax()]),
                "columns_sum": bool((columns - 1).abs().max() < 0.02),
                "by_softmax": by_softmax,
            }
        )
    return found[:200]


def randomness(call: Call, training: bool | None) -> dict[str, Any]:
    """How far two passes over one batch differ."""
    device = next(call.module.parameters()).device
    with aside(device):
        outputs = (call.on(twin(call.module, training)) for _ in range(2))
        one, other = (max(tensors_in(output), key=torch.numel).float() for output in outputs)
    moved = float((one - other).abs().nan_to_num(0, 0).max())
    return {"moved": moved, "in_training_mode": training is None and call.module.training}


def first_not_finite(call: Call) -> dict[str, str]:
    """The weight that is no number or, failing that, the module that first gives none."""
    model, found = twin(call.module, None), []
    for name, weight in model.named_parameters():
        if not weight.isfinite().all():
            return {"weight": name}

    def look(name: str, module: nn.Module, given: Any, output: Any) -> None:
        floats = (one for one in tensors_in(output) if one.is_floating_point() and one.ndim)
        if any(one.isnan().any() or one.isposinf().any() for one in floats):
            found.append(name or type(module).__name__)

    for name, module in model.named_modules():
        module.register_forward_hook(partial(look, name))
    with aside(next(model.parameters()).device):
        call.on(model)
    return {"module": found[0]} if found else {}
