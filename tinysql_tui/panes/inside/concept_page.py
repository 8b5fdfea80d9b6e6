"""What the pages of `neurons` share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

from core.model.parts import Part
from tinysql_tui.drawing.canvas import Canvas, width_of
from tinysql_tui.inference.request import Push
from tinysql_tui.panes.view import Paged
from tinysql_tui.state.concepts import ConceptsState
from tinysql_tui.state.intents import Act, Intent
from tinysql_tui.state.subject import INSIDE, Subject
from tinysql_tui.state.view_state import Unavailable, ViewState
from tinysql_tui.text.printable import printable, token_label
from tinysql_tui.text.wording import fit

if TYPE_CHECKING:
    from core.analysis.concepts.features import FeatureProfile
    from core.analysis.concepts.naming import Name
    from core.analysis.concepts.neurons import NeuronProfile

MARKS = " right missed"


class ConceptPage(Paged):
    name, pane = "neurons", INSIDE
    summary = "What does it represent?"
    pages = {"": "neurons here"} | {p: p for p in ("names", "features", "probes", "steering")}

    def chosen_parts(self, state: ViewState) -> list[Part]:
        raise Unavailable("There is no part to switch off on this page.")


class Pushing(ConceptPage):
    """A page on which a direction is chosen, to push along."""

    @abstractmethod
    def direction(self, state: ViewState) -> Push: ...

    def push(self, state: ViewState) -> Subject:
        return self.turned(state.subject, "steering").but(push=self.direction(state))

    def enter(self) -> Intent:
        return Act(self.push)


def verdict_on(name: Name | None, here: float | None = None) -> str:
    """To follow a neuron's or a feature's own name."""
    if not name:
        return "never fires on ordinary input."
    if not name.cases:
        return f"has an untested name: when {name.phrase}. No new prompt has such a place."
    marks = f"right {name.right:.0%} of the time, and misses {name.missed:.0%}"
    if name.earned and here and not name.applies(here):
        strong = f"It passes {name.threshold:.1f} when {name.phrase}."
        return f"is {here:.1f} here: too weak for its name. {strong}"
    if name.earned:
        return f"fires when {name.phrase}. That is {marks}."
    return f"has no good name. The nearest, when {name.phrase}, is {marks}."


def is_searched(state: ViewState, name: Name | None) -> bool:
    text = f"{name.phrase} {name.fact} {name.value}".casefold() if name else ""
    return all(word in text for word in ConceptsState.of(state.subject).search.casefold().split())


def draw_name(canvas: Canvas, y: int, name: Name | None, here: float = 0) -> None:
    """Across the canvas, with its marks at the right."""
    if name:
        ink = canvas.palette.truth if name.earned else canvas.palette.dim
        phrase = name.phrase if name.earned else f"(nearest: {name.phrase})"
        if name.earned and here and not name.applies(here):
            ink, phrase = canvas.palette.dim, f"(past {name.threshold:.1f}: {name.phrase})"
        marks = f"{name.right:6.0%} {name.missed:6.0%}" if name.cases else "     untested"
        canvas.line(y, (fit(phrase, canvas.width - len(MARKS)), ink), marks)


def draw_profile(
    canvas: Canvas, state: ViewState, profile: NeuronProfile | FeatureProfile, heading: str
) -> None:
    palette, y = canvas.palette, 0
    for verb, tokens, ink in (
        ("votes for    ", profile.promotes, palette.model),
        ("votes against", profile.suppresses, palette.warning),
    )[: 1 + (canvas.height > 6)]:
        x = canvas.put(0, y, verb, palette.dim)
        for name in (f" {token_label(token)}" for token, _ in tokens):
            if x + width_of(name) <= canvas.width:
                x = canvas.put(x, y, name, ink)
        y += 1
    y += canvas.height > 18
    canvas.line(y, (heading, palette.dim))
    for row, context in enumerate(profile.contexts, y + 1):
        before, last = (
            _before(state, context.tokens, canvas.width - 6),
            token_label(context.tokens[-1]),
        )
        canvas.line(
            row, (f"{context.activation:5.2f} ", palette.dim), before, (last, palette.model.marked)
        )


def _before(state: ViewState, tokens: Sequence[str], width: int) -> str:
    before = printable(state.lm.task.tokenizer.separator.join([*tokens[:-1], ""]))
    while before and width_of(before, token_label(tokens[-1])) > width:
        before = "…" + before[2:] if len(before) > 2 else ""
    return before
