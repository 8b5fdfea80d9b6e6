"""The neurons behind the highlighted token, and what the chosen one does elsewhere."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING

import core
from core.model.parts import MLP, Part
from tinysql_tui.drawing.bars import signed_bar
from tinysql_tui.drawing.canvas import Canvas, width_of, window
from tinysql_tui.inference.jobs import Pending
from tinysql_tui.panes.view import Listing, Numbers
from tinysql_tui.state.subject import INSIDE, Subject
from tinysql_tui.state.view_state import Unavailable, ViewState
from tinysql_tui.text.printable import printable, token_label
from tinysql_tui.text.wording import in_prose

if TYPE_CHECKING:
    from core.analysis.concepts.neurons import NeuronEffect, NeuronProfile


class Neurons(Listing):
    name, pane = "neurons", INSIDE
    follows_highlight = fills = True
    summary = "Which neurons mattered?"
    hint = "↑↓ neuron · x off · a by firing · enter one layer or all · R rival"
    other_scale = "by effect or by firing"
    on_enter = "one-layer"

    def sentence(self, state: ViewState) -> str:
        found = self._effects(state)[self.row(state)]
        return (
            f"Neuron {found.neuron} of layer {found.layer} fired {found.activation:.2f} at"
            f" {state.here}. With it off, the score of {state.word(state.highlight)} against"
            f" {state.word(state.rival)} changes by {-found.effect:+z.2f}."
        )

    def parts(self, state: ViewState) -> list[Part]:
        return [Part(found.layer, MLP, found.neuron) for found in self._effects(state)]

    def draw(self, canvas: Canvas, state: ViewState) -> None:
        palette, effects, chosen = canvas.palette, self._effects(state), self.row(state)
        width = 29 if canvas.width < 100 else 50
        order = "firings" if self.rescaled(state) else "effects"
        among = f"in layer {_layer(state)}" if state.subject.one_layer else "found"
        note = f"Effect: the score lost with it off. The largest {order} {among} come first."
        canvas = canvas.above(note, palette.dim)
        table, parts = canvas.part(0, 0, width), self.parts(state)
        table.line(0, ("neuron       fired effect", palette.dim))
        sizes = [found.effect for found in effects]
        rows = window(len(effects), table.height - 1, chosen)
        for y, at in enumerate(rows, 1):
            found, off = effects[at], state.is_part_off(parts[at])
            ink = palette.page.marked if at == chosen else palette.page
            table.put(0, y, parts[at].name(state.lm.config), ink)
            fired = "   off" if off else f"{found.activation:6.2f}"
            table.put(12, y, fired, palette.bad if off else palette.dim)
            table.put(19, y, f"{found.effect:+z6.2f}")
            if width > 29:
                signed_bar(table.part(26, y, 20, 1), 0, found.effect, min(sizes), max(sizes))
            table.on_click(0, y, width, 1, partial(Subject.but, row=at))
        self.show_scrolling(table.part(0, 1, width - 2), rows, len(effects))
        try:
            _draw_profile(canvas.part(width, 0), state, _profile(state, parts[chosen]))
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
        found = state.ask(
            "Switching off neurons",
            core.neuron_effects,
            state.prediction.prompt,
            state.highlight,
            slow=True,
            intact=True,
            against=state.rival,
            layer=_layer(state) if state.subject.one_layer else None,
        )
        if self.rescaled(state):
            return sorted(found, key=lambda one: -abs(one.activation))
        return found


def _layer(state: ViewState) -> int:
    return min(state.subject.layer, state.lm.config.layers - 1)


def _profile(state: ViewState, part: Part) -> NeuronProfile:
    where = part.layer, part.neuron
    return state.ask("Finding where it fires", core.describe_neuron, *where, slow=True, intact=True)


def _habit(state: ViewState, profile: NeuronProfile) -> str:
    """The few tokens that most of its strongest firings are on, or come right after."""
    firings = [context.tokens for context in profile.contexts if context.activation]
    places: Counter[tuple[str, tuple[str, ...]]] = Counter()
    for tokens in firings:
        for how, read in (("are on", tokens), ("come right after", tokens[:-1])):
            places.update({(how, tuple(read[-length:])): 1 for length in (1, 2, 3)})
    if not places:
        return "It never fired on ordinary input."
    how, words = max(places, key=lambda one: (places[one], one[0] == "are on", len(one[1])))
    phrase = in_prose(state.lm.task.tokenizer.separator.join(map(token_label, words)))
    return f"{places[how, words]} of its {len(firings)} strongest firings {how} {phrase}."


def _draw_profile(canvas: Canvas, state: ViewState, profile: NeuronProfile) -> None:
    palette, gap = canvas.palette, canvas.height > 20
    y = canvas.paragraph(0, _habit(state, profile), palette.truth) + gap
    for verb, tokens, ink in (
        ("votes for    ", profile.promotes, palette.model),
        ("votes against", profile.suppresses, palette.warning),
    ):
        x = canvas.put(0, y, verb, palette.dim)
        for name in (f" {token_label(token)}" for token, _ in tokens):
            if x + width_of(name) <= canvas.width:
                x = canvas.put(x, y, name, ink)
        y += 1
    y += gap
    canvas.line(y, (f"its strongest firings in {profile.positions:,} tokens:", palette.dim))
    separator = state.lm.task.tokenizer.separator
    for row, context in enumerate(profile.contexts, y + 1):
        last = token_label(context.tokens[-1])
        before = printable(separator.join([*context.tokens[:-1], ""]))
        while before and width_of(before, last) > canvas.width - 6:
            before = "…" + before[2:] if len(before) > 2 else ""
        canvas.line(
            row, (f"{context.activation:5.2f} ", palette.dim), before, (last, palette.model.marked)
        )
