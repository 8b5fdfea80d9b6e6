"""One call of a script's model, and how to make it again without the script noticing."""

from __future__ import annotations

import copy
import random
import sys
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

LARGEST_COPIED = (
    100_000  # numbers in a buffer. Larger ones are masks and tables, which never change
)


class Call(NamedTuple):
    module: nn.Module
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def ids(self) -> Tensor | None:
        """The token ids, if it has any: its first table of integers."""
        given = tensors_in([self.kwargs.get("input_ids"), self.args, self.kwargs])
        return next((one for one in given if one.ndim == 2 and is_integer(one)), None)

    def changed(self, change: Callable[[Tensor], Any]) -> Call:
        return Call(self.module, _changed(self.args, change), _changed(self.kwargs, change))

    def with_ids(self, new: Tensor) -> Call:
        ids = self.ids
        return self.changed(lambda one: new if one is ids else one)

    def kept(self) -> Call:
        """The script may reuse its tensors."""
        return self.changed(lambda one: one.detach().clone())

    def on(self, module: nn.Module) -> Any:
        return module(*self.args, **self.kwargs)


def is_integer(tensor: Tensor) -> bool:
    return not (tensor.is_floating_point() or tensor.is_complex() or tensor.dtype == torch.bool)


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for one in value.values() if isinstance(value, Mapping) else value:
            yield from tensors_in(one)
    elif hasattr(value, "__dataclass_fields__"):
        yield from tensors_in(vars(value))


def loss_in(output: Any) -> Tensor | None:
    given = tensors_in([getattr(output, "loss", None), output])
    return next((one for one in given if one.ndim == 0 and one.is_floating_point()), None)


def _changed(value: Any, change: Callable[[Tensor], Any]) -> Any:
    if isinstance(value, Tensor):
        return change(value)
    if isinstance(value, Mapping):
        return {key: _changed(one, change) for key, one in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_changed(one, change) for one in value)
    return value


def unwrapped(module: nn.Module) -> nn.Module:
    """Without `torch.compile` or DDP around it."""
    if isinstance(module, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped(module.module)
    inner = module._modules.get("_orig_mod")
    return module if inner is None else unwrapped(inner)


def twin(module: nn.Module, training: bool | None = False) -> nn.Module:
    """It shares the weights and nothing else, so whatever a pass notes down is noted on the twin.

    A `training` of None leaves each part in the mode that it is in.
    """
    module = unwrapped(module)
    if isinstance(module, torch.jit.ScriptModule) or "FSDP" in type(module).__name__:
        raise TypeError(f"a {type(module).__name__} cannot be run apart from its script")
    other = object.__new__(type(module))
    state = vars(other)
    for name, value in vars(module).items():
        state[name] = copy.copy(value) if type(value) in (list, set, dict, OrderedDict) else value
    if type(module).forward is not nn.Module.forward:
        state.pop("forward", None)  # one that a library has put there calls the original
    state |= {"_compiled_call_impl": None, "_forward_hooks": OrderedDict()}
    state["training"] = module.training if training is None else training
    for name, buffer in module._buffers.items():
        if buffer is not None and buffer.numel() <= LARGEST_COPIED:
            state["_buffers"][name] = buffer.clone()
    for name, child in module._modules.items():
        state["_modules"][name] = None if child is None else twin(child, training)
    return other


@contextmanager
def aside(device: torch.device) -> Iterator[None]:
    """No gradients are kept, nothing is compiled, and every random number is put back."""
    with ExitStack() as stack:
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        stack.callback(random.setstate, random.getstate())
        if numpy := sys.modules.get("numpy.random"):
            stack.callback(numpy.set_state, numpy.get_state())
        if device.type != "cpu":
            maker = getattr(torch, device.type)
            stack.callback(maker.set_rng_state, maker.get_rng_state(device), device)
        if "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance"):
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        stack.callback(torch.clear_autocast_cache)  # or training would get casts with no gradient
        stack.enter_context(torch.autocast(device.type, enabled=False))
        stack.enter_context(torch.no_grad())
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")
        yield
