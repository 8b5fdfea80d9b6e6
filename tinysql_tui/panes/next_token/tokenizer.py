"""The prompt being cut into tokens, one merge at a time."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from core.errors import TinySQLError
from tinysql_tui.drawing.bars import bar
from tinysql_tui.drawing.canvas import Canvas, flow, width_of, window
from tinysql_tui.inference.jobs import Pending
from tinysql_tui.panes.view import Numbers, View
from tinysql_tui.state.subject import NEXT_TOKEN, LocalState, Subject
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.printable import token_label
from tinysql_tui.text.wording import fit, in_prose

if TYPE_CHECKING:
    from core.analysis.walk.merges import Cutting
    from core.data.bpe import Pair

MOST_TOKENS = 200  # of the prompt, up to the cursor
PAIR = 18  # columns
BYTES = "A letter such as é is two or more bytes, each shown like \\xc3 until they are joined."
NO_MERGES = "To watch tokens being learned from a text: tinysql-tui --data FILE --tokenizer bpe"


@dataclass(frozen=True)
class TokenizerState(LocalState):
    merge: int = 0  # how many of the merges have been made


class Tokenizer(View):
    name, pane = "tokenizer", NEXT_TOKEN
    summary = "How is text cut into tokens?"
    hint = "↑↓ merge · ←→ one that changes the prompt · home/end · e edit"

    def sentence(self, state: ViewState) -> str:
        found, at = cutting_of(state), merges_made(state)
        count, first = len(found.after(at)), len(found.after(0))
        if not found.merges:
            noun = getattr(state.lm.task.tokenizer, "inner", state.lm.task.tokenizer).noun
            return (
                f"This model has a fixed list of {len(state.lm.vocabulary):,} {noun}. The prompt is"
                f" {count} of them, and it reads only their numbers."
            )
        if not at:
            return (
                f"Before any of its {len(found.merges):,} merges, the prompt is {count} pieces."
                " Each merge joins the pair that was commonest in its text."
            )
        left, right = (in_prose(_label(piece)) for piece in found.merges[at - 1])
        return (
            f"Merge {at:,} of {len(found.merges):,} joins {left} and {right}. The prompt is now"
            f" {count} tokens, from {first}."
        )

    def draw(self, canvas: Canvas, state: ViewState) -> None:
        found, at, palette = cutting_of(state), merges_made(state), canvas.palette
        if not found.merges:
            _draw_ids(canvas.above(NO_MERGES, palette.dim), state)
            return
        if not all(piece.isascii() for piece in found.after(0)):
            canvas = canvas.above(BYTES, palette.dim)
        made = b"".join(found.merges[at - 1]) if at else None
        y = _draw_pieces(
            canvas.part(0, 0, height=max(1, canvas.height // 3)), found.after(at), made
        )
        half = min(60, canvas.width // 2)
        _draw_changes(canvas.part(0, y + 1, half - 2), found, at)
        try:
            _draw_counts(canvas.part(half, y + 1, half), _counts(state)[max(0, at - 1)], at)
        except (Pending, TinySQLError) as reason:
            canvas.part(half, y + 1, half).paragraph(0, str(reason), palette.dim)

    def numbers(self, state: ViewState) -> Numbers:
        found, at = cutting_of(state), merges_made(state)
        numbers: Numbers = {
            "merges": len(found.merges),
            "merge": at,
            "pair": list(map(_text, found.merges[at - 1])) if at else None,
            "pieces": list(map(_text, found.after(at))),
            "changes": found.changes,
        }
        try:
            top = _counts(state)[max(0, at - 1)] if found.merges else []
        except TinySQLError:
            top = []
        return numbers | {"counts": [[*map(_text, pair), count] for pair, count in top]}

    def down(self, state: ViewState, places: int) -> Subject:
        last = len(cutting_of(state).merges)
        return TokenizerState.put(
            state.subject, merge=max(0, min(merges_made(state) + places, last))
        )

    def across(self, state: ViewState, places: int) -> Subject:
        found, at = cutting_of(state), merges_made(state)
        if not found.merges:
            return super().across(state, places)
        later = min((n for n in found.changes if n > at), default=at)
        earlier = max((n for n in found.changes if n < at), default=0)
        return TokenizerState.put(state.subject, merge=later if places > 0 else earlier)


def cutting_of(state: ViewState) -> Cutting:
    from core.analysis.walk.merges import cutting

    return state.ask(
        "Cutting the prompt", cutting, state.prediction.prompt[-MOST_TOKENS:], intact=True
    )


def merges_made(state: ViewState) -> int:
    return min(TokenizerState.of(state.subject).merge, len(cutting_of(state).merges))


def _counts(state: ViewState) -> list[list[tuple[Pair, int]]]:
    from core.analysis.walk.merges import pair_counts

    return state.ask("Counting pairs", pair_counts, slow=True, whole_run=True, intact=True)


def _text(piece: bytes) -> str:
    return piece.decode(errors="backslashreplace")


def _label(piece: bytes) -> str:
    return token_label(_text(piece))


def _draw_pieces(canvas: Canvas, pieces: list[bytes], made: bytes | None) -> int:
    """Returns the rows that they took."""
    palette, labels = canvas.palette, list(map(_label, pieces))
    lines = flow([width_of(label) + 1 for label in labels], canvas.width)
    focus = next(
        (y for y, line in enumerate(lines) if made in pieces[line.start : line.stop]),
        len(lines) - 1,
    )
    shown = window(len(lines), canvas.height, focus)
    for y, line in enumerate(shown):
        x = 0
        for at in lines[line]:
            ink = palette.page if len(pieces[at]) == 1 else palette.model.strong
            x = canvas.put(x, y, labels[at], palette.warning.marked if pieces[at] == made else ink)
            x = canvas.put(x, y, "│", palette.faint)
    return len(shown)


def _draw_changes(canvas: Canvas, found: Cutting, at: int) -> None:
    palette, changes = canvas.palette, found.changes
    canvas.line(0, ("merges that change this prompt", palette.dim))
    done = sum(number <= at for number in changes)
    for y, index in enumerate(window(len(changes), canvas.height - 1, max(0, done - 1)), 1):
        number = changes[index]
        ink = palette.page.marked if number == at else palette.page if number < at else palette.dim
        canvas.line(y, (f"{number:6,} {' + '.join(map(_label, found.merges[number - 1]))}", ink))
        canvas.on_click(0, y, canvas.width, 1, partial(TokenizerState.put, merge=number))


def _draw_counts(canvas: Canvas, top: list[tuple[Pair, int]], at: int) -> None:
    palette, names = canvas.palette, min(PAIR, canvas.width // 2 - 2)
    canvas.line(0, ("commonest pairs" + " just before it" * bool(at), palette.dim))
    for y, (pair, count) in enumerate(top, 1):
        ink = palette.warning if y == 1 and at else palette.model
        name = fit(" + ".join(map(_label, pair)), names)
        canvas.line(
            y, name, f"{count:7,} ", (bar(count / top[0][1], canvas.width - names - 9), ink)
        )


def _draw_ids(canvas: Canvas, state: ViewState) -> None:
    ids = state.prediction.prompt[-MOST_TOKENS:]
    widths = [max(width_of(state.label(token)), len(str(token))) + 2 for token in ids]
    lines = flow(widths, canvas.width)
    for row, line in enumerate(lines[-max(1, canvas.height // 3) :]):
        x = 0
        for at in line:
            canvas.put(x, 3 * row, state.label(ids[at]), canvas.palette.model.strong)
            canvas.put(x, 3 * row + 1, str(ids[at]), canvas.palette.dim)
            x += widths[at]
