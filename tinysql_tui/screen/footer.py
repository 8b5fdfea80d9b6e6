"""The bottom rows: the tour, and a notice or else the keys."""

from tinysql_tui.drawing.canvas import Canvas, Span, width_of, wrap
from tinysql_tui.lessons import tour
from tinysql_tui.state.view_state import ViewState

ALWAYS = (("?", "help"), ("q", "quit"))
KEYS = (  # as many as fit
    ("space", "sample"),
    ("⌫", "back"),
    ("e", "edit"),
    ("y", "why?"),
    ("1-4", "pane"),
    ("v", "view"),
    ("l/h", "head"),
    ("g", "play"),
    ("x", "switch off"),
    (",/.", "snapshot"),
    ("s", "pause"),
    ("n", "new run"),
    ("z", "zoom"),
    (":", "commands"),
    ("o", "open"),
    ("w", "export"),
    ("i", "tour"),
)
TOUR_OFFER = "New here? Press i for a short tour of your own model, or ? for the keys."
MOST_NOTICE_ROWS = 3


def draw_footer(canvas: Canvas, state: ViewState) -> int:
    """Draws upwards from the canvas's foot, and returns the number of rows it took."""
    palette, footer = canvas.palette, state.footer
    rows: list[list[Span]] = []
    if footer.tour_step is not None:
        heading, text = tour.page(footer.tour_step, state)
        rows.append(
            [
                (f" {heading} ", palette.truth.marked),
                ("  i next · I back · esc leaves", palette.dim),
            ]
        )
        rows += [[row] for row in wrap(text, canvas.width)]
    elif footer.offering_tour:
        rows.append([(TOUR_OFFER, palette.truth)])
    if notice := footer.notice or ("Playing. Any key stops it." if footer.playing else ""):
        rows += [
            [(row, palette.warning.strong)] for row in wrap(notice, canvas.width)[:MOST_NOTICE_ROWS]
        ]
    else:
        rows.append(_keys(canvas))
    for y, row in enumerate(rows, canvas.height - len(rows)):
        canvas.line(y, *row)
    return len(rows)


def _keys(canvas: Canvas) -> list[Span]:
    def spans(key: str, does: str) -> list[Span]:
        return [(key, canvas.palette.warning), (f" {does}  ", canvas.palette.dim)]

    shown: list[Span] = []
    last = [span for entry in ALWAYS for span in spans(*entry)]
    for entry in KEYS:
        if width_of(*shown, *spans(*entry), *last) > canvas.width:
            break
        shown += spans(*entry)
    return shown + last
