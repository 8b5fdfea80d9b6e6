"""A finished query: its rows and, for a question in free wording, how it was understood."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from core.tasks.grammar import Standing
from core.tasks.sql.database import Result
from tinysql_tui.drawing.canvas import Canvas, Span, width_of, wrap
from tinysql_tui.drawing.palette import PLAIN, Ink
from tinysql_tui.panes.view import View
from tinysql_tui.state import asking
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.catalog import GAP, catalog_lines
from tinysql_tui.text.wording import aligned, fit, in_prose, row_count

if TYPE_CHECKING:
    from core.tasks.wording import Reply

Lines = list[list[Span]]
GUTTER = 9
LONGEST_QUOTE = 70
FEWEST_ROWS = 3  # of a result. With less room than that, what surrounds it scrolls too


class Outcome(NamedTuple):
    reply: Reply | None  # only for a typed question in free wording
    sql: str | None
    result: Result | None


def outcome_of(state: ViewState) -> Outcome:
    task, prompt = state.lm.task, state.prediction.prompt
    reply = asking.reply_on_screen(state) if task.catalog else None
    sql = reply.sql if reply else task.runnable(prompt)
    if sql is None or not (database := task.database) or task.cannot_execute:
        return Outcome(reply, sql, None)
    result = state.jobs.ask(
        "sql", "Running the query", (database, sql), None, lambda _: database.run(sql)
    )
    return Outcome(reply, sql, result)


def outcome_sentence(state: ViewState) -> str:
    task, (reply, sql, result) = state.lm.task, outcome_of(state)
    text = f"The {'answer' if task.mark else 'query'} is finished"
    if reply:
        question = in_prose(fit(f"{state.subject.question}?", LONGEST_QUOTE).rstrip())
        if sql is None:
            return f"It has no answer to {question}"
        text = f"Its answer to {question} is below"
    if sql is None:
        return "It gives no query for these tokens."
    if result is None:
        text += f", but {task.cannot_execute}." if task.database else "."
    elif result.error:
        text += f", but SQLite refuses it: {result.error}."
    else:
        text += f", and runs in SQLite: {row_count(result)}."
    if state.prediction.choices.standing == Standing.NEVER:
        text += " Its data has none quite like it."
    return text


def draw_outcome(canvas: Canvas, state: ViewState, view: View) -> None:
    palette, outcome = canvas.palette, outcome_of(state)
    above, below = _above(canvas, state, outcome), _how_it_read(canvas, outcome.reply)
    rows: Lines = []
    if outcome.result and outcome.result.columns:
        heading, *cells = _fitted([outcome.result.columns, *outcome.result.rows], canvas.width - 1)
        above.append([(heading, palette.model.strong)])
        rows = [[row] for row in cells]
        if state.withholding:
            above[-1], rows = [("Your rows are left out of an export.", palette.dim)], []
    elif outcome.reply and outcome.sql is None:
        rows = _tables(canvas, state, canvas.height - len(above) - len(below))
    if canvas.height - len(above) - len(below) < min(len(rows), FEWEST_ROWS):
        above, rows, below = [], above + rows + below, []
    room = canvas.height - len(above) - len(below)
    first = view.scrolled(canvas, state, len(rows), room)
    shown = range(first, min(first + room, len(rows)))
    for y, line in enumerate(above + rows[shown.start : shown.stop] + below):
        canvas.line(y, *line)
    view.show_scrolling(canvas.part(0, len(above)), shown, len(rows))


def _fitted(table: Sequence[Sequence[str]], width: int) -> list[str]:
    """As many whole columns as there is room for, and a count of the rest."""
    for count in range(len(table[0]), 0, -1):
        lines, hidden = aligned([row[:count] for row in table]), len(table[0]) - count
        widest, more = max(map(width_of, lines)), f"  +{hidden} more" if hidden else ""
        if widest + len(more) <= width:
            break
    return [fit(lines[0], widest) + more, *lines[1:]]


def _above(canvas: Canvas, state: ViewState, outcome: Outcome) -> Lines:
    palette, task, (reply, sql, _) = canvas.palette, state.lm.task, outcome
    lines: Lines = []
    if not task.wording:
        again = "e asks another, and E gives an example." if task.mark else "Space starts anew."
        lines += [[(row, palette.dim)] for row in wrap(again, canvas.width)]
        return [*lines, []]
    if reply and reply.doubt:
        lines += _labelled(canvas, " SORRY ", reply.doubt, palette.bad.strong, palette.bad.marked)
    if sql is None:
        lines += _labelled(canvas, "try", task.wording.reach)
    else:
        lines += _labelled(canvas, "SQL", sql, palette.model)
    if reply and reply.meaning:
        lines += _labelled(canvas, "meaning", reply.meaning)
    elif sql:
        note = "No question was typed, so typical values stand in for any placeholders."
        lines += _labelled(canvas, "note", note, palette.warning)
    return [*lines, []]


def _how_it_read(canvas: Canvas, reply: Reply | None) -> Lines:
    if not reply:
        return []
    changes = [f"{token} stands for {in_prose(typed)}" for typed, token in reply.stand_ins]
    changes += [f"{in_prose(typed)} became {token}" for typed, token in reply.respelled]
    read = _labelled(canvas, "it read", " ".join(reply.read.split()))
    return [[], *read, *_labelled(canvas, "", "; ".join(changes), canvas.palette.dim)]


def _tables(canvas: Canvas, state: ViewState, room: int) -> Lines:
    assert state.lm.task.catalog
    lines: Lines = []
    catalog = state.lm.task.catalog
    for line in catalog_lines(
        catalog.without_values() if state.withholding else catalog, canvas.width - 1, room
    ):
        lines.append([(line.label, canvas.palette.model.strong)])
        for at, (column, values) in enumerate(line.entries):
            lines[-1] += [" " * GAP * bool(at) + column, (values, canvas.palette.dim)]
    return lines


def _labelled(
    canvas: Canvas, label: str, text: str, ink: Ink = PLAIN, label_ink: Ink | None = None
) -> Lines:
    first: list[Span] = [(label, label_ink or canvas.palette.dim), " " * (GUTTER - len(label))]
    return [
        [*([" " * GUTTER] if at else first), (row, ink)]
        for at, row in enumerate(wrap(text, canvas.width - GUTTER - 1))
    ]
