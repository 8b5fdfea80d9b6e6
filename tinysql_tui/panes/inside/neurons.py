"""The neurons behind the highlighted token, and what the chosen one does elsewhere."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING

import core
from core.model.parts import MLP, Part
from tinysql_tui.drawing.bars import bar_range, signed_bar
from tinysql_tui.drawing.canvas import Canvas, window
from tinysql_tui.inference.jobs import Pending
from tinysql_tui.panes.inside.concept_page import ConceptPage, draw_profile, verdict_on
from tinysql_tui.panes.inside.features import FeaturesPage
from tinysql_tui.panes.inside.names import Names
from tinysql_tui.panes.inside.probes import Probes
from tinysql_tui.panes.inside.steering import Steering
from tinysql_tui.panes.view import Listing, Numbers, PagedState, View
from tinysql_tui.state import concepts
from tinysql_tui.state.concepts import ConceptsState
from tinysql_tui.state.intents import Intent, Show
from tinysql_tui.state.subject import Subject
from tinysql_tui.state.view_state import Unavailable, ViewState
from tinysql_tui.text.printable import token_label
from tinysql_tui.text.wording import in_prose

if TYPE_CHECKING:
    from core.analysis.concepts.neurons import NeuronEffect, NeuronProfile

NOT_A_CAUSE = "A name says where it fires, not why."
PAGES = {"names": Names(), "features": FeaturesPage(), "probes": Probes(), "steering": Steering()}


class Neurons(Listing, ConceptPage):
    quotes_data = True
    follows_highlight = True
    hint = "] more pages · ↑↓ neuron · x off · a by firing · enter one layer or all"
    other_scale = "by effect or by firing"

    def enter(self) -> Intent:
        return Show(concepts.with_other_layers)

    def page(self, subject: Subject) -> View:
        return PAGES.get(PagedState.of(subject).page, self)

    def sentence(self, state: ViewState) -> str:
        found = self._effects(state)[self.row(state)]
        way = "falls" if found.effect > 0 else "rises"
        return (
            f"Neuron {found.neuron} of layer {found.layer} fired {found.activation:.2f} at"
            f" {state.here}. With it off, the score of {state.word(state.highlight)} against"
            f" {state.word(state.rival)} {way} by {abs(found.effect):.2f}."
        )

    def parts(self, state: ViewState) -> list[Part]:
        return [Part(found.layer, MLP, found.neuron) for found in self._effects(state)]

    def draw_page(self, canvas: Canvas, state: ViewState) -> None:
        palette, effects, chosen = canvas.palette, self._effects(state), self.row(state)
        width = 29 if canvas.width < 100 else 50
        order = "firings" if self.rescaled(state) else "effects"
        among = "found" if (layer := _only_layer(state)) is None else f"in layer {layer}"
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
                signed_bar(table.part(26, y, 20, 1), 0, found.effect, *bar_range(sizes))
            table.on_click(0, y, width, 1, partial(Subject.but, row=at))
        self.show_scrolling(table.part(0, 1, width - 2), rows, len(effects))
        try:
            _draw_beside(canvas.part(width, 0), state, parts[chosen], effects[chosen].activation)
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
            layer=_only_layer(state),
        )
        if self.rescaled(state):
            return sorted(found, key=lambda one: -abs(one.activation))
        return found


def _only_layer(state: ViewState) -> int | None:
    return concepts.layer_of(state) if ConceptsState.of(state.subject).one_layer else None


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


def _draw_beside(canvas: Canvas, state: ViewState, part: Part, here: float) -> None:
    profile = _profile(state, part)
    text = _habit(state, profile)
    if state.lm.task.grammar:
        with suppress(Pending):
            name = concepts.named_layer(state, part.layer).names[part.neuron or 0]
            text = f"It {verdict_on(name, here)} {NOT_A_CAUSE}" if name and name.earned else text
    y = canvas.paragraph(0, text, canvas.palette.truth) + (canvas.height > 20)
    heading = f"its strongest firings in {profile.positions:,} tokens:"
    draw_profile(canvas.part(0, y), state, profile, heading)
