"""Where everything goes on the screen."""

from tinysql_tui.drawing.canvas import Canvas
from tinysql_tui.panes import VIEWS, view_of
from tinysql_tui.screen.banners import draw_banners
from tinysql_tui.screen.footer import draw_footer
from tinysql_tui.screen.header import draw_header
from tinysql_tui.screen.pane import draw_pane, draw_view
from tinysql_tui.screen.strip import draw_strip, draw_tabs
from tinysql_tui.state.subject import INSIDE, NEXT_TOKEN, TRAINING
from tinysql_tui.state.view_state import ViewState

WIDE, TALL = 120, 36  # from here up, three panes show at once
NARROWEST, SHORTEST = 40, 12
UPPER_ROWS, LOWER_ROWS = 21, 9  # enough for a loss plot of ten rows, and for a head's weights
ROWS_FOR_THREE = 32  # above the footer, which a lesson can make tall


def draw_screen(canvas: Canvas, state: ViewState) -> None:
    if canvas.width < NARROWEST or canvas.height < SHORTEST:
        canvas.message(
            f"Too small: this needs {NARROWEST}×{SHORTEST}. q quits.", canvas.palette.warning
        )
    else:
        footer = draw_footer(canvas.part(1, 0, canvas.width - 2), state)
        small = canvas.width < WIDE or canvas.height < max(TALL, ROWS_FOR_THREE + footer)
        alone = small or state.subject.zoomed or VIEWS[state.subject.view].fills
        draw_subject(above := canvas.part(0, 0, height=canvas.height - footer), state, alone)
        canvas.body_rows = above.height
        if state.footer.term:
            _point_at(above, state.footer.term)


def _point_at(canvas: Canvas, term: str) -> None:
    from tinysql_tui.lessons.glossary import places

    for y, columns, _ in (place for place in places(canvas, canvas.height) if place.term == term):
        canvas.inks[y][columns.start : columns.stop] = [canvas.palette.truth.marked] * len(columns)


def draw_figure(canvas: Canvas, state: ViewState, captioned: bool = True) -> None:
    """For a slide: the prompt, and the focused view."""
    view, y = view_of(state.subject).for_run(state), 0
    canvas = canvas.part(1, 0, canvas.width - 2)
    if view.needs_model:
        draw_strip(canvas.part(0, 0, height=2), state)
        y = 2
    canvas = canvas.part(0, y + draw_banners(canvas.part(0, y), state))
    if captioned:
        draw_view(canvas, state, view)
    else:
        view.draw(canvas, state)


def draw_subject(canvas: Canvas, state: ViewState, alone: bool) -> None:
    """All but the footer. `alone` shows only the focused pane."""
    top = canvas.part(1, 0, canvas.width - 2)
    draw_header(top, state)
    draw_strip(top.part(0, 1, height=2), state)
    draw_tabs(top.part(0, 3, height=1), state.subject)
    panes = canvas.part(0, 4 + draw_banners(top.part(0, 4), state))
    if alone:
        draw_pane(panes, state, state.subject.pane)
        return
    left, upper = panes.width // 2, round(panes.height * 0.57)
    if state.subject.pane != INSIDE:  # its views need the height more
        upper = max(upper, min(UPPER_ROWS, panes.height - LOWER_ROWS))
    draw_pane(panes.part(0, 0, left, upper), state, TRAINING)
    draw_pane(panes.part(left, 0, height=upper), state, NEXT_TOKEN)
    draw_pane(panes.part(0, upper), state, state.subject.lower_pane)
