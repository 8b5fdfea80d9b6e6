"""An evaluation in words, the same on the command line and in the app."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, NamedTuple

from core.tasks.sql.checks import HELD_OUT
from tinysql_tui.text.wording import SCORE_NAMES, aligned, counted, figure, probability

if TYPE_CHECKING:
    from core.evaluation.report import Report


class Line(NamedTuple):
    text: str
    heading: bool = False


def report_lines(report: Report, width: int) -> list[Line]:
    both = report.model, report.bigram
    rows = [
        [title, *(counted(measures.scores.shares.get(name, (0, 0))) for measures in both)]
        for name, title in SCORE_NAMES.items()
    ]
    reward, first_try, within, questions = report.passes
    rows += [
        ["reward", figure(reward), "–"],
        ["right at the first try", "–" if first_try is None else f"{first_try:.1%}", "–"],
        ["right within 16 tries", "–" if within is None else f"{within:.1%}", "–"],
        ["validation loss", *(figure(measures.val_loss, 4) for measures in both)],
        ["bits per byte", *(figure(measures.bits_per_byte) for measures in both)],
        ["choices (perplexity)", *(figure(measures.perplexity) for measures in both)],
        ["gap to perfect (KL)", *(figure(measures.kl, 4) for measures in both)],
        ["perfect loss (floor)", figure(report.floor, 4), "–"],
        ["window loss", figure(report.window_loss, 4), "–"],
        ["old loss, before", figure(report.old_loss_before, 4), "–"],
        ["old loss, after", figure(report.old_loss, 4), "–"],
    ]
    rows = [row for row in rows if row[1] != "–" or row[2] != "–"]
    lines = _table([["", "model", "bigram"], *rows]) if rows else []
    if pairs := report.heldout:
        right = sum(pair.predicted == pair.column for pair in pairs)
        title = f"Columns {HELD_OUT} in training: {right} of {len(pairs)} right"
        rows = [["table", "column", "it wrote", "probability", "rank", "lift"]]
        for p in pairs:
            lift = f"{p.lift:.1f}×" if p.lift < 1000 else ">1,000×"
            rows.append([p.table, p.column, p.predicted, probability(p.p), str(p.rank), lift])
        lines += [Line(""), Line(title), *_table(rows)]
    notes = [f"{note[0].upper()}{note[1:]}." for note in report.notes]
    if questions:
        notes.append(
            f"Tries are drawn at temperature 1, on {questions} unseen questions. A reward mostly"
            " moves the first try towards what 16 tries could already do."
        )
    if report.old_loss is not None:
        notes.append(
            "Old loss is on the first model's data, or else on its own writing, before and after"
            " fine-tuning. A rise is forgetting."
        )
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


def _table(rows: list[list[str]]) -> list[Line]:
    return [Line(text, heading=index == 0) for index, text in enumerate(aligned(rows))]
