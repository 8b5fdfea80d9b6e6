"""What the trainer measured each time it stopped to look."""

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from core.runs.metrics import Point
from core.tasks.sql.checks import CHECKS
from tinysql_tui.drawing.bars import sparkline
from tinysql_tui.drawing.canvas import Canvas, Span, width_of
from tinysql_tui.text.wording import SCORE_NAMES, fit, percent, telling

if TYPE_CHECKING:
    from core.evaluation.scores import Scores


QUESTION_END = re.compile(" [?→] ")
FAULTS = {"executes": "fails", **dict.fromkeys(CHECKS, "disagrees")}
FAULTS |= {"in_grammar": "strays", "rows_match": "wrong rows", "exact": "wrong"}


class Entry(NamedTuple):
    name: str
    value: str
    history: Sequence[float | None]  # from 0 to 1


def draw_scoreboard(canvas: Canvas, scores: Sequence[Point]) -> int:
    """Returns the number of rows it took."""
    last, entries = scores[-1], [share_entry(scores, name) for name in telling(scores)]
    if "kl" in last and len(entries) < 3:  # from 10 nats down to 0.001, on a log scale
        heights = [(math.log10(max(p["kl"], 1e-9)) + 3) / 4 for p in scores]
        entries.append(Entry("gap to perfect (KL)", f"{last['kl']:.4f}", heights))
    return draw_entries(canvas, entries)


def share_entry(scores: Sequence[Point], name: str) -> Entry:
    shares = [point.get(name, (0, 0)) for point in scores]
    history = [passed / total if total else None for passed, total in shares]
    return Entry(SCORE_NAMES[name], f"{percent(shares[-1])} of {shares[-1][1]}", history)


def draw_entries(canvas: Canvas, entries: Sequence[Entry]) -> int:
    for index, (name, value, series) in enumerate(entries):
        width = canvas.width // len(entries)
        cell = canvas.part(index * width, 0, width - 1)
        cell.line(0, (name, cell.palette.dim))
        history = sparkline(series, cell.width - len(value) - 1)
        cell.line(1, (history, cell.palette.model), " ", (value, cell.palette.page.strong))
    return 2 if entries else 0


def draw_altered(canvas: Canvas, before: "Scores", after: "Scores") -> None:
    """In place of the trainer's scores, which know nothing of a head that is switched off."""
    for index, name in enumerate(telling([before.shares, after.shares])[:2]):
        cell, now = canvas.part(index * canvas.width // 2, 0, canvas.width // 2), after.shares[name]
        cell.line(0, (SCORE_NAMES[name], cell.palette.dim))
        was = f"{percent(before.shares[name])} → "
        cell.line(1, was, (f"{percent(now)} of {now.total}", cell.palette.page.strong))
    samples = [sample.to_json() for sample in after.samples]
    draw_samples(canvas.part(0, 2), sorted(samples, key=lambda sample: not _fault(sample)))


def draw_samples(canvas: Canvas, samples: Sequence[Point]) -> None:
    palette = canvas.palette
    for y, sample in enumerate(samples[: canvas.height]):
        mark: Span = ("· ", palette.dim)
        if why := _fault(sample):
            mark = ("✗ ", palette.bad)
        elif any(sample.get(name) for name in FAULTS):
            mark = ("✓ ", palette.truth)
        row = canvas.part(0, y, canvas.width - len(why))
        row.line(0, mark, _with_answer_in_sight(sample["text"], row.width - width_of(mark)))
        canvas.right(y, (why, palette.bad))


def _with_answer_in_sight(text: str, width: int) -> str:
    """A long question is cut short first, down to a third of the line."""
    if not (mark := QUESTION_END.search(text)):
        return text
    question, answer = text[: mark.start()], text[mark.start() :]
    room = max(width // 3, width - width_of(answer))
    return fit(question, room).rstrip() + answer


def _fault(sample: Point) -> str:
    return next((f" {fault}" for name, fault in FAULTS.items() if sample.get(name) is False), "")
