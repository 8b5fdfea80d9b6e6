"""Losses that a script measures without gradients, and on which of its splits."""

from __future__ import annotations

import linecache
import math
import re
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import torch
from torch import Tensor

from .attention import NOT_THE_SCRIPTS

Place = tuple[str, int]  # a file and a line
TRAINING = re.compile(r"""(?i)["']train(ing)?["']|train(ing)?_?(loss|data|set|loader|dl|ids|ppl)""")
HELD_OUT = re.compile(r"(?i)(?<![a-z])(val|test|dev(?!i)|held|eval_?(data|set|loader|loss))")
SPLITS = {"train": "train_loss", "training": "train_loss"}
SPLITS |= dict.fromkeys(("val", "valid", "validation", "test", "dev", "eval"), "val_loss")
MEAN, SUM = 1, 2  # as torch numbers its reductions


class Validation:
    def __init__(self) -> None:
        self.training_stack: set[Place] = set()  # it says nothing of a split
        self._sums: dict[str, list[Any]] = {}  # of tokens, losses, their squares, and batches
        self._is_guessed = False  # whether the latest is only a number that the script read
        self._undo: list[Callable[[], None]] = []

    def add(self, loss: Tensor | float, tokens: int) -> None:
        self._is_guessed = isinstance(loss, float)
        self.stop_waiting()
        loss = loss.detach().float() if isinstance(loss, Tensor) else loss
        sums = self._sums.setdefault(self._split(), [0, 0, 0, 0])
        for at, more in enumerate((tokens, tokens * loss, tokens * loss * loss, 1)):
            sums[at] = sums[at] + more

    def forget_guesses(self) -> None:
        if self._is_guessed:
            self._sums = {}

    def take(self) -> dict[str, float]:
        """The means since the last time, and how far luck may have moved the validation loss."""
        found = {}
        for name, (tokens, total, squares, batches) in self._sums.items():
            found[name] = mean = float(total) / tokens
            if name == "val_loss" and batches > 1:
                found["val_error"] = math.sqrt(max(0, float(squares) / tokens - mean**2) / batches)
        self._sums = {}
        return found

    def wait_for_loss(self, tokens: int, by_hand: bool, then: Callable[[], None]) -> None:
        """The model has given only its logits, and the script may now work out a loss from them.

        If it does that `by_hand`, the first single number that it looks at is taken.
        """

        def saw_library_loss(loss: Tensor, given: tuple[Any, ...]) -> None:
            _, targets, _, reduction, ignored, *_ = given
            counted = max(1, int((targets != ignored).sum()))
            self.add(loss if reduction == MEAN else loss.sum() / counted, counted)
            then()

        def saw_number(number: float, given: tuple[Any, ...]) -> None:
            if given[0].is_floating_point() and given[0].ndim == 0:
                self.add(number, tokens)
                then()

        self.stop_waiting()
        for name in ("cross_entropy_loss", "nll_loss_nd"):
            self._overhear(torch._C._nn, name, saw_library_loss)
        for name in ("item", "__float__") if by_hand else ():
            self._overhear(Tensor, name, saw_number)

    def stop_waiting(self) -> None:
        while self._undo:
            self._undo.pop()()

    def _overhear(self, owner: Any, name: str, tell: Callable[[Any, Any], None]) -> None:
        original = getattr(owner, name)

        def overheard(*args: Any, **kwargs: Any) -> Any:
            result = original(*args, **kwargs)
            try:
                tell(result, args)
            except Exception:
                self.stop_waiting()
            return result

        is_own = name in vars(owner)
        setattr(owner, name, overheard)
        self._undo.append(
            lambda: setattr(owner, name, original) if is_own else delattr(owner, name)
        )

    def _split(self) -> str:
        """By what the script calls it: in a variable, or on a line that led here."""
        for frame in script_frames():
            file, number = frame.f_code.co_filename, frame.f_lineno
            if (file, number) in self.training_stack:
                break
            for name in ("split", "phase", "mode", "name", "part", "which"):
                if isinstance(value := frame.f_locals.get(name), str) and value in SPLITS:
                    return SPLITS[value]
            line = linecache.getline(file, number).partition("#")[0]
            if bool(TRAINING.search(line)) != bool(HELD_OUT.search(line)):
                return "train_loss" if TRAINING.search(line) else "val_loss"
        return "val_loss"


def script_frames() -> list[FrameType]:
    """The innermost first."""
    frames = []
    frame: FrameType | None = sys._getframe()
    while frame:
        if not frame.f_code.co_filename.startswith(NOT_THE_SCRIPTS):
            frames.append(frame)
        frame = frame.f_back
    return frames
