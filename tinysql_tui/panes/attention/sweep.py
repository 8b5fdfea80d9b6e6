"""Heads ranked by what switching each off does to the highlighted token."""

from __future__ import annotations

from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING

import core
from tinysql_tui.drawing.bars import signed_bar
from tinysql_tui.drawing.canvas import Canvas, window
from tinysql_tui.panes.view import Numbers, View
from tinysql_tui.state.subject import ATTENTION, Subject
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.wording import MODE_NAMES, head_name, probability

if TYPE_CHECKING:
    from core.analysis.patching import HeadEffect


class Sweep(View):
    name, pane = "sweep", ATTENTION
    follows_highlight = True
    summary = "every head switched off in turn, ranked by its effect on the highlighted token"
    hint = "↑↓ head · enter switches it off · u zero or even"
    on_enter = "switch-off"

    def title(self, state: ViewState) -> str:
        return f"which heads does {state.label(state.highlight)} need?"

    def draw(self, canvas: Canvas, state: ViewState) -> None:
        palette, ranked = canvas.palette, effects(state)
        how, token = MODE_NAMES[state.subject.knockout_mode], state.label(state.highlight)
        canvas.line(
            0, (f"{token} has {ranked[0].before:.3f}. With one head {how}, it has:", palette.dim)
        )
        changes = [-0.05, *(effect.after - effect.before for effect in ranked)]
        chosen = _rank(state, ranked)
        for y, rank in enumerate(window(len(ranked), canvas.height - 1, chosen), 1):
            layer, head, before, after = vars(ranked[rank]).values()
            name = head_name(state.lm.config, layer, head)
            canvas.put(0, y, "▸" * (rank == chosen), palette.warning)
            canvas.put(2, y, name, palette.page.marked if rank == chosen else palette.page)
            canvas.put(13, y, probability(after))
            change = "off" if state.is_off(layer, head) else f"{after - before:+.3f}"
            canvas.put(
                20,
                y,
                change,
                palette.bad if after < before * 0.98 or change == "off" else palette.dim,
            )
            signed_bar(canvas.part(28, y, height=1), 0, after - before, min(changes), max(changes))
            canvas.on_click(0, y, canvas.width, 1, partial(Subject.on_head, layer=layer, head=head))

    def numbers(self, state: ViewState) -> Numbers:
        return {"sweep": [asdict(effect) for effect in effects(state)]}

    def down(self, state: ViewState, places: int) -> Subject:
        ranked = effects(state)
        effect = ranked[max(0, min(_rank(state, ranked) + places, len(ranked) - 1))]
        return state.subject.on_head(effect.layer, effect.head)


def effects(state: ViewState) -> list[HeadEffect]:
    arguments = state.prediction.prompt, state.highlight, state.subject.knockout_mode
    return state.ask("Switching off each head", core.sweep_heads, *arguments, slow=True)


def _rank(state: ViewState, ranked: list[HeadEffect]) -> int:
    layer, head = state.head
    return [(effect.layer, effect.head) for effect in ranked].index((layer, head or 0))
