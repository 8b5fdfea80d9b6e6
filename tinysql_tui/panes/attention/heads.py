"""Every head at once, each with the name that measurement gives it."""

from __future__ import annotations

from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING

import core
from tinysql_tui.drawing.bars import column_rows
from tinysql_tui.drawing.canvas import Canvas, window
from tinysql_tui.drawing.palette import Ink
from tinysql_tui.inference.jobs import Pending
from tinysql_tui.panes.attention.weights import AttentionView
from tinysql_tui.panes.view import Numbers
from tinysql_tui.state import actions
from tinysql_tui.state.intents import Intent, Show
from tinysql_tui.state.subject import Subject
from tinysql_tui.state.view_state import Unavailable, ViewState
from tinysql_tui.text.wording import SHORT_HABITS, fit, head_name, in_prose, weight

if TYPE_CHECKING:
    from core.analysis.concepts.heads import HeadRole

NARROWEST, SHORTEST, THUMBNAIL = 18, 3, 16


class Heads(AttentionView):
    name = "heads"
    summary = "What does each head do?"
    hint = "arrows pick a head · enter opens it · x switch off"

    def enter(self) -> Intent:
        return Show(lambda subject: subject.showing(self.pane, "tokens"))

    def sentence(self, state: ViewState) -> str:
        at = state.prediction.at
        if at < 2:
            return f"From {state.here} there is little to look back at. → moves on."
        # Not the first token, on which idle heads rest, nor the cursor's own.
        rows = {head: _row(state, *head)[1:at] for head in state.lm.heads}
        head = max(rows, key=lambda one: max(rows[one]))
        word = in_prose(state.labels[1 + rows[head].index(max(rows[head]))])
        return (
            f"From {state.here}, the sharpest look at an earlier word is by"
            f" {head_name(state.lm.config, *head)}, which gives {max(rows[head]):.2f} of its"
            f" attention to {word}."
        )

    def draw(self, canvas: Canvas, state: ViewState) -> None:
        config, subject = state.lm.config, state.subject
        roles: dict[tuple[int, int], HeadRole] = {}
        try:
            roles = {(role.layer, role.head): role for role in _roles(state)}
            note = "In green: where a head looks as a habit, over many prompts."
            if any(role.label == "finds the SELECT column" for role in roles.values()):
                note = "Green is a habit over many prompts. The column is always third."
        except (Pending, Unavailable) as pending:
            note = str(pending)
        layers = window(
            config.layers + config.copy_head, (canvas.height - 1) // SHORTEST, subject.layer
        )
        heads = window(config.heads, canvas.width // NARROWEST, state.head[1] or 0)
        hidden = any(layer not in layers or head not in heads for layer, head in state.lm.heads)
        more = f"Arrows reach all {len(state.lm.heads)}. " if hidden else ""
        canvas.line(canvas.height - 1, (more, canvas.palette.warning), (note, canvas.palette.dim))
        width, height = canvas.width // len(heads), (canvas.height - 1) // len(layers)
        for row, layer in enumerate(layers):
            for place, head in enumerate(heads if layer < config.layers else [0]):
                cell = canvas.part(place * width, row * height, width - 1, height)
                self._draw_head(cell, state, layer, head, roles.get((layer, head)))
                cell.on_click(0, 0, width, height, partial(Subject.on_head, layer=layer, head=head))

    def numbers(self, state: ViewState) -> Numbers:
        return {
            "heads": [
                {**asdict(role), "weights": _row(state, role.layer, role.head)}
                for role in _roles(state)
            ]
        }

    def across(self, state: ViewState, places: int) -> Subject:
        return actions.move_head(state, heads=places)

    def down(self, state: ViewState, places: int) -> Subject:
        return actions.move_head(state, layers=places)

    def _draw_head(
        self, canvas: Canvas, state: ViewState, layer: int, head: int, role: HeadRole | None
    ) -> None:
        palette, weights = canvas.palette, _row(state, layer, head)
        if palette.smooth and canvas.height >= 6 and canvas.width >= THUMBNAIL + 24:
            side = min(THUMBNAIL, 2 * (canvas.height - 1), len(state.labels))
            _draw_thumbnail(canvas, state, layer, head, side)
            canvas = canvas.part(side + 1, 0)
        shades = self.shades(state, weights)
        target = max(range(len(shades)), key=shades.__getitem__)
        chosen = state.head in ((layer, head), (layer, None))
        name = head_name(state.lm.config, layer, head)
        x = canvas.put(0, 0, name, palette.warning.marked if chosen else palette.page.strong) + 1
        if state.is_off(layer, head):
            canvas.put(x, 0, "OFF", palette.bad.marked)
        else:
            label = fit(state.labels[target], canvas.width - x - 4).rstrip()
            canvas.line(0, label, (f" {weight(weights[target])}", palette.model), x=x)
        each = -(-len(shades) // max(1, canvas.width))  # tokens to a bar
        bars = [sum(shades[at : at + each]) for at in range(0, len(shades), each)]
        stretch = max(1, min(2, canvas.width // len(bars)))
        tall = max(1, min(4, canvas.height - 2))
        for y, glyphs in enumerate(column_rows(bars, tall), 1):
            canvas.put(0, y, "".join(glyph * stretch for glyph in glyphs), palette.model)
        if role and role.label:
            fits = len(role.label) + 4 <= canvas.width
            label = role.label if fits else SHORT_HABITS.get(role.label, role.label)
            canvas.line(1 + tall, (f"{label} {weight(role.scores[role.label])}", palette.truth))


def _draw_thumbnail(canvas: Canvas, state: ViewState, layer: int, head: int, side: int) -> None:
    """The matrix near the cursor, two of its rows to each row of cells."""
    near = window(len(state.labels), side, state.prediction.at)
    page, heat = canvas.palette.page.background, canvas.palette.heat
    colours = [
        [heat(share).background for share in state.attention(at, (layer, head))[near.start :]]
        + [page] * side
        for at in near
    ] + [[page] * side]
    for y in range((len(near) + 1) // 2):
        for x in range(min(len(near), 2 * y + 2)):
            canvas.put(x, y, "▀", Ink(colours[2 * y][x], colours[2 * y + 1][x]))


def _row(state: ViewState, layer: int, head: int) -> list[float]:
    return state.attention(state.prediction.at, (layer, head))


def _roles(state: ViewState) -> list[HeadRole]:
    if state.lm.is_outside:  # it would take hundreds of its passes
        raise Unavailable("")
    return state.ask("Naming the heads", core.name_heads, slow=True)
