"""How well a fact can be read from each layer, always beside the controls."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tinysql_tui.drawing.bars import bar
from tinysql_tui.drawing.canvas import Canvas, spread
from tinysql_tui.inference.request import Push
from tinysql_tui.panes.inside.concept_page import Pushing
from tinysql_tui.panes.view import Numbers
from tinysql_tui.state import concepts
from tinysql_tui.state.concepts import ConceptsState
from tinysql_tui.state.intents import DialogName, Intent
from tinysql_tui.state.subject import Subject
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.wording import layer_names

if TYPE_CHECKING:
    from core.analysis.concepts.probes import Probe

SITE = 12  # columns
FEW = 50  # cases


class Probes(Pushing):
    hint = "[ ] page · ↑↓ fact · ←→ value · l layer · > push · enter your own lists"

    def enter(self) -> Intent:
        return DialogName.EDIT_LISTS

    def probe(self, state: ViewState) -> Probe:
        return concepts.probe_of(
            state, concepts.chosen_fact(state), ConceptsState.of(state.subject).lists
        )

    def value(self, state: ViewState) -> str:
        labels, value = self.probe(state).labels, ConceptsState.of(state.subject).value
        return value if value in labels else labels[0]

    def direction(self, state: ViewState) -> Push:
        site, fact = f"L{concepts.layer_of(state)}.out", concepts.chosen_fact(state)
        return concepts.towards_value(
            state, site, fact, self.value(state), ConceptsState.of(state.subject).lists
        )

    def sentence(self, state: ViewState) -> str:
        found, layer = self.probe(state), concepts.layer_of(state)
        ours, theirs = found.accuracy[site := f"L{layer}.out"], max(found.untrained.values())
        text = (
            f"After L{layer}, a probe reads {_title(found)} {ours:.0%} of the time. Untrained, the"
            f" best layer gets {theirs:.0%}."
        )
        if found.shows_at(site):
            return f"{text} So training made it plainer."
        if found.tested < FEW and ours > theirs:
            return f"{text} On {found.tested} cases that could be luck. Try longer lists."
        return f"{text} So this cannot show that it was learned."

    def draw_page(self, canvas: Canvas, state: ViewState) -> None:
        from core.tasks.facts import phrase_for

        palette, found, value = canvas.palette, self.probe(state), self.value(state)
        site, offered = f"L{concepts.layer_of(state)}.out", concepts.facts_of(state)
        towards = phrase_for(found.fact, value) if found.fact else value
        if palette.key_hints:
            canvas = canvas.above(f"> pushes at {site} towards: {towards}", palette.warning)
        note = (
            f"A probe is one linear layer, trained on the stream. It is tested on {found.tested}"
            f" unseen cases, where guessing the commonest of {len(found.labels)} values gets"
            f" {found.chance:.0%}."
        )
        canvas = canvas.above(note, palette.dim)
        x = canvas.put(0, 0, "↑↓ fact ", palette.dim)
        start = offered.index(found.fact) if len(offered) > 8 else 0
        for fact in offered[start:]:
            ink = palette.page.marked if fact == found.fact else palette.page
            x = canvas.put(x, 0, fact or "your lists", ink) + 2
        columns = (
            ("this model", found.accuracy, palette.model),
            ("untrained", found.untrained, palette.other),
            ("shuffled labels", found.shuffled, palette.dim),
        )
        sites, names = list(found.accuracy), layer_names(state.lm.config)
        top, width = 1 + (canvas.height > len(sites) + 2), min(40, (canvas.width - SITE) // 3)
        shown = spread(len(sites), canvas.height - top - 1, sites.index(site))
        for y, at in enumerate(shown, top + 1):
            canvas.put(0, y, names[at], palette.page.marked if sites[at] == site else palette.page)
        for place, (title, shares, ink) in enumerate(columns):
            column = canvas.part(SITE + place * width, top, width - 1)
            column.line(0, (title, ink))
            for y, at in enumerate(shown, 1):
                share = shares[sites[at]]
                column.line(y, f"{share:4.0%} ", (bar(share, width - 7), ink))

    def numbers(self, state: ViewState) -> Numbers:
        found = self.probe(state)
        shown = {name: value for name, value in vars(found).items() if name != "means"}
        return shown | {"shows_something": found.shows_something}

    def down(self, state: ViewState, places: int) -> Subject:
        offered = concepts.facts_of(state)
        at = offered.index(concepts.chosen_fact(state)) + places
        return ConceptsState.put(
            state.subject, fact=offered[max(0, min(at, len(offered) - 1))], value=None
        )

    def across(self, state: ViewState, places: int) -> Subject:
        labels = self.probe(state).labels
        at = labels.index(self.value(state)) + places
        return ConceptsState.put(state.subject, value=labels[at % len(labels)])


def _title(found: Probe) -> str:
    from core.tasks.facts import title_of

    return title_of(found.fact) if found.fact else " from ".join(found.labels[:2])
