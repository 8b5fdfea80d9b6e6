"""What the trainer measured each time it stopped to look."""

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from core.runs.metrics import Point
from core.stages import MEASURES, measure
from core.stages.words import BOOKKEEPING, SHARES, value_of
from core.tasks.sql.checks import CHECKS
from tinysql_tui.drawing.bars import sparkline
from tinysql_tui.drawing.canvas import Canvas, Span, width_of
from tinysql_tui.text.wording import figure, fit, percent, telling

if TYPE_CHECKING:
    from core.evaluation.scores import Scores


ACROSS = 4  # scores on a row
QUESTION_END = re.compile(" [?→] ")
FAULTS = {"executes": "fails", **dict.fromkeys(CHECKS, "disagrees")}
FAULTS |= {"in_grammar": "strays", "rows_match": "wrong rows", "exact": "wrong"}


def on_the_board(scores: Sequence[Point], named: Sequence[str]) -> list[str]:
    """Those that a stage names or else the telling ones, and then any that nobody has named."""
    last = scores[-1]
    names = [name for name in named if value_of(last, name) is not None] or telling(scores)
    if "kl" in last and len(names) < ACROSS - 1 and not named:
        names.append("kl")
    return names + [name for name in last if name not in MEASURES and name not in BOOKKEEPING]


def board_height(names: Sequence[str]) -> int:
    return 2 * math.ceil(len(names) / ACROSS)


def draw_scoreboard(canvas: Canvas, scores: Sequence[Point], names: Sequence[str]) -> None:
    across = min(len(names), ACROSS)
    for index, name in enumerate(names):
        width = canvas.width // across
        cell = canvas.part(index % across * width, index // across * 2, width - 1)
        last, values = scores[-1].get(name, (0, 0)), [value_of(score, name) for score in scores]
        if isinstance(last, Sequence):
            text = f"{percent(last)} of {last[1]}"
        else:
            text = f"{last:.3g}" if name in BOOKKEEPING else figure(last, 4 if name == "kl" else 2)
            values = _heights(name, values)
        title = measure(name).title
        if len(title) > cell.width:
            title = title.partition(" (")[0]
        cell.line(0, (title, cell.palette.dim))
        history = sparkline(values, cell.width - len(text) - 1)
        cell.line(1, (history, cell.palette.model), " ", (text, cell.palette.page.strong))


def _heights(name: str, values: list[float | None]) -> list[float | None]:
    """From 0 to 1."""
    if name == "kl":  # from 10 nats down to 0.001, on a log scale
        return [None if v is None else (math.log10(max(v, 1e-9)) + 3) / 4 for v in values]
    known = [value for value in values if value is not None]
    low, high = min(0, *known), max(1e-30 if name in BOOKKEEPING else 1, *known)
    return [None if value is None else (value - low) / (high - low) for value in values]


def draw_altered(canvas: Canvas, before: "Scores", after: "Scores") -> None:
    """In place of the trainer's scores, which know nothing of a head that is switched off."""
    for index, name in enumerate(telling([before.shares, after.shares])[:2]):
        cell, now = canvas.part(index * canvas.width // 2, 0, canvas.width // 2), after.shares[name]
        cell.line(0, (SHARES[name], cell.palette.dim))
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
