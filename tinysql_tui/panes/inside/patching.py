"""Activation patching: where the difference between two prompts travels, and what carries it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict
from itertools import accumulate
from typing import TYPE_CHECKING

import core
from core.model.parts import MLP, parts_of
from tinysql_tui.drawing.canvas import Canvas, centred, spread, width_of, window
from tinysql_tui.drawing.heat import ink_on
from tinysql_tui.drawing.palette import Ink
from tinysql_tui.panes.view import Numbers, View
from tinysql_tui.state.subject import INSIDE
from tinysql_tui.state.view_state import Unavailable, ViewState
from tinysql_tui.text.circuit import swapped
from tinysql_tui.text.wording import layer_names, weight

if TYPE_CHECKING:
    from core.analysis import patching

NAMES, WIDEST, CELL = 10, 10, 5
Cell = Callable[[float], tuple[str, Ink]]


class Patching(View):
    name, pane, scale_name = "why", INSIDE, "patching"
    follows_highlight = True
    summary = "activation patching from another prompt, by layer and position or by part"
    hint = "enter by part or place · d other prompt · a measure · l layer"
    other_scale = "a share of the logit difference, or the probability"
    on_enter = "unfold"

    def sentence(self, state: ViewState) -> str:
        token = state.label(state.highlight)
        if self.rescaled(state):
            return f"patching: the probability of {token}"
        return f"patching: {token} against {state.label(state.rival)}"

    def draw(self, canvas: Canvas, state: ViewState) -> None:
        palette, found, plain = canvas.palette, _patching(state), self.rescaled(state)
        ours, theirs = (
            (found.p, found.p_other) if plain else (found.difference, found.difference_other)
        )
        gap = (ours - theirs) or 1e-9

        def cell(value: float) -> tuple[str, Ink]:
            lost = (ours - value) / gap
            share = (
                "·"
                if abs(lost) < 0.005
                else "-" * (lost < 0) + (weight(abs(lost)) if abs(lost) < 1 else f"{abs(lost):.1f}")
            )
            return weight(value) if plain else share, ink_on(palette, lost, 1)

        has = (
            f"has {ours:.3f}, and {theirs:.3f}"
            if plain
            else f"leads by {ours:+z.2f}, and {theirs:+z.2f}"
        )
        what = "what it has" if plain else "the share of that gap lost"
        parts = state.subject.unfolded
        y = canvas.paragraph(
            0,
            f"{state.label(state.highlight)} {has} with {swapped(found.tokens, found.other)}. Each"
            f" cell is {what} when one {'part' if parts else 'place'} is taken from there.",
            palette.dim,
        )
        if parts:
            _draw_parts(
                canvas.part(0, y), state, found.parts if plain else found.part_differences, cell
            )
        else:
            _draw_places(
                canvas.part(0, y), state, found, found.patched if plain else found.differences, cell
            )

    def numbers(self, state: ViewState) -> Numbers:
        return {"layers": layer_names(state.lm.config), **asdict(_patching(state))}


def _draw_places(
    canvas: Canvas,
    state: ViewState,
    found: patching.Patching,
    values: list[list[float]],
    cell: Cell,
) -> None:
    palette, names = canvas.palette, layer_names(state.lm.config)
    changed = [at for at, token in enumerate(found.tokens) if token != found.other[at]]
    widths = [
        min(WIDEST, max(4, width_of(label))) + 1 for label in state.labels[: len(found.tokens)]
    ]
    columns, x = _that_fit(widths, changed[0], canvas.width - NAMES - 2), NAMES
    layers = spread(len(names), canvas.height - 2, state.subject.layer + 1)
    tall = max(1, min(2, (canvas.height - 2) // len(names)))
    for row, layer in enumerate(layers):
        canvas.put(0, 2 + row * tall, names[layer], palette.dim)
    for at in columns:
        width = widths[at] - 1
        canvas.put(x, 1, centred(state.labels[at], width), palette.page.strong)
        if at in changed:
            canvas.put(x, 0, state.label(state.lm.token_id(found.other[at])), palette.other)
        if at and at - 1 not in columns:
            canvas.put(x - 1, 1, "…", palette.warning)
        for row, layer in enumerate(layers):
            text, ink = cell(values[layer][at])
            for below, line in enumerate([text, ""][:tall], 2 + row * tall):
                canvas.put(x, below, line.center(width), ink)
        x += widths[at]


def _draw_parts(canvas: Canvas, state: ViewState, values: dict[str, float], cell: Cell) -> None:
    palette, config = canvas.palette, state.lm.config
    layers = window(config.layers + config.copy_head, canvas.height - 1, state.subject.layer)
    heads = window(config.heads, (canvas.width - 7) // CELL - 1, state.subject.head)
    for place, head in enumerate(["MLP" * bool(config.neurons), *(f"H{head}" for head in heads)]):
        canvas.put(CELL * (place + 1), 0, head.center(CELL - 1), palette.dim)
    for part in parts_of(config):
        if part.layer in layers and (part.head == MLP or part.head in heads):
            y, place = (
                1 + part.layer - layers.start,
                0 if part.head == MLP else int(part.head) - heads.start + 1,
            )
            text, ink = cell(values[part.name(config)])
            canvas.put(
                0, y, f"L{part.layer}" if part.layer < config.layers else "copy", palette.dim
            )
            canvas.put(CELL * (place + 1), y, text.center(CELL - 1), ink)
    View.show_scrolling(canvas.part(0, 1), layers, config.layers + config.copy_head)


def _that_fit(widths: list[int], changed: int, room: int) -> list[int]:
    """The first change and the last token matter most, then those between, then those before."""
    last = len(widths) - 1
    wanted = sorted(
        range(len(widths)), key=lambda at: (at < changed, min(abs(at - changed), last - at))
    )
    used = accumulate(widths[at] for at in wanted)
    return sorted(at for at, total in zip(wanted, used, strict=True) if total <= room)


def _patching(state: ViewState) -> patching.Patching:
    if not state.other:
        raise Unavailable(
            "No prompt one word away has another answer. Press d to type another prompt."
        )
    arguments = state.prediction.prompt, state.other, state.highlight
    return state.ask("Patching", core.patch, *arguments, slow=True, against=state.rival)
