"""Every neuron, named for the fact that it tracks: the best named first."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import core
from core.model.parts import MLP, Part
from tinysql_tui.drawing.canvas import Canvas, window
from tinysql_tui.inference.jobs import Pending
from tinysql_tui.panes.inside.concept_page import (
    MARKS,
    ConceptPage,
    draw_name,
    draw_profile,
    is_searched,
    verdict_on,
)
from tinysql_tui.panes.view import Listing, Numbers
from tinysql_tui.state import concepts
from tinysql_tui.state.concepts import ConceptsState
from tinysql_tui.state.intents import Intent, Show
from tinysql_tui.state.subject import Subject
from tinysql_tui.state.view_state import Unavailable, ViewState

if TYPE_CHECKING:
    from core.analysis.concepts.naming import Name
    from core.language_model import LanguageModel

NEURON = 13  # columns


class Named(NamedTuple):
    part: Part
    name: Name


class Names(Listing, ConceptPage):
    quotes_data = True
    hint = "[ ] page · ↑↓ neuron · / search by fact · x off · enter one layer or all"
    searches = True

    def enter(self) -> Intent:
        return Show(concepts.with_other_layers)

    def sentence(self, state: ViewState) -> str:
        part, name = _listed(state)[0][self.row(state)]
        return f"Neuron {part.neuron} of layer {part.layer} {verdict_on(name)}"

    def parts(self, state: ViewState) -> list[Part]:
        return [one.part for one in _listed(state)[0]]

    def draw_page(self, canvas: Canvas, state: ViewState) -> None:
        palette, (listed, note), chosen = canvas.palette, _listed(state), self.row(state)
        canvas = canvas.above(note, palette.dim)
        table = canvas.part(0, 0, min(canvas.width, 100) - 2, max(4, canvas.height * 3 // 5))
        table.line(0, ("neuron".ljust(NEURON) + "fires when", palette.dim))
        table.right(0, (MARKS, palette.dim))
        rows = window(len(listed), table.height - 1, chosen)
        for y, at in enumerate(rows, 1):
            part, name = listed[at]
            ink = palette.bad if state.is_part_off(part) else palette.page
            table.put(0, y, part.name(state.lm.config), ink.marked if at == chosen else ink)
            draw_name(table.part(NEURON, 0), y, name)
            table.on_click(0, y, table.width, 1, partial(Subject.but, row=at))
        self.show_scrolling(canvas.part(0, 1, table.width + 2), rows, len(listed))
        where = listed[chosen].part.layer, listed[chosen].part.neuron
        with suppress(Pending):
            profile = state.ask("Reading", core.describe_neuron, *where, slow=True, intact=True)
            draw_profile(canvas.part(0, table.height), state, profile, "its strongest firings:")

    def numbers(self, state: ViewState) -> Numbers:
        return {
            "neurons": [
                {"layer": part.layer, "neuron": part.neuron, "phrase": name.phrase, **asdict(name)}
                for part, name in _listed(state)[0]
            ]
        }


def _listed(state: ViewState) -> tuple[list[Named], str]:
    """Layers are shown as each is ready. Of a large model, only the selected one is named."""
    own, config, note = concepts.layer_of(state), state.lm.config, ""
    layers = {own: concepts.named_layer(state, own)}
    alone = ConceptsState.of(state.subject).one_layer or config.is_large
    try:
        for layer in () if alone else range(config.layers):
            layers[layer] = concepts.named_layer(state, layer)
    except Pending as pending:
        note = str(pending)
    search = ConceptsState.of(state.subject).search
    everything = state.ask("Sorting", _best_first, tuple(sorted(layers)), intact=True)
    if not (listed := [one for one in everything if is_searched(state, one.name)]):
        raise Unavailable(f"No neuron's name holds “{search}”. / changes the search.")
    named, where = sum(one.name.earned for one in listed), f" in layer {own}" * alone
    found = f"match “{search}”" if search else "are well named"
    total = len(layers) * config.neurons
    return listed, note or f"{named:,} of {total:,} neurons{where} {found}, on new prompts."


def _best_first(lm: LanguageModel, layers: tuple[int, ...]) -> list[Named]:
    """Among equals, each name comes once before any comes twice, and the task's own facts first."""
    from core.analysis.concepts.neuron_names import name_neurons
    from core.tasks.facts import WORDS

    found = [
        Named(Part(layer, MLP, neuron), name)
        for layer in layers
        for neuron, name in enumerate(name_neurons(lm, layer).names)
        if name
    ]
    repeats, keys, order = Counter[str](), {}, list(WORDS)
    for one in sorted(found, key=lambda one: -one.name.f1):
        fact, phrase = one.name.fact, one.name.phrase
        keys[one] = -one.name.f1, repeats[phrase], order.index(fact) if fact in order else 0
        repeats[phrase] += 1
    return sorted(keys, key=keys.__getitem__)
