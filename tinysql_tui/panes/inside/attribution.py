"""What each part of the model adds to the highlighted token's logit."""

from __future__ import annotations

import heapq
from dataclasses import asdict
from typing import TYPE_CHECKING

import core
from tinysql_tui.drawing.bars import signed_bar
from tinysql_tui.drawing.canvas import Canvas
from tinysql_tui.panes.view import Numbers, View
from tinysql_tui.state.subject import INSIDE
from tinysql_tui.state.view_state import ViewState

if TYPE_CHECKING:
    from core.analysis import attribution

NARROWEST_COLUMN = 32


class Attribution(View):
    name, pane, scale_name = "why", INSIDE, "attribution"
    follows_highlight = True
    hint = "←→ token · ↑↓ candidate · a against a rival · R which"
    other_scale = "the logit, or its difference from a rival's"
    summary = "what the embedding, each head and each MLP add to the highlighted token's logit"

    def sentence(self, state: ViewState) -> str:
        versus = f", less that of {state.label(state.rival)}" if self.versus(state) else ""
        return f"what adds to the logit of {state.label(state.highlight)}{versus}"

    def draw(self, canvas: Canvas, state: ViewState) -> None:
        palette, found = canvas.palette, self._attribution(state)
        canvas = canvas.above(found.note, palette.warning)
        rows = max(1, canvas.height - 1)
        parts = _at_most(found.parts, rows * max(1, canvas.width // NARROWEST_COLUMN))
        columns = -(-len(parts) // rows)
        rows, width = -(-len(parts) // columns), canvas.width // columns
        low, high = min(parts.values()), max(parts.values())
        for index, (name, value) in enumerate(parts.items()):
            cell = canvas.part(index // rows * width, index % rows, width - 2, 1)
            cell.put(0, 0, name, palette.page.marked if name == state.head_name else palette.page)
            cell.put(
                10,
                0,
                f"{value:+z7.2f}",
                palette.page if abs(value) > (high - low) / 20 else palette.dim,
            )
            signed_bar(cell.part(18, 0), 0, value, low, high)
        less = f"the mean logit, {found.mean_logit:+z.2f}"
        if found.against_logit is not None:
            less = f"its rival's, {found.against_logit:+z.2f}"
        total = (
            f"They add up to {sum(parts.values()):+z.2f}: the logit,"
            f" {found.logit:+z.2f}, less {less}."
        )
        canvas.line(canvas.height - 1, total, (" Direct effects only.", palette.dim))

    def numbers(self, state: ViewState) -> Numbers:
        return asdict(self._attribution(state))

    def _attribution(self, state: ViewState) -> attribution.Attribution:
        arguments, rival = (
            (state.prediction.prompt, state.highlight),
            state.rival if self.versus(state) else None,
        )
        return state.ask("Splitting the logit", core.attribute, *arguments, against=rival)


def _at_most(parts: dict[str, float], room: int) -> dict[str, float]:
    """The largest parts, and the others as one, so that what is shown still adds up."""
    if len(parts) <= room:
        return parts
    largest = heapq.nlargest(room - 1, parts, key=lambda name: abs(parts[name]))
    kept = {name: value for name, value in parts.items() if name in largest}
    return kept | {f"{len(parts) - len(kept)} others": sum(parts.values()) - sum(kept.values())}
