"""The tokens whose embeddings lie nearest to the highlighted token's, and to the cursor's."""

import core
from tinysql_tui.drawing.bars import bar
from tinysql_tui.drawing.canvas import Canvas
from tinysql_tui.panes.view import Numbers, View
from tinysql_tui.state.subject import INSIDE
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.printable import token_label
from tinysql_tui.text.wording import fit

MOST = 50


class Neighbours(View):
    name, pane = "neighbours", INSIDE
    follows_highlight = True
    summary = "a token's nearest neighbours in embedding space"
    hint = "↑↓ candidate · / find · ←→ token"

    def sentence(self, state: ViewState) -> str:
        return "nearest embeddings, by cosine"

    def draw(self, canvas: Canvas, state: ViewState) -> None:
        palette, width = canvas.palette, canvas.width // 2
        for index, (role, token) in enumerate(_tokens(state).items()):
            half = canvas.part(index * width, 0, width - 2)
            half.line(0, (state.label(token), palette.page.strong), (f"  ({role})", palette.dim))
            for y, (other, cosine) in enumerate(_nearest(state, token)[: half.height - 1], 1):
                name = fit(token_label(other), 15)
                half.line(
                    y, f"{name} {cosine:+z.2f} ", (bar(cosine, half.width - 22), palette.model)
                )

    def numbers(self, state: ViewState) -> Numbers:
        tokens = _tokens(state).values()
        return {"neighbours": {state.lm.vocabulary[t]: dict(_nearest(state, t)) for t in tokens}}


def _tokens(state: ViewState) -> dict[str, int]:
    return {"highlighted": state.highlight, "at the cursor": state.prediction.prompt[-1]}


def _nearest(state: ViewState, token: int) -> list[tuple[str, float]]:
    return state.ask("Comparing embeddings", core.neighbours, token, MOST)
