"""The part of `about` that shows how far fine-tuning has moved each part of the model."""

from __future__ import annotations

from typing import TYPE_CHECKING

import core
from core.errors import TinySQLError
from core.progress import Progress
from tinysql_tui.drawing.bars import bar
from tinysql_tui.drawing.canvas import Canvas, Span
from tinysql_tui.inference.jobs import Pending
from tinysql_tui.state.view_state import ViewState

if TYPE_CHECKING:
    from core.language_model import LanguageModel

NAME, SHARE = 13, 6  # columns


def movement(state: ViewState) -> dict[str, float]:
    loaded = state.prediction.pinned if state.base_is_pinned else None
    return state.ask("Measuring", _measure, state.run.checkpoint, loaded, slow=True, intact=True)


def _measure(
    lm: LanguageModel, run: str, first: LanguageModel | None, progress: Progress
) -> dict[str, float]:
    from core.analysis import movement

    return movement.movement(lm, first or core.load(run, 0), progress)


def say(state: ViewState) -> str:
    from core.analysis.movement import trained_weights

    moved, (trained, total) = movement(state), trained_weights(state.lm)
    most = max(moved, key=moved.__getitem__)
    text = f"The part that has moved most is {most}, by {_percent(moved[most])} of its size."
    if not moved[most]:
        text = "Nothing has moved yet from the base model."
    if trained < total:
        return f"{text} LoRA trains {trained:,} of {total:,} weights, adapters included."
    return f"{text} All {total:,} weights are trained."


def rows(canvas: Canvas, state: ViewState) -> list[Span]:
    """A layer's attention and MLP share a row."""
    heading = "How far each part has moved, as a share of its size"
    lines: list[Span] = [(heading, canvas.palette.model.strong)]
    try:
        moved = movement(state)
    except (Pending, TinySQLError) as reason:
        return [*lines, f"  {reason}"]
    most, half = max(moved.values()) or 1, (canvas.width - 2) // 2
    length, table = half - NAME - SHARE - 3, list[str]()
    for name, share in moved.items():
        cell = f"{name:{NAME}}{_percent(share):>{SHARE}} {bar(share / most, length)}".ljust(half)
        if name.endswith("MLP"):
            table[-1] += cell
        else:
            table.append(f"  {cell}")
    return [*lines, *(row.rstrip() for row in table)]


def _percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.1 else f"{share:.0%}"
