"""One pane: a border around a view, or around the reason it has nothing to show."""

from contextlib import suppress
from functools import partial

from core.errors import TinySQLError
from tinysql_tui.drawing.bars import progress_bar
from tinysql_tui.drawing.canvas import Canvas, centred, width_of
from tinysql_tui.inference.jobs import Cancelled, Pending
from tinysql_tui.panes import PANE_NAMES, VIEWS, views_of
from tinysql_tui.state.subject import Subject
from tinysql_tui.state.view_state import Unavailable, ViewState
from tinysql_tui.text.wording import fit

LONG_PROMPT = 64  # tokens


def draw_pane(canvas: Canvas, state: ViewState, pane: int) -> None:
    palette, focused = canvas.palette, pane == state.subject.pane
    view, title = VIEWS[state.subject.views[pane]], f"{pane + 1} {PANE_NAMES[pane]}"
    canvas.on_click(0, 0, canvas.width, canvas.height, partial(Subject.focused, pane=pane))
    inside = canvas.box(palette.model if focused else palette.faint, heavy=focused)
    state.measured_at = None
    with suppress(Pending, TinySQLError):
        title += f" · {view.title(state)}"
    try:
        if view.needs_model:
            state.require_model()
        if inside.width >= 8 and inside.height >= 1:
            view.draw(inside, state)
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
            way_out = "esc cancels" + " · a shorter prompt is quicker" * long
            inside.put(0, inside.height // 2 + 2, centred(way_out, inside.width), palette.dim)
    if state.measured_at is not None:
        title += f" · as of step {state.measured_at:,}"
    canvas.put(
        1,
        0,
        f" {fit(title, canvas.width - 4).rstrip()} ",
        palette.page.strong if focused else palette.dim,
    )

    foot = canvas.part(1, canvas.height - 1, canvas.width - 2)
    x = foot.put(0, 0, " v " if focused else " ", palette.warning)
    for name in _that_fit(
        views_of(pane), view.name, foot.width - x - 42 * (focused and view.fills)
    ):
        foot.on_click(x, 0, len(name), 1, partial(Subject.showing, pane=pane, view=name))
        x = foot.put(
            foot.put(x, 0, name, palette.page.marked if name == view.name else palette.dim), 0, " "
        )
    hints = view.hint.split(" · ") if focused else []
    while hints and x + width_of(hint := f" {' · '.join(hints)} ") >= foot.width:
        hints.pop()
    if hints:
        foot.right(0, (hint, palette.dim))


def _that_fit(names: list[str], current: str, room: int) -> list[str]:
    """All of a pane's views or, to leave room for the keys, this one and the next."""
    if len(" ".join(names)) + 3 <= room:
        return names
    return [current, names[(names.index(current) + 1) % len(names)]]
