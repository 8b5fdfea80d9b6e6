"""The sum behind one attention cell."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

import core
from tinysql_tui.drawing.bars import signed_columns
from tinysql_tui.drawing.canvas import Canvas, wrap
from tinysql_tui.panes.view import Numbers, View
from tinysql_tui.state import actions
from tinysql_tui.state.subject import INSIDE, Subject
from tinysql_tui.state.view_state import Unavailable, ViewState

if TYPE_CHECKING:
    from core.analysis import vectors

NAMES = 10


class QueryKey(View):
    name, pane = "query-key", INSIDE
    summary = "the query·key products behind one attention cell"
    hint = "←→ query's token · ↑↓ key's token · l/h head"

    def title(self, state: ViewState) -> str:
        query, key = state.labels[state.prediction.at], state.labels[state.key]
        return f"{state.head_name} · query of {query} · key of {key}"

    def draw(self, canvas: Canvas, state: ViewState) -> None:
        cell = _cell(state)
        size, total = len(cell.products), sum(cell.products)
        evened = state.is_off(*state.head) and state.subject.knockout_mode == "even"
        then = (
            "Making it even" if evened else f"Softmax over this row's {len(state.weights)} scores"
        )
        text = (
            f"The {size} products add up to {total:.2f}. Over √{size}, that is a score of"
            f" {cell.score:.2f}. {then} gives a weight of {cell.weight:.3f}."
        )
        if size > canvas.width - NAMES:
            text += f" The first {max(0, canvas.width - NAMES)} are drawn."
        room = canvas.height - len(wrap(text, canvas.width))
        canvas.paragraph(room, text)
        small = max(2, room // 8 * 2)
        _chart(canvas.part(0, 0, height=small), "query", cell.query)
        _chart(canvas.part(0, small, height=small), "× key", cell.key)
        _chart(canvas.part(0, 2 * small, height=room - 2 * small), "= product", cell.products)

    def numbers(self, state: ViewState) -> Numbers:
        return {"key_position": state.key, **asdict(_cell(state))}

    def down(self, state: ViewState, places: int) -> Subject:
        return actions.move_key(state, places)


def _cell(state: ViewState) -> vectors.QueryKey:
    layer, head = state.head
    if head is None:
        raise Unavailable("A layer's mean has no query or key of its own. Press m for one head.")
    return state.ask("Multiplying", core.query_key, state.prediction.prompt, layer, head, state.key)


def _chart(canvas: Canvas, name: str, values: Sequence[float]) -> None:
    largest = max(map(abs, values))
    middle = max(0, canvas.height // 2 - 1)
    canvas.put(0, middle, name)
    canvas.put(0, middle + 1, f"±{largest:.3g}", canvas.palette.dim)
    signed_columns(canvas.part(NAMES, 0), [value / (largest or 1) for value in values])
