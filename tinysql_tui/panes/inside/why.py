"""The circuit behind the highlighted token, as a graph from the tokens to the logit."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING

import core
from core.model.parts import MLP, Part, parts_of
from tinysql_tui.drawing.bars import signed_bar
from tinysql_tui.drawing.canvas import Canvas, Span, width_of, window
from tinysql_tui.drawing.graph import Link, draw_links, width_of_lanes
from tinysql_tui.inference.jobs import Cancelled, Pending
from tinysql_tui.panes.inside.attribution import Attribution
from tinysql_tui.panes.inside.patching import Patching
from tinysql_tui.panes.inside.sweep import Sweep
from tinysql_tui.panes.view import Listing, Numbers, View
from tinysql_tui.state.subject import ATTENTION, INSIDE, Subject
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.circuit import convinces, gaze, proof, question, swapped
from tinysql_tui.text.printable import token_label
from tinysql_tui.text.wording import SHORT_HABITS, fit, head_name

if TYPE_CHECKING:
    from core.analysis.circuits import Circuit
    from core.analysis.paths import Edge

FAINTEST_EDGE = 0.02
EVIDENCE: dict[str, View] = {"sweep": Sweep(), "patching": Patching(), "attribution": Attribution()}


class Why(Listing):
    name, pane = "why", INSIDE
    follows_highlight = fills = True
    summary = "Why this token?"
    hint = "↑↓ part · enter opens it · R rival · d other prompt · x off · ,/. snapshot"
    on_enter = "open-part"

    def page(self, subject: Subject) -> View:
        return EVIDENCE.get(subject.evidence, self)

    def sentence(self, state: ViewState) -> str:
        return f"why {state.label(state.highlight)}, and not {state.label(state.rival)}?"

    def parts(self, state: ViewState) -> list[Part]:
        named = {part.name(state.lm.config): part for part in parts_of(state.lm.config)}
        return [named[name] for name in found_circuit(state).parts]

    def first_row(self, state: ViewState) -> int:
        """The strongest head, since that is where the story is."""
        found = found_circuit(state)
        sizes = [found.effects[name] - name.endswith("MLP") * 10 for name in found.parts]
        return sizes.index(max(sizes))

    def draw(self, canvas: Canvas, state: ViewState) -> None:
        palette, found = canvas.palette, found_circuit(state)
        roomy = canvas.height > 2 * len(found.parts) + 12
        canvas = canvas.part(0, 0, height=min(canvas.height, 3 * len(found.parts) + 13))
        canvas = canvas.above(proof(found), palette.truth if convinces(found) else palette.warning)
        canvas = canvas.part(0, canvas.paragraph(0, question(found), palette.dim) + roomy)
        names, chosen = ["tokens", *found.parts, "logit"], self.row(state) + 1
        pitch = max(1, min(3, (canvas.height - 4) // (len(names) - 1))) if roomy else 1
        rows = window(len(names), (canvas.height - 3 - roomy) // pitch + 1, chosen)
        links = _links(canvas, found, names, chosen)
        left = width_of_lanes(links) + 1
        graph = canvas.part(0, 0, height=(len(rows) - 1) * pitch + 1)
        draw_links(graph, links, rows, pitch)
        habits, parts = _habits(state), self.parts(state)
        for y, at in zip(range(0, graph.height, pitch), rows, strict=False):
            line, name = graph.part(left, y, height=1), names[at]
            if 0 < at < len(names) - 1:
                _draw_part(
                    line,
                    found,
                    name,
                    at == chosen,
                    habits.get(name),
                    state.is_part_off(parts[at - 1]),
                )
                line.on_click(0, 0, line.width, 1, partial(Subject.but, row=at - 1))
            else:
                changed = swapped(found.tokens, found.other) if found.other else "the prompt"
                versus = f"{token_label(found.token)} − {token_label(found.against)}"
                line.line(
                    0,
                    (fit(name, 10), palette.page.strong),
                    (versus if at else changed, palette.other),
                )
        self.show_scrolling(graph, rows, len(names))
        _draw_paths(canvas.part(0, graph.height + roomy), found, names[chosen])

    def numbers(self, state: ViewState) -> Numbers:
        found = found_circuit(state)
        habits = _habits(state)
        return asdict(found) | {"habits": {name: habits.get(name) for name in found.parts}}


def found_circuit(state: ViewState) -> Circuit:
    from core.analysis.circuits import find_circuit

    arguments = state.prediction.prompt, state.highlight, state.rival, state.other
    return state.ask("Looking for the circuit", find_circuit, *arguments, slow=True)


def open_part(state: ViewState, part: Part) -> Subject:
    """A head's attention, or an MLP's neurons."""
    subject = state.subject.but(highlight=state.highlight)
    if part.head == MLP:
        return subject.showing(INSIDE, "neurons").but(layer=part.layer, one_layer=True)
    subject = subject.on_head(part.layer, int(part.head))
    if state.subject.view == Why.name:  # to where it does its work
        at = found_circuit(state).gazes[part.name(state.lm.config)].at
        subject = subject.at(state.prediction.start + at) if at != state.prediction.at else subject
    return subject.showing(ATTENTION, "tokens")


def _habits(state: ViewState) -> dict[str, str | None]:
    with suppress(Pending, Cancelled):
        roles = state.ask("Naming the heads", core.name_heads, slow=True)
        return {head_name(state.lm.config, role.layer, role.head): role.label for role in roles}
    return {}


def _links(canvas: Canvas, found: Circuit, names: list[str], chosen: int) -> list[Link]:
    """The chosen part's strongest edges, and of the others' as many as there is room for."""
    palette, row = canvas.palette, {name: at for at, name in enumerate(names)}
    edges = [edge for edge in _by_size(found.edges) if abs(edge.effect) >= FAINTEST_EDGE]
    mine = [edge for edge in edges if chosen in (row[edge.source], row[edge.target])][:5]
    leaving = {edge.source: edge for edge in reversed(edges)}
    arriving = {edge.target: edge for edge in reversed(edges)}
    links = [
        Link(row[e.source], row[e.target], palette.model if e.effect > 0 else palette.warning)
        for e in mine
    ]
    for edge in _by_size([*{*leaving.values(), *arriving.values()} - set(mine)]):
        more = [Link(row[edge.source], row[edge.target], palette.faint), *links]
        links = more if width_of_lanes(more) <= canvas.width // 5 else links
    return links


def _by_size(edges: list[Edge]) -> list[Edge]:
    return sorted(edges, key=lambda edge: (-abs(edge.effect), edge.source, edge.target))


def _draw_part(
    canvas: Canvas, found: Circuit, name: str, chosen: bool, habit: str | None, off: bool
) -> None:
    palette, effect = canvas.palette, found.effects[name]
    sizes = [found.effects[part] for part in found.parts]
    canvas.put(0, 0, name, palette.page.marked if chosen else palette.page)
    canvas.put(10, 0, f"{effect:+z.2f}", palette.warning if effect < 0 else palette.page)
    bars = canvas.part(16, 0, 24 if canvas.width > 90 else 6)
    signed_bar(bars, 0, effect, min(sizes), max(sizes))
    spans: list[Span] = [
        *[("OFF ", palette.bad)] * off,
        *[("against · ", palette.warning)] * (effect < 0),
    ]
    spans.append(gaze(found, name))
    if habit:
        fits = width_of(*spans, habit) + 20 + bars.width <= canvas.width
        spans.append((f" · {habit if fits else SHORT_HABITS.get(habit, habit)}", palette.truth))
    canvas.line(0, *spans, x=17 + bars.width)


def _draw_paths(canvas: Canvas, found: Circuit, name: str) -> None:
    """The chosen part's edges, with their figures."""
    palette = canvas.palette
    for y, (verb, near, far) in enumerate(
        (("is fed by", "target", "source"), ("feeds", "source", "target"))
    ):
        spans: list[Span] = [(f"{name} {verb} ", palette.dim)]
        for edge in _by_size([edge for edge in found.edges if getattr(edge, near) == name]):
            ink = palette.model if edge.effect > 0 else palette.warning
            more: list[Span] = [getattr(edge, far), (f" {edge.effect:+z.2f}  ", ink)]
            if abs(edge.effect) >= 0.005 and width_of(*spans, *more) <= canvas.width:
                spans += more
        canvas.line(y, *spans, ("nothing that matters here" * (len(spans) == 1), palette.dim))
