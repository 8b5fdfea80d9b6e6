"""The four panes, each a few views of the subject."""

from collections.abc import Callable

from tinysql_tui.panes.attention.heads import Heads
from tinysql_tui.panes.attention.matrix import Matrix
from tinysql_tui.panes.attention.sweep import Sweep
from tinysql_tui.panes.attention.tokens import Tokens
from tinysql_tui.panes.inside.attribution import Attribution
from tinysql_tui.panes.inside.forward import Forward, at_scores
from tinysql_tui.panes.inside.gradients import Gradients
from tinysql_tui.panes.inside.lens import Lens
from tinysql_tui.panes.inside.neighbours import Neighbours
from tinysql_tui.panes.inside.neurons import Neurons
from tinysql_tui.panes.inside.patching import Patching
from tinysql_tui.panes.inside.why import Why
from tinysql_tui.panes.next_token.bars import Bars
from tinysql_tui.panes.next_token.map import Map
from tinysql_tui.panes.next_token.text import Text
from tinysql_tui.panes.training.about import About
from tinysql_tui.panes.training.compare import Compare
from tinysql_tui.panes.training.loss import Loss
from tinysql_tui.panes.training.report import Report
from tinysql_tui.panes.training.step import Step
from tinysql_tui.panes.training.timeline import Timeline
from tinysql_tui.panes.view import View
from tinysql_tui.state.subject import Subject

PANE_NAMES = ("Training", "Next token", "Attention", "Inside")
VIEWS: dict[str, View] = {
    view.name: view
    for view in (
        *(Loss(), Step(), Timeline(), Compare(), Report(), About()),
        *(Bars(), Map(), Text()),
        *(Tokens(), Matrix(), Heads(), Sweep()),
        *(
            Forward(),
            Why(),
            Neurons(),
            Lens(),
            Attribution(),
            Patching(),
            Neighbours(),
            Gradients(),
        ),
    )
}
# Names that were once views of their own, and still lead to what they showed.
FOLDED: dict[str, Callable[[Subject], Subject]] = {"query-key": at_scores}


def showing(subject: Subject, name: str) -> Subject:
    return FOLDED[name](subject) if name in FOLDED else subject.showing(VIEWS[name].pane, name)


def views_of(pane: int) -> list[str]:
    return [name for name, view in VIEWS.items() if view.pane == pane]
