"""Activation patching: where the difference between two prompts travels."""

from __future__ import annotations

from dataclasses import asdict
from itertools import accumulate
from typing import TYPE_CHECKING

import core
from tinysql_tui.drawing.canvas import Canvas, centred, width_of, window
from tinysql_tui.panes.view import Numbers, View
from tinysql_tui.state.subject import INSIDE
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.wording import layer_names, weight

if TYPE_CHECKING:
    from core.analysis import patching

NAMES, WIDEST = 11, 10


class Patching(View):
    name, pane = "patching", INSIDE
    follows_highlight = True
    summary = "activation patching between two prompts that differ in one token"
    hint = "enter edits the other prompt · ↑↓ candidate"
    on_enter = "patch"

    def title(self, state: ViewState) -> str:
        return f"patching: the probability of {state.label(state.highlight)}"

    def draw(self, canvas: Canvas, state: ViewState) -> None:
        palette, found, names = canvas.palette, _patching(state), layer_names(state.lm.config)
        changed = next(at for at, token in enumerate(found.tokens) if token != found.other[at])
        token = state.lm.token_id(found.other[changed])
        y = canvas.paragraph(
            0,
            f"{state.label(state.highlight)} has {found.p:.3f}, and {found.p_other:.3f} with"
            f" {state.label(token)} in place of {state.labels[changed]}. Each cell is what it has"
            " when that one place is copied from the other prompt.",
            palette.dim,
        )
        read = state.labels[: len(found.tokens)]  # those after the cursor play no part
        widths = [min(WIDEST, max(3, width_of(label))) + 1 for label in read]
        columns = _that_fit(widths, changed, canvas.width - NAMES)
        layers = window(len(names), canvas.height - y - 2, state.subject.layer + 1)
        tall = max(1, min(2, (canvas.height - y - 2) // len(names)))
        swing = max(abs(found.p_other - found.p), 1e-9)
        for row, layer in enumerate(layers):
            canvas.put(0, y + 2 + row * tall, names[layer], palette.dim)
        x = NAMES
        for at in columns:
            width = widths[at] - 1
            canvas.put(x, y + 1, centred(state.labels[at], width), palette.page.strong)
            if at == changed:
                canvas.put(x, y, state.label(token), palette.other)
            if at and at - 1 not in columns:
                canvas.put(x - 1, y + 1, "…", palette.warning)
            for row, layer in enumerate(layers):
                p = found.patched[layer][at]
                ink = palette.heat(abs(p - found.p) / swing)
                for below, text in enumerate([weight(p), ""][:tall], y + 2 + row * tall):
                    canvas.put(x, below, text.center(width), ink)
            x += widths[at]

    def numbers(self, state: ViewState) -> Numbers:
        return {"layers": layer_names(state.lm.config), **asdict(_patching(state))}


def _that_fit(widths: list[int], changed: int, room: int) -> list[int]:
    """The changed token and the last matter most, then those between, then those before."""
    last = len(widths) - 1
    wanted = sorted(
        range(len(widths)), key=lambda at: (at < changed, min(abs(at - changed), last - at))
    )
    used = accumulate(widths[at] for at in wanted)
    return sorted(at for at, total in zip(wanted, used, strict=True) if total <= room)


def other_prompt(state: ViewState) -> tuple[int, ...]:
    """The user's or, failing that, a suggestion."""
    swap, prediction = state.subject.swap, state.prediction
    if (
        swap
        and 0 <= (at := swap[0] - prediction.start) <= prediction.at
        and prediction.prompt[at] != swap[1]
    ):
        return (*prediction.prompt[:at], swap[1], *prediction.prompt[at + 1 :])
    from core.analysis.patching import similar_prompt

    return tuple(state.ask("Choosing another prompt", similar_prompt, prediction.prompt))


def _patching(state: ViewState) -> patching.Patching:
    arguments = state.prediction.prompt, other_prompt(state), state.highlight
    return state.ask("Patching", core.patch, *arguments, slow=True)
