"""An evaluation in words, the same on the command line and in the app."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, NamedTuple

from core.stages import measure
from core.stages.words import SHARES
from core.tasks.sql.checks import HELD_OUT
from tinysql_tui.text.wording import aligned, counted, figure, probability

if TYPE_CHECKING:
    from core.runs.report import Report


class Line(NamedTuple):
    text: str
    heading: bool = False


def report_lines(report: Report, width: int, held_out: bool = False) -> list[Line]:
    both = report.model, report.bigram
    rows = [
        [title, *(counted(measures.scores.shares.get(name, (0, 0))) for measures in both)]
        for name, title in SHARES.items()
    ]
    rows += [
        *([measure(name).title, more(name, value), "–"] for name, value in report.more.items()),
        ["validation loss", *(figure(measures.val_loss, 4) for measures in both)],
        ["bits per byte", *(figure(measures.bits_per_byte) for measures in both)],
        ["choices (perplexity)", *(figure(measures.perplexity) for measures in both)],
        ["gap to perfect (KL)", *(figure(measures.kl, 4) for measures in both)],
        ["perfect loss (floor)", figure(report.floor, 4), "–"],
        ["window loss", figure(report.window_loss, 4), "–"],
    ]
    rows = [row for row in rows if row[1] != "–" or row[2] != "–"]
    lines = _table([["", "model", "bigram"], *rows]) if rows else []
    if pairs := report.heldout if held_out else []:
        right = sum(pair.predicted == pair.column for pair in pairs)
        title = f"Columns {HELD_OUT} in training: {right} of {len(pairs)} right"
        rows = [["table", "column", "it wrote", "probability", "rank", "lift"]]
        for p in pairs:
            lift = f"{p.lift:.1f}×" if p.lift < 1000 else ">1,000×"
            rows.append([p.table, p.column, p.predicted, probability(p.p), str(p.rank), lift])
        lines += [Line(""), Line(title), *_table(rows)]
    notes = [f"{note[0].upper()}{note[1:]}." for note in report.notes]
    notes += filter(None, (measure(name).note for name in report.more))
    if report.model.val_loss is not None:
        notes.append(
            "The bigram guesses from the last token alone. Loss is surprise at each next token,"
            " and perplexity is the same as a number of equally likely choices."
        )
    if report.step is not None and report.model.val_loss is not None:
        notes.append("The training curve is measured on fewer examples, so its losses differ.")
    if pairs:
        notes.append("Lift is how many times likelier a column becomes for having been selected.")
    if report.window_loss is not None:
        notes.append("Window loss reads across queries, as Tiny SQL GPT does, so it has no floor.")
    return lines + [Line(row) for note in notes for row in textwrap.wrap(note, max(width, 20))]


def more(name: str, value: float) -> str:
    return f"{value:.1%}" if measure(name).is_share else figure(value, 4)


def _table(rows: list[list[str]]) -> list[Line]:
    return [Line(text, heading=index == 0) for index, text in enumerate(aligned(rows))]
