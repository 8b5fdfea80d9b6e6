"""The four panes, each a few views of the subject."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tinysql_tui.panes.attention.heads import Heads
from tinysql_tui.panes.attention.matrix import Matrix
from tinysql_tui.panes.attention.tokens import Tokens
from tinysql_tui.panes.inside.forward import Forward, showing_scores
from tinysql_tui.panes.inside.lens import Lens
from tinysql_tui.panes.inside.neurons import Neurons
from tinysql_tui.panes.inside.why import Why
from tinysql_tui.panes.next_token.bars import Bars
from tinysql_tui.panes.next_token.map import Map
from tinysql_tui.panes.next_token.text import Text
from tinysql_tui.panes.next_token.tokenizer import Tokenizer
from tinysql_tui.panes.training.about import About
from tinysql_tui.panes.training.compare import Compare
from tinysql_tui.panes.training.cost import AboutState
from tinysql_tui.panes.training.loss import Loss
from tinysql_tui.panes.training.step import Step
from tinysql_tui.panes.training.timeline import Timeline
from tinysql_tui.panes.view import PagedState, View
from tinysql_tui.state.subject import Subject

PANE_NAMES = ("Training", "Next token", "Attention", "Inside")
VIEWS: dict[str, View] = {
    view.name: view
    for view in (
        *(Loss(), Step(), Timeline(), Compare(), About()),
        *(Bars(), Map(), Text(), Tokenizer()),
        *(Tokens(), Matrix(), Heads()),
        *(Forward(), Why(), Lens(), Neurons()),
    )
}


class Place(NamedTuple):
    """Somewhere inside a view that has a name of its own."""

    view: str
    summary: str
    turn: Callable[[Subject], Subject]  # from the view's first page


def _pages(view: str, **summaries: str) -> dict[str, Place]:
    return {
        page: Place(view, summary, partial(PagedState.put, page=page))
        for page, summary in summaries.items()
    }


FOLDED = {
    "cost": Place(
        "about",
        "What does it cost to run, beside GPT-2 and a frontier model?",
        partial(AboutState.put, costs=True),
    ),
    "query-key": Place("forward", "How is one attention score worked out?", showing_scores),
    **_pages(
        "why",
        sweep="What happens without each part?",
        patching="Where does the deciding word's effect travel?",
        attribution="What does each part add to the token's score?",
    ),
    **_pages(
        "neurons",
        names="Which fact does each neuron track?",
        features="What does it represent here? A sparse autoencoder",
        probes="Can a fact be read from the stream?",
        steering="What does pushing along a direction do?",
    ),
}


def showing(subject: Subject, name: str) -> Subject:
    if place := FOLDED.get(name):
        return place.turn(showing(subject, place.view))
    return subject.showing(VIEWS[name].pane, name)


def view_of(subject: Subject, pane: int | None = None) -> View:
    """What is drawn in a pane; by default, in the one with the focus."""
    return VIEWS[subject.view if pane is None else subject.views[pane]].page(subject)


def name_of(subject: Subject) -> str:
    """The name by which `showing` leads to the focused page."""
    return (
        subject.view in (Why.name, Neurons.name) and PagedState.of(subject).page
    ) or subject.view


def views_of(pane: int) -> list[str]:
    return [name for name, view in VIEWS.items() if view.pane == pane]
