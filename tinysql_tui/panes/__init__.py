"""The four panes, each a few views of the subject."""

from typing import Any

from tinysql_tui.panes.attention.heads import Heads
from tinysql_tui.panes.attention.matrix import Matrix
from tinysql_tui.panes.attention.tokens import Tokens
from tinysql_tui.panes.inside.forward import Forward
from tinysql_tui.panes.inside.lens import Lens
from tinysql_tui.panes.inside.neurons import PAGES, Neurons
from tinysql_tui.panes.inside.why import Why
from tinysql_tui.panes.next_token.bars import Bars
from tinysql_tui.panes.next_token.map import Map
from tinysql_tui.panes.next_token.text import Text
from tinysql_tui.panes.next_token.tokenizer import Tokenizer
from tinysql_tui.panes.training.about import About
from tinysql_tui.panes.training.compare import Compare
from tinysql_tui.panes.training.loss import Loss
from tinysql_tui.panes.training.step import Step
from tinysql_tui.panes.training.timeline import Timeline
from tinysql_tui.panes.view import View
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
# Names that lead to a place inside a view: the view, and what is set there.
FOLDED: dict[str, tuple[str, dict[str, Any]]] = {
    "report": ("about", {"unfolded": True}),
    "cost": ("about", {"costs": True}),
    "sweep": ("why", {"evidence": "sweep"}),
    "patching": ("why", {"evidence": "patching"}),
    "attribution": ("why", {"evidence": "attribution"}),
    **{page: ("neurons", {"evidence": page}) for page in PAGES},
    "query-key": ("forward", {"stage": "scores", "mean": False}),
    "neighbours": ("forward", {"stage": "embed"}),
    "gradients": ("step", {"phase": "history"}),
}


def showing(subject: Subject, name: str) -> Subject:
    view, place = FOLDED.get(name, (name, {}))
    return subject.showing(VIEWS[view].pane, view).but(**place)


def view_of(subject: Subject, pane: int | None = None) -> View:
    """What is drawn in a pane; by default, in the one with the focus."""
    return VIEWS[subject.view if pane is None else subject.views[pane]].page(subject)


def name_of(subject: Subject) -> str:
    """The name by which `showing` leads to the focused page."""
    return (subject.view in (Why.name, Neurons.name) and subject.evidence) or subject.view


def views_of(pane: int) -> list[str]:
    return [name for name, view in VIEWS.items() if view.pane == pane]
