"""One pane: a border around a view, or around the reason it has nothing to show."""

from functools import partial

from core.errors import TinySQLError
from tinysql_tui.drawing.bars import progress_bar
from tinysql_tui.drawing.canvas import Canvas, centred, width_of
from tinysql_tui.inference.jobs import Cancelled, Pending
from tinysql_tui.panes import PANE_NAMES, VIEWS, view_of, views_of
from tinysql_tui.panes.view import View
from tinysql_tui.state.subject import Subject
from tinysql_tui.state.view_state import Unavailable, ViewState
from tinysql_tui.text.wording import fit

LONG_PROMPT = 64  # tokens
SENTENCE_ROWS, LIST_WIDTH = 2, 58


def draw_pane(canvas: Canvas, state: ViewState, pane: int) -> None:
    palette, focused = canvas.palette, pane == state.subject.pane
    view, named = view_of(state.subject, pane).for_run(state), VIEWS[state.subject.views[pane]]
    canvas.on_click(0, 0, canvas.width, canvas.height, partial(Subject.focused, pane=pane))
    inside = canvas.box(palette.model if focused else palette.faint, heavy=focused)
    state.measured_at = None
    try:
        if inside.width >= 8 and inside.height >= 1:
            draw_view(inside, state, view)
    except (Pending, TinySQLError) as reason:
        inside.clear()
        inside.message(
            str(reason),
            palette.dim if isinstance(reason, Pending | Unavailable | Cancelled) else palette.bad,
        )
        if isinstance(reason, Pending) and reason.done is not None:
            width = min(40, inside.width)
            progress_bar(
                inside, (inside.width - width) // 2, inside.height // 2 + 1, width, reason.done
            )
            long = reason.reads_prompt and len(state.subject.tokens) > LONG_PROMPT
            way_out = "esc cancels · a shorter prompt is quicker" if long else "esc cancels"
            inside.put(0, inside.height // 2 + 2, centred(way_out, inside.width), palette.dim)
    title = f"{pane + 1} {named.name}: {named.summary}"
    if state.measured_at is not None:
        title += f" · as of step {state.measured_at:,}"
    canvas.put(
        1,
        0,
        f" {fit(title, canvas.width - 4).rstrip()} ",
        palette.page.strong if focused else palette.dim,
    )

    if not focused:
        return
    if state.footer.listing_views:
        _list_views(inside, pane, named.name)
    names = views_of(pane)
    hints = [
        f"v view {names.index(named.name) + 1} of {len(names)}",
        *view.hint_for(state).split(" · "),
    ]
    while hints and width_of(hint := f" {' · '.join(hints)} ") > canvas.width - 2:
        hints.pop()
    canvas.put(1, canvas.height - 1, hint if hints else "", palette.dim)


def draw_view(canvas: Canvas, state: ViewState, view: View) -> None:
    """A sentence, and then the picture. It always has two rows, so the picture does not jump."""
    view.require(state)
    end = canvas.paragraph(0, view.sentence(state), canvas.palette.page.strong)
    if (picture := canvas.part(0, max(end, SENTENCE_ROWS))).height:
        view.draw(picture, state)


def _list_views(canvas: Canvas, pane: int, current: str) -> None:
    palette, names = canvas.palette, views_of(pane)
    menu = canvas.part(0, canvas.height - len(names) - 2, LIST_WIDTH)
    menu.clear()
    rows = menu.box(palette.warning)
    menu.put(1, 0, f" {PANE_NAMES[pane]}: v next, V back ", palette.warning)
    for y, name in enumerate(names):
        mark, ink = ("▸", palette.page.marked) if name == current else (" ", palette.page)
        rows.line(y, (f"{mark} {name:9}", ink), (f" {VIEWS[name].summary}", palette.dim))
        rows.on_click(0, y, rows.width, 1, partial(Subject.showing, pane=pane, view=name))
