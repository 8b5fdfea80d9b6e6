"""What every view does. Its state is kept in the subject, and it holds no model logic."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from core.errors import TinySQLError
from core.model.parts import MLP, Part
from tinysql_tui.drawing.canvas import Canvas, Span
from tinysql_tui.state import actions
from tinysql_tui.state.intents import Act, Intent
from tinysql_tui.state.subject import INSIDE, LocalState, Subject
from tinysql_tui.state.view_state import Unavailable, ViewState

Numbers = dict[str, Any]


class View(ABC):
    """Any method may raise `Pending` or `TinySQLError`, and the pane then says so."""

    name: str
    pane: int
    summary: str  # the question that it answers, in a few words
    hint = "←→ token · ↑↓ candidate · enter writes it"
    needs_model = True
    follows_highlight = False  # whether finding a token changes what it shows
    searches = False  # whether finding looks among its own names, rather than for a token
    quotes_data = False  # whether it shows examples from the corpus
    fills = False  # whether it takes the whole screen when it has the focus
    scales = 2
    other_scale: str | None = None  # what the scale key does here

    @abstractmethod
    def sentence(self, state: ViewState) -> str:
        """What it found, for someone who met these words a minute ago. It fits two rows of 66."""

    @abstractmethod
    def draw(self, canvas: Canvas, state: ViewState) -> None: ...

    @abstractmethod
    def numbers(self, state: ViewState) -> Numbers:
        """What it shows, in full, as JSON."""

    def page(self, subject: Subject) -> "View":
        """Itself or, in a view of several pages, the one that is open."""
        return self

    def for_run(self, state: ViewState) -> "View":
        """Itself, or what stands in for it on this run."""
        return self

    def require(self, state: ViewState) -> None:
        """Raises unless the model has loaded, and offers what this shows."""
        if self.needs_model:
            state.require_model()
        if self.pane == INSIDE and state.lm.is_outside:
            from core.model.outside import NEEDS_MORE

            raise Unavailable(NEEDS_MORE)

    def hint_for(self, state: ViewState) -> str:
        """What the keys do here just now. It must not raise."""
        return self.hint

    def enter(self) -> Intent:
        return Act(actions.force)

    def across(self, state: ViewState, places: int) -> Subject:
        return state.subject.at(state.subject.cursor + places)

    def down(self, state: ViewState, places: int) -> Subject:
        return actions.move_highlight(state, places)

    def pick(self, state: ViewState, places: int) -> Subject:
        return actions.move_key(state, places)

    def rescale(self, subject: Subject) -> Subject:
        if not self.other_scale:
            raise TinySQLError("This view has only one scale.")
        times = (subject.rescaled.count(self.scale_name) + 1) % self.scales
        others = tuple(name for name in subject.rescaled if name != self.scale_name)
        return subject.but(rescaled=others + (self.scale_name,) * times)

    def rescaled(self, state: ViewState) -> bool:
        return self.scale_name in state.subject.rescaled

    @property
    def scale_name(self) -> str:
        """Views that have the same one change scale together."""
        return self.name

    def versus(self, state: ViewState) -> bool:
        """Whether to measure against the rival: choosing one asks for that, as does `a`."""
        return self.rescaled(state) != (state.subject.rival is not None)

    def chosen_parts(self, state: ViewState) -> list[Part]:
        """What the switch-off key acts on."""
        layer, head = state.head
        return [
            Part(layer, one) for one in (range(state.lm.config.heads) if head is None else [head])
        ]

    def switch_off(self, state: ViewState) -> Subject:
        return actions.switch_off(state, self.chosen_parts(state))

    @staticmethod
    def show_scrolling(canvas: Canvas, shown: range, count: int) -> None:
        """A scroll bar at the right edge, unless all `count` rows are shown."""
        height, palette = min(canvas.height, len(shown)), canvas.palette
        for y in range(height if len(shown) < count else 0):
            more = (
                "▲"
                if y == 0 and shown.start
                else "▼"
                if y == height - 1 and shown.stop < count
                else ""
            )
            on_thumb = shown.start <= (y + 0.5) * count / height < shown.stop + 1
            canvas.put(
                canvas.width - 1,
                y,
                more or ("▐" if on_thumb else "┊"),
                palette.warning if more else palette.dim,
            )

    def draw_scrolled(self, canvas: Canvas, state: ViewState, lines: Sequence[Span]) -> None:
        first = self.scrolled(canvas, state, len(lines), canvas.height)
        for y, line in enumerate(lines[first : first + canvas.height]):
            canvas.line(y, line)
        if first + canvas.height < len(lines):
            canvas.right(canvas.height - 1, (" ↓ more", canvas.palette.warning))

    def scrolled(self, canvas: Canvas, state: ViewState, rows: int, room: int) -> int:
        """The first of `rows` to show. Only the focused view scrolls."""
        if state.subject.view != self.name:
            return 0
        canvas.scrolls_by(most := max(0, rows - room))
        return min(state.subject.scroll, most)


@dataclass(frozen=True)
class PagedState(LocalState):
    page: str = ""  # of `why` or of `neurons`; with none, its first

    def after_showing(self, pane: int) -> LocalState:
        return PagedState() if pane == INSIDE else self


class Paged(View):
    """One page of a view that has several. At the foot of each is a row of their names."""

    pages: Mapping[str, str]
    fills = True

    @abstractmethod
    def draw_page(self, canvas: Canvas, state: ViewState) -> None: ...

    def draw(self, canvas: Canvas, state: ViewState) -> None:
        palette, y = canvas.palette, canvas.height - 1
        self.draw_page(canvas.part(0, 0, height=y), state)
        x = canvas.put(0, y, "pages " if palette.key_hints else "", palette.dim)
        for page, label in self.pages.items() if palette.key_hints else ():
            canvas.on_click(x, y, len(label) + 2, 1, partial(self.turned, page=page))
            is_open = page == PagedState.of(state.subject).page
            ink = palette.page.marked if is_open else palette.dim
            x = canvas.put(x, y, f"▸{label} " if is_open else f" {label} ", ink)

    def pick(self, state: ViewState, places: int) -> Subject:
        pages = list(self.pages)
        at = pages.index(PagedState.of(state.subject).page) + places
        return self.turned(state.subject, pages[at % len(pages)])

    def turned(self, subject: Subject, page: str) -> Subject:
        return PagedState.put(subject, page=page).but(row=None, unfolded=False)


class Listing(View):
    """A list of parts, with the one that matters most at the top."""

    @abstractmethod
    def parts(self, state: ViewState) -> list[Part]: ...

    def row(self, state: ViewState) -> int:
        row = state.subject.row if state.subject.view == self.name else None
        return min(row or 0, len(self.parts(state)) - 1)

    def chosen_parts(self, state: ViewState) -> list[Part]:
        return [self.parts(state)[self.row(state)]]

    def down(self, state: ViewState, places: int) -> Subject:
        parts = self.parts(state)
        row = max(0, min(self.row(state) + places, len(parts) - 1))
        return self.on_row(state.subject, row, parts[row])

    def on_row(self, subject: Subject, row: int, part: Part) -> Subject:
        """The other panes follow a head that is chosen here."""
        if part.head != MLP:
            subject = subject.on_head(part.layer, int(part.head))
        return subject.but(row=row)
