"""Heads and MLPs, ranked by what switching each off does to the highlighted token."""

from __future__ import annotations

from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING

import core
from core.model.parts import MLP, Part
from tinysql_tui.drawing.bars import signed_bar
from tinysql_tui.drawing.canvas import Canvas, window
from tinysql_tui.panes.view import Listing, Numbers
from tinysql_tui.state.subject import INSIDE
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.wording import MODE_NAMES, probability

if TYPE_CHECKING:
    from core.analysis.patching import HeadEffect


class Sweep(Listing):
    name, pane, scale_name = "why", INSIDE, "sweep"
    follows_highlight = True
    summary = "every head and MLP switched off in turn, ranked by its effect on the token"
    hint = "↑↓ part · enter switches it off · u how · a against a rival"
    other_scale = "the probability, or the logit difference from a rival"
    on_enter = "switch-off"

    def sentence(self, state: ViewState) -> str:
        versus = f" to beat {state.label(state.rival)}" if self.versus(state) else ""
        return f"which parts does {state.label(state.highlight)} need{versus}?"

    def parts(self, state: ViewState) -> list[Part]:
        return [
            Part(effect.layer, MLP if effect.head == MLP else int(effect.head))
            for effect in self.effects(state)
        ]

    def effects(self, state: ViewState) -> list[HeadEffect]:
        arguments = state.prediction.prompt, state.highlight, state.subject.knockout_mode
        rival = state.rival if self.versus(state) else None
        return state.ask(
            "Switching off each part",
            core.sweep_heads,
            *arguments,
            slow=True,
            against=rival,
            mlps=True,
        )

    def draw(self, canvas: Canvas, state: ViewState) -> None:
        palette, ranked, parts, versus = (
            canvas.palette,
            self.effects(state),
            self.parts(state),
            self.versus(state),
        )
        pairs = [
            (e.difference_before or 0, e.difference_after or 0) if versus else (e.before, e.after)
            for e in ranked
        ]
        how, token = MODE_NAMES[state.subject.knockout_mode], state.label(state.highlight)
        has = f"leads by {pairs[0][0]:+z.2f}" if versus else f"has {pairs[0][0]:.3f}"
        canvas.line(0, (f"{token} {has}. With one part {how}:", palette.dim))
        changes, chosen = [-0.05, *(after - before for before, after in pairs)], self.row(state)
        rows = window(len(ranked), canvas.height - 1, chosen)
        for y, rank in enumerate(rows, 1):
            (before, after), off = pairs[rank], state.is_part_off(parts[rank])
            canvas.put(0, y, "▸" * (rank == chosen), palette.warning)
            canvas.put(
                2,
                y,
                parts[rank].name(state.lm.config),
                palette.page.marked if rank == chosen else palette.page,
            )
            canvas.put(12, y, f"{after:+z6.2f}" if versus else f" {probability(after)}")
            hurt = off or before - after > 0.02 * abs(before)
            canvas.put(
                20,
                y,
                "off" if off else f"{after - before:+z.3f}",
                palette.bad if hurt else palette.dim,
            )
            signed_bar(
                canvas.part(28, y, canvas.width - 30, 1),
                0,
                after - before,
                min(changes),
                max(changes),
            )
            canvas.on_click(0, y, canvas.width, 1, partial(self.on_row, row=rank, part=parts[rank]))
        self.show_scrolling(canvas.part(0, 1), rows, len(ranked))

    def numbers(self, state: ViewState) -> Numbers:
        effects = [asdict(effect) for effect in self.effects(state)]
        return {
            "sweep": [effect for effect in effects if effect["head"] != MLP],
            "mlps": [effect for effect in effects if effect["head"] == MLP],
            "against": state.lm.vocabulary[state.rival] if self.versus(state) else None,
        }
