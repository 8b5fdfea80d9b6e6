"""The neurons behind the highlighted token, and what the chosen one does elsewhere."""

from __future__ import annotations

from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING

import core
from core.model.parts import MLP, Part
from tinysql_tui.drawing.bars import signed_bar
from tinysql_tui.drawing.canvas import Canvas, Span, width_of, window
from tinysql_tui.inference.jobs import Pending
from tinysql_tui.panes.view import Listing, Numbers
from tinysql_tui.state.subject import INSIDE, Subject
from tinysql_tui.state.view_state import Unavailable, ViewState
from tinysql_tui.text.printable import printable, token_label

if TYPE_CHECKING:
    from core.analysis.neurons import NeuronEffect, NeuronProfile


class Neurons(Listing):
    name, pane = "neurons", INSIDE
    follows_highlight = fills = True
    summary = "Which neurons mattered?"
    hint = "↑↓ neuron · x off · a by firing · enter one layer or all · R rival"
    other_scale = "by effect or by firing"
    on_enter = "one-layer"

    def sentence(self, state: ViewState) -> str:
        where = f"L{_layer(state)}'s " if state.subject.one_layer else ""
        how = "fired most" if self.rescaled(state) else "mattered most"
        return (
            f"{where}neurons that {how} for {state.label(state.highlight)} over"
            f" {state.label(state.rival)}"
        )

    def parts(self, state: ViewState) -> list[Part]:
        return [Part(found.layer, MLP, found.neuron) for found in self._effects(state)]

    def draw(self, canvas: Canvas, state: ViewState) -> None:
        palette, effects, chosen = canvas.palette, self._effects(state), self.row(state)
        width = 29 if canvas.width < 100 else 50
        note = "Effect: the logit difference the intact model loses with the neuron zeroed."
        canvas = canvas.above(note, palette.dim)
        table, parts = canvas.part(0, 0, width), self.parts(state)
        table.line(0, ("neuron       fired effect", palette.dim))
        sizes = [found.effect for found in effects]
        rows = window(len(effects), table.height - 1, chosen)
        for y, at in enumerate(rows, 1):
            found, off = effects[at], state.is_part_off(parts[at])
            table.put(
                0,
                y,
                parts[at].name(state.lm.config),
                palette.page.marked if at == chosen else palette.page,
            )
            table.put(
                12,
                y,
                "   off" if off else f"{found.activation:6.2f}",
                palette.bad if off else palette.dim,
            )
            table.put(19, y, f"{found.effect:+z6.2f}")
            if width > 29:
                signed_bar(
                    table.part(26, y, width - 30, 1), 0, found.effect, min(sizes), max(sizes)
                )
            table.on_click(0, y, width, 1, partial(Subject.but, row=at))
        self.show_scrolling(table.part(0, 1, width - 2), rows, len(effects))
        try:
            _draw_profile(
                canvas.part(width, 0), state, parts[chosen], _profile(state, parts[chosen])
            )
        except Pending as pending:
            canvas.part(width, 0).message(str(pending), palette.dim)

    def numbers(self, state: ViewState) -> Numbers:
        part = self.parts(state)[self.row(state)]
        return {
            "against": state.lm.vocabulary[state.rival],
            "neurons": [asdict(found) for found in self._effects(state)],
            "chosen": {"layer": part.layer, "neuron": part.neuron, **asdict(_profile(state, part))},
        }

    def _effects(self, state: ViewState) -> list[NeuronEffect]:
        if not state.lm.config.neurons:
            raise Unavailable("This model has no MLPs, and so no neurons.")
        layer = _layer(state) if state.subject.one_layer else None
        found = state.ask(
            "Switching off neurons",
            core.neuron_effects,
            state.prediction.prompt,
            state.highlight,
            slow=True,
            intact=True,
            against=state.rival,
            layer=layer,
        )
        return (
            sorted(found, key=lambda one: -abs(one.activation)) if self.rescaled(state) else found
        )


def _layer(state: ViewState) -> int:
    return min(state.subject.layer, state.lm.config.layers - 1)


def _profile(state: ViewState, part: Part) -> NeuronProfile:
    return state.ask(
        "Finding where it fires",
        core.describe_neuron,
        part.layer,
        part.neuron,
        slow=True,
        intact=True,
    )


def _draw_profile(canvas: Canvas, state: ViewState, part: Part, profile: NeuronProfile) -> None:
    palette, gap = canvas.palette, canvas.height > 20
    canvas.line(
        0,
        (part.name(state.lm.config), palette.page.strong),
        "  ",
        (profile.label or "has no one trigger", palette.truth if profile.label else palette.dim),
    )
    y = 1
    if profile.label:
        text = (
            f"{profile.precision:.0%} of its strong firings are there, and it fires strongly"
            f" in {profile.recall:.0%} of such places."
        )
        y = canvas.paragraph(1, text, palette.dim)
    for verb, tokens, ink in (
        ("promotes  ", profile.promotes, palette.model),
        ("suppresses", profile.suppresses, palette.warning),
    ):
        spans: list[Span] = [(verb, palette.dim)]
        for token, _ in tokens:
            more = (f" {token_label(token)}", ink)
            spans += [more] * (width_of(*spans, more) <= canvas.width)
        canvas.line(y + gap, *spans)
        y += 1
    y += 2 * gap
    canvas.line(y, (f"strongest of {profile.positions:,} places in ordinary input", palette.dim))
    separator = state.lm.task.tokenizer.separator
    for row, context in enumerate(profile.contexts, y + 1):
        last = token_label(context.tokens[-1])
        before = printable(separator.join([*context.tokens[:-1], ""]))
        while before and width_of(before, last) > canvas.width - 6:
            before = "…" + before[2:] if len(before) > 2 else ""
        canvas.line(
            row, (f"{context.activation:5.2f} ", palette.dim), before, (last, palette.model.marked)
        )
