"""A script's model as a language model: from any token ids to its guesses and its attention."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import Any

import torch
from torch import Tensor, nn

from .attention import Catching, Caught, by_layer
from .calls import Call, aside, is_integer, tensors_in, twin

SPARE_ROWS = 2  # an embedding may have rows for tokens that are never predicted


def logits_in(
    output: Any, ids: Tensor, sizes: Callable[[int], bool]
) -> tuple[Tensor, Tensor] | None:
    """The tensor that holds a score for each token at each place; and it as [*ids.shape, V]."""
    for found in tensors_in([getattr(output, "logits", None), output]):
        laid = laid_out(found, ids) if found.is_floating_point() else None
        if laid is not None and sizes(laid.shape[-1]):
            return found, laid
    return None


def laid_out(scores: Tensor, ids: Tensor) -> Tensor | None:
    rows, columns = ids.shape
    if scores.ndim == 3 and scores.shape[:2] == (rows, columns):
        return scores
    if scores.ndim == 2 and len(scores) == rows * columns:
        return scores.reshape(rows, columns, -1)
    if scores.ndim == 3 and scores.shape[::2] == (rows, columns):
        return scores.transpose(1, 2)
    if scores.ndim == 3 and scores.shape[:2] == (columns, rows):
        return scores.transpose(0, 1)
    return None


def could_be_vocabulary(model: nn.Module, ids: Tensor) -> Callable[[int], bool]:
    tables = [one.num_embeddings for one in model.modules() if isinstance(one, nn.Embedding)]
    highest = int(ids.max())

    def fits(size: int) -> bool:
        is_near = any(abs(rows - size) <= SPARE_ROWS for rows in tables if rows > highest)
        return is_near or (not tables and size > highest)

    return fits


def are_probabilities(scores: Tensor) -> bool:
    return bool(scores.min() >= 0 and (scores.sum(-1) - 1).abs().max() < 0.01)


class Language:
    """Raises LookupError if the model gives no score for each token of a vocabulary."""

    def __init__(self, call: Call, time_axis: int | None) -> None:
        """`call` is one that the script made."""
        assert call.ids is not None
        self.call, self.ids, self.device = call, call.ids, call.ids.device
        self._sizes = could_be_vocabulary(call.module, self.ids)
        self._lines: set[str] | None = None
        with aside(self.device):
            self.time_axis = self._axis_that_mixes() if time_axis is None else time_axis
            self.rows = self.ids if self.time_axis else self.ids.T
            self.longest = self.rows.shape[1]
            self._way = self._simplest_way()
            logits, attention, self.caught = self._pass(
                self._telling_prompt(), True, twin(call.module)
            )
        self.vocabulary = logits.shape[-1]
        self._lines = {one.line for one in self.caught}
        self.layers, self.heads = (0, 0) if attention is None else attention.shape[:2]

    @property
    def has_one_length(self) -> bool:
        return self._way == self._in_the_whole_batch

    def read(
        self, ids: list[int], attend: bool, model: nn.Module | None = None
    ) -> tuple[Tensor, Tensor]:
        """Logits [T, V], and attention [layers, heads, T, T]. Call it `aside`."""
        row = torch.tensor(ids, device=self.device, dtype=self.ids.dtype)
        attend = attend and bool(self.layers)
        model = twin(self.call.module) if model is None else model
        logits, attention, _ = self._pass(row, attend and len(ids) > 1, model)
        if attention is None or len(attention) < self.layers:
            attention = torch.ones(self.layers * attend, self.heads, 1, 1)
        return logits, attention[: self.layers, : self.heads, : len(ids), : len(ids)]

    def logits_of(self, call: Call, model: nn.Module) -> Tensor:
        """[rows, columns, V], as the ids are laid out."""
        assert call.ids is not None
        if (found := logits_in(call.on(model), call.ids, self._sizes)) is None:
            raise LookupError("it gives no score for each token at each place")
        return found[1]

    def _pass(
        self,
        row: Tensor,
        attend: bool,
        model: nn.Module,
        way: Callable[[Tensor], Call] | None = None,
    ) -> tuple[Tensor, Tensor | None, list[Caught]]:
        call = (way or self._way)(row)
        assert call.ids is not None
        catching = Catching(model, call.ids.shape[self.time_axis], self._lines)
        with catching if attend else nullcontext():
            logits = self.logits_of(call, model).select(1 - self.time_axis, 0)[: len(row)].float()
        if are_probabilities(logits):
            logits = logits.clamp(min=1e-30).log()
        return (
            logits,
            by_layer(catching.caught, call.ids.shape[1 - self.time_axis]),
            catching.caught,
        )

    def _telling_prompt(self) -> Tensor:
        """Of a length that nothing else in a model is likely to have."""
        return self.rows[0, : next((n for n in (13, 11, 7, 5, 3) if n <= self.longest), 2)]

    def _axis_that_mixes(self) -> int:
        """Time runs the way in which one token changes the guesses at others."""
        other, model = self.ids.clone(), twin(self.call.module)
        other[0, 0] = (other[0, 0] + 1) % (int(self.ids.max()) + 1)
        try:
            with aside(self.device):
                before = self.logits_of(self.call, model)
            moved = (self.logits_of(self.call.with_ids(other), model) != before).any(-1)
        except LookupError:  # given targets, it returns only its loss
            return 1
        return 0 if moved[1:, 0].any() and not moved[0, 1:].any() else 1

    # Three ways to put a prompt to it.

    def _simplest_way(self) -> Callable[[Tensor], Call]:
        """The first that gives what the script's own call would."""
        model, row, right = twin(self.call.module), self.rows[0], None
        with suppress(LookupError), aside(self.device):
            right = self._pass(row, False, model, self._in_the_whole_batch)[0]
        for way in (self._alone, self._as_its_own_targets):
            with suppress(Exception), aside(self.device):
                logits = self._pass(row, False, model, way)[0]
                self._pass(row[:2], False, model, way)
                has_masks = any(one.shape != self.ids.shape for one in tensors_in(self.call[1:]))
                if right is None or not has_masks or torch.allclose(logits, right, 0.01, 0.001):
                    return way
        if right is None:
            raise LookupError("it gives no score for each token at each place")
        return self._in_the_whole_batch

    def _alone(self, row: Tensor) -> Call:
        ids = row.unsqueeze(1 - self.time_axis)
        name = next((name for name, one in self.call.kwargs.items() if one is self.ids), None)
        return (
            Call(self.call.module, (), {name: ids}) if name else Call(self.call.module, (ids,), {})
        )

    def _as_its_own_targets(self, row: Tensor) -> Call:
        """Without targets, nanoGPT guesses only after the last token."""
        ids = row.unsqueeze(1 - self.time_axis)
        return self.call.changed(lambda one: ids.to(one) if self._is_like_ids(one) else None)

    def _in_the_whole_batch(self, row: Tensor) -> Call:
        """With every mask and state of the script's, in the first row of its own batch."""
        ids = self.ids.clone()
        first = ids.select(1 - self.time_axis, 0)
        first[: len(row)], first[len(row) :] = row, row[-1]

        def change(one: Tensor) -> Tensor:
            if one is not self.ids and one.shape == ids.shape and one.min() >= 0 and one.max() <= 1:
                return one.flatten().long().mode().values.to(one).expand_as(one)  # no padding
            return ids if one is self.ids else one

        call = self.call.changed(change)
        call.kwargs.pop("position_ids", None)
        return call

    def _is_like_ids(self, tensor: Tensor) -> bool:
        return tensor.shape == self.ids.shape and is_integer(tensor)
