"""The bottom rows: a lesson or an explanation, and a notice or else the keys."""

from tinysql_tui.drawing.canvas import Canvas, Span, width_of, wrap
from tinysql_tui.state.view_state import Code, ViewState
from tinysql_tui.text.wording import fit

ALWAYS = (("?", "help"), ("q", "quit"))
KEYS = (  # as many as fit
    ("space", "write"),
    ("1-4", "pane"),
    ("W", "what's this?"),
    ("U", "undo"),
    ("i", "lessons"),
    ("e", "edit"),
    ("y", "why?"),
    ("Z", "back to normal"),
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
)
KEYS_FOR_QUESTIONS = (("e", "ask a question"), *(entry for entry in KEYS if entry[0] != "e"))
OFFER = "New here? Press i to be guided from the start."
LEAST_FOR_A_PANE = 12  # rows, with the header
MOST_NOTICE_ROWS = 5


def draw_footer(canvas: Canvas, state: ViewState) -> int:
    """Draws upwards from the canvas's foot, and returns the number of rows it took."""
    palette, footer = canvas.palette, state.footer
    rows: list[list[Span]] = []
    if footer.term:
        from tinysql_tui.lessons.glossary import explanation

        keys = "←→ the other words · / searches · esc closes"
        rows += _panel(canvas, footer.term, keys, explanation(footer.term, state))
    elif footer.guide:
        page = footer.guide.page(state)
        rows += _panel(canvas, page.heading, f"i {page.onward} · I back · esc leaves", page.text)
        rows += _code(canvas, page.code)[: max(0, canvas.height - LEAST_FOR_A_PANE - len(rows))]
    elif footer.offering_guide:
        rows += [[(row, palette.truth)] for row in wrap(_offer(state), canvas.width)]
    if notice := footer.notice or ("Playing. Any key stops it." if footer.playing else ""):
        rows += [
            [(row, palette.warning.strong)] for row in wrap(notice, canvas.width)[:MOST_NOTICE_ROWS]
        ]
    elif not (footer.term or footer.guide):
        rows.append(_keys(canvas, asks=state.ready and bool(state.lm.task.catalog)))
    for y, row in enumerate(rows, canvas.height - len(rows)):
        canvas.line(y, *row)
    return len(rows)


def _offer(state: ViewState) -> str:
    """The opening card gives way to the curve within seconds, so its words stay here."""
    run = state.run
    card = run.stage.welcome(run.settings) if run.settings and not run.script else ()
    return " ".join([*card, OFFER])


def _code(canvas: Canvas, code: Code | None) -> list[list[Span]]:
    if not code:
        return []
    palette = canvas.palette
    rows: list[list[Span]] = [[(f"── {code.title} ".ljust(canvas.width, "─"), palette.dim)]]
    for line in code.lines:
        statement, mark, comment = line.partition("  # ")
        is_marked = code.marked in statement
        ink = palette.model.strong if is_marked else palette.model
        pointer = "▸ " if code.marked and is_marked else "  "
        rows.append([(pointer, palette.warning), (statement, ink), (mark + comment, palette.dim)])
    return rows


def _panel(canvas: Canvas, heading: str, keys: str, text: str) -> list[list[Span]]:
    palette = canvas.palette
    title = fit(heading, max(12, canvas.width - len(keys) - 4)).rstrip()
    top: list[Span] = [(f" {title} ", palette.truth.marked), (f"  {keys}", palette.dim)]
    rows: list[list[Span]] = [[row] for row in wrap(text, canvas.width)[: canvas.height // 2]]
    return [top, *rows]


def _keys(canvas: Canvas, asks: bool) -> list[Span]:
    def spans(key: str, does: str) -> list[Span]:
        return [(key, canvas.palette.warning), (f" {does}  ", canvas.palette.dim)]

    shown: list[Span] = []
    last = [span for entry in ALWAYS for span in spans(*entry)]
    room = canvas.width - width_of(*last)
    for entry in KEYS_FOR_QUESTIONS if asks else KEYS:
        if (room := room - width_of(*spans(*entry))) < 0:
            break
        shown += spans(*entry)
    return shown + last
