"""The four places where torch tells the observer what a script is doing."""

from __future__ import annotations

import atexit
import os
import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from . import FOLDER_VARIABLE
from .calls import Call
from .folder import Folder
from .observer import Observer

current: Observer | None = None
_installed = _in_a_call = _in_backward = _hidden_from_compiler = False


def observe_script() -> None:
    observe(Observer(Folder(Path(os.environ[FOLDER_VARIABLE])), supervised=True))


def observe(observer: Observer | None) -> None:
    global current, _installed
    current = observer
    if _installed:
        return
    _installed = True
    module: Any = torch.nn.Module
    module.__call__ = _watching_calls(module.__call__)
    torch.autograd.backward = _watching_backward(torch.autograd.backward)
    scaler: Any = torch.amp.GradScaler
    scaler.scale = _watching_scale(scaler.scale)
    register_optimizer_step_pre_hook(lambda optimizer, *_: _tell("before_update", optimizer))
    atexit.register(_tell, "at_exit")
    if hasattr(os, "register_at_fork"):  # a DataLoader's worker must leave the run alone
        os.register_at_fork(after_in_child=_forget_a_begun_run)


def _forget_a_begun_run() -> None:
    if current and current.has_begun:
        observe(None)


def _tell(event: str, *news: Any) -> None:
    if current and not current.busy and not torch.compiler.is_compiling():
        current.handle(event, *news)


def _watching_calls(original: Callable[..., Any]) -> Callable[..., Any]:
    """Only the outermost module's are of interest."""

    @wraps(original)
    def call(module: torch.nn.Module, /, *args: Any, **kwargs: Any) -> Any:
        global _in_a_call
        is_outermost = not (torch.compiler.is_compiling() or _in_a_call or _in_backward)
        try:
            if not is_outermost or not current or current.busy:
                return original(module, *args, **kwargs)
            _hide_from_compiler(call)
            if isinstance(module, torch.nn.Embedding):
                _watch_forward_of_its_owner()
            _in_a_call = True
            try:
                _tell("before_call", module)
                output = original(module, *args, **kwargs)
                _tell("after_call", Call(module, args, kwargs), output)
                return output
            finally:
                _in_a_call = False
        except Exception as error:  # so that the script's traceback is its own
            error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
            raise

    return call


def _watch_forward_of_its_owner() -> None:
    """For a script that calls `model.forward(ids)`, where `model(ids)` is usual."""
    frame, owner = sys._getframe(2), None
    while frame.f_code.co_name == "forward" and frame.f_back:
        owner, frame = frame.f_locals.get("self"), frame.f_back
    if isinstance(owner, torch.nn.Module) and not hasattr(type(owner).forward, "__wrapped__"):
        kind: Any = type(owner)
        kind.forward = _watching_calls(kind.forward)


def _hide_from_compiler(function: Callable[..., Any]) -> None:
    """Or else, after a break in its graph, `torch.compile` would compile our wrapper."""
    global _hidden_from_compiler
    if not _hidden_from_compiler and (frames := sys.modules.get("torch._dynamo.eval_frame")):
        _hidden_from_compiler = True
        getattr(frames, "skip_code", id)(function.__code__)


def _watching_backward(original: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(original)
    def backward(tensors: Any, *args: Any, **kwargs: Any) -> Any:
        global _in_backward
        if _in_backward:  # as when a checkpointed layer is worked out again
            return original(tensors, *args, **kwargs)
        _tell("before_backward", tensors if isinstance(tensors, torch.Tensor) else tensors[0])
        _in_backward = True
        try:
            original(tensors, *args, **kwargs)
        finally:
            _in_backward = False
        return _tell("after_backward")

    return backward


def _watching_scale(original: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(original)
    def scale(scaler: Any, outputs: Any) -> Any:
        if scaler.is_enabled():
            _tell("before_scaling", outputs)
        return original(scaler, outputs)

    return scale
