"""Gathering the facts from which the doctor judges a script. It judges nothing itself."""

from __future__ import annotations

import ctypes
import math
import time
from statistics import median
from typing import Any

import torch
from torch import Tensor

from . import experiments
from .batches import MOST_PAIRS, Tally, Taught, shifts, taught
from .calls import Call, aside, loss_in, twin, unwrapped
from .language import Language, could_be_vocabulary, laid_out, logits_in
from .updates import Updates, graph_of

CLOSE_STEPS = 12  # that are examined, whatever it costs. Later ones only within a share of the time
SHARE = 0.005
EXPERIMENT_STEPS = (3, 12)  # as well as the first: a layer that starts at zero hides all before it
SAMPLED = 2048  # numbers of each weight
NEWS_SECONDS = 2.0


class Examination:
    def __init__(self) -> None:
        self.language: Language | None = None
        self.end: int | None = None  # the token, if it is known
        self.time_axis: int | None = None
        self._facts: dict[str, Any] = {"passes": 0, "updates": [], "piled_up": [], "batch_sums": []}
        self._tally, self._is_close = Tally(), True
        self._taught: list[Taught] = []  # by this backward pass
        self._loss: Tensor | None = None
        self._scale = 1.0
        self._last_call: Call | None = None
        self._validated: Call | None = None
        self._graded: set[int] = set()  # the weights that have had a gradient
        self._moved: set[int] = set()
        self._before: list[Tensor] = []
        self._began = self._told = time.monotonic()
        self._spent, self._is_new = 0.0, False

    def after_call(self, call: Call, output: Any) -> None:
        ids = call.ids
        assert ids is not None
        is_cheap = self._spent < SHARE * (time.monotonic() - self._began)
        if not (self._is_close or (is_cheap and self._tally.pairs < MOST_PAIRS)):
            return
        started = time.monotonic()
        found = logits_in(output, ids, could_be_vocabulary(call.module, ids))
        if found and found[0].requires_grad:
            logits, kept = found[1].detach(), ids.clone()

            def read(gradient: Tensor | None) -> None:
                nonlocal logits
                started = time.monotonic()
                try:  # it runs inside the script's backward pass
                    with torch.no_grad():
                        self._taught.append(taught(kept, logits, laid_out(gradient, kept)))  # type: ignore[arg-type]
                except Exception:
                    pass
                logits, self._spent = kept, self._spent + time.monotonic() - started

            found[0].register_hook(read)  # type: ignore[no-untyped-call]
        self._spent += time.monotonic() - started

    def at_validation(self, call: Call) -> None:
        """The modes that its parts are in are noted now, and tried later."""
        if "validation" not in self._facts and self._validated is None:
            self._validated = call.kept()._replace(module=twin(call.module, None))

    def before_backward(self, loss: Tensor, scaled: Tensor, updates: Updates) -> None:
        self._facts["passes"] += 1
        self._loss, self._taught = loss.detach().float().mean(), []
        self._scale = 1.0
        if not self._is_close:
            return
        if loss is not scaled:
            self._facts["is_scaled"] = True
            self._scale = float(scaled.detach().mean() / self._loss)
        if updates.passes == 1:
            self._before = self._before or list(map(_sample, updates.weights))
            if updates.step:
                held = _held(updates) or {id(one) for one in updates.weights}
                left = (one.grad for one in updates.weights if id(one) in held)
                self._facts["piled_up"].append(any(_is_some(grad) for grad in left))
        for node in graph_of(loss)[:40] if self._facts["passes"] <= CLOSE_STEPS else ():
            if type(node).__name__.startswith("NllLoss"):
                ignored = ctypes.c_int64(node._saved_ignore_index).value  # it comes unsigned
                is_empty = bool((node._saved_target == ignored).all())
                self._facts.setdefault("all_ignored", []).append(is_empty)

    def after_backward(self, call: Call | None, updates: Updates) -> None:
        self._last_call = call and call.changed(Tensor.detach)
        if self._is_close:
            self._graded |= {id(one) for one in updates.weights if one.grad is not None}
            self._is_close = self._facts["passes"] < 50 * CLOSE_STEPS
        self._check_finite(call, updates)
        if not call or (ids := call.ids) is None or self._loss is None:
            return
        if self._is_close and updates.passes == 1:
            sums = (ids.long() * (1 + torch.arange(ids.shape[1], device=ids.device))).sum(1)
            self._facts["batch_sums"].append(hash(tuple(sorted(sums.tolist()))))
            self._facts["rows"] = len(ids)
        batches = [one for one in self._taught if one.weights.any()] or self._taught
        if self._facts["passes"] <= CLOSE_STEPS and not any(one.weights.any() for one in batches):
            batches = self._taught_on_a_twin(call) or batches
        started = time.monotonic()
        if self.language and not batches:
            self._is_new |= self._tally.add_unexamined(ids if self.language.time_axis else ids.T)
        for batch in batches[-1:]:
            if self.time_axis is None:
                self.time_axis = _axis_of_targets(batch)
            batch = batch._replace(weights=batch.weights / self._scale)
            axis = self.language.time_axis if self.language else self.time_axis
            self._tally.add(batch.along(1 if axis is None else axis), float(self._loss))
            self._is_new = True
        self._taught, self._spent = [], self._spent + time.monotonic() - started

    def _check_finite(self, call: Call | None, updates: Updates) -> None:
        """Before the update spreads it to every weight. A GPU is not waited for at every step."""
        assert self._loss is not None
        is_due = self._loss.device.type == "cpu" or self._is_close or updates.step % 20 == 0
        if is_due and "not_finite" not in self._facts and not math.isfinite(self._loss):
            self._facts["not_finite"], self._is_new = {"step": updates.step + 1}, True
            self._facts["not_finite"] |= experiments.first_not_finite(call) if call else {}

    def _taught_on_a_twin(self, call: Call) -> list[Taught]:
        """Under `torch.compile`, no gradient is seen to reach the logits."""
        ids = call.ids
        assert ids is not None
        with aside(ids.device), torch.enable_grad():
            output = call.changed(Tensor.detach).on(twin(call.module))
            found, loss = (
                logits_in(output, ids, could_be_vocabulary(call.module, ids)),
                loss_in(output),
            )
            if not found or loss is None or not loss.requires_grad:
                return []
            (gradient,) = torch.autograd.grad(loss, found[0], allow_unused=True)
        if gradient is None:
            return []
        self._loss, self._scale = loss.detach(), 1.0
        return [taught(ids, found[1].detach(), laid_out(gradient, ids))]  # type: ignore[arg-type]

    def before_update(self, updates: Updates) -> None:
        if self._is_close and updates.passes:
            had_some = any(_is_some(one.grad) for one in updates.weights)
            self._facts["gradients_at_update"] = self._facts.get("gradients_at_update") or had_some

    def after_update(self, updates: Updates) -> None:
        step = updates.step
        if self._before:
            self._note_movement(updates)
        if self._is_close and step >= CLOSE_STEPS:
            self._is_close, self._spent = False, 0.0
        if step < CLOSE_STEPS or (step + 1) % max(10, 10 ** int(math.log10(step))) == 0:
            self._before = list(map(_sample, updates.weights))
        if step in EXPERIMENT_STEPS:
            self.experiment()

    def _note_movement(self, updates: Updates) -> None:
        sizes, shares = [], []
        for weight, before in zip(updates.weights, self._before, strict=True):
            if size := _size(_sample(weight) - before):
                self._moved.add(id(weight))
            if size and weight.ndim > 1 and _size(before):
                sizes.append(size)
                shares.append(size / _size(before))
        self._before, self._is_new = [], True
        if sizes and all(map(math.isfinite, shares)):
            moved = {"step": updates.step, "size": median(sizes), "share": median(shares)}
            self._facts["updates"].append(moved | {"lr": updates.rate})

    def experiment(self) -> None:
        if not (language := self.language):
            return
        self._is_new = True
        self._facts["attention"] = experiments.attention(language)
        for name, found in experiments.leaks(language).items():
            if name == "rounding" or found["moved"] >= self._facts.get(name, found)["moved"]:
                self._facts[name] = found
        self._facts["eval_mode"] = experiments.randomness(language.call, False)

    def news(self, updates: Updates, everything: bool) -> dict[str, Any] | None:
        if self._validated:
            call, self._validated, self._is_new = self._validated, None, True
            self._facts["validation"] = {"moved": 0.0}
            self._facts["validation"] = experiments.randomness(call, None)
        wait = NEWS_SECONDS * (1 if self._is_close else 3)
        if not (everything or (self._is_new and time.monotonic() - self._told > wait)):
            return None
        self._told, self._is_new = time.monotonic(), False
        facts = self._facts | {"steps": updates.step, "weights": self._weights(updates)}
        facts["has_optimizer"] = bool(updates.optimizers)
        facts["set_rate"] = max(
            (float(one.defaults.get("lr") or 0) for one in updates.optimizers), default=0
        )
        if self._tally.batches:
            facts["targets"] = self._tally.facts(
                self.language.vocabulary if self.language else 0, self.end
            )
        return facts

    def _weights(self, updates: Updates) -> dict[str, Any]:
        call, held = self._last_call, _held(updates)
        names = (
            {id(one): name for name, one in unwrapped(call.module).named_parameters()}
            if call
            else {}
        )

        def named(is_faulty: Any) -> list[str]:
            faulty = (one for one in updates.weights if one.requires_grad and is_faulty(id(one)))
            return [
                names.get(id(one)) or f"an unregistered weight of shape {list(one.shape)}"
                for one in faulty
            ][:50]

        groups = [group for one in updates.optimizers for group in one.param_groups]
        is_going = any(group.get("lr") for group in groups)
        idle = (group for group in groups if is_going and group.get("lr") == 0)
        frozen = {id(weight) for group in idle for weight in group["params"]}
        weights = {id(one) for one in updates.weights if isinstance(one, torch.nn.Parameter)}
        return {
            "count": len(updates.weights),
            "moved": len(self._moved),
            "without_gradient": named(lambda one: one in weights and one not in self._graded),
            "stuck": named(lambda one: one in frozen and one not in self._moved),
            "without_optimizer": named(
                lambda one: held and one in weights and one not in held and one not in self._moved
            ),
        }


def _held(updates: Updates) -> set[int]:
    groups = (group for optimizer in updates.optimizers for group in optimizer.param_groups)
    return {id(weight) for group in groups for weight in group["params"]}


def _is_some(gradient: Tensor | None) -> bool:
    return gradient is not None and (gradient.is_sparse or bool(gradient.any()))


def _sample(weight: Tensor) -> Tensor:
    numbers = weight.detach().flatten()
    return numbers[:: (len(numbers) // SAMPLED) | 1].to("cpu", torch.float32, copy=True)


def _size(numbers: Tensor) -> float:
    """The root of their mean square."""
    return float(numbers.square().mean().sqrt())


def _axis_of_targets(batch: Taught) -> int | None:
    """Time runs the way in which the targets are the tokens, shifted."""
    for axis in (1, 0):
        counts = shifts(batch.along(axis))
        if any(alike > 0.9 * total > 4 for shift, (alike, total) in counts.items() if shift):
            return axis
    return None
