"""The tokens whose embeddings lie nearest to the highlighted token's, and to the cursor's."""

import core
from tinysql_tui.drawing.bars import bar
from tinysql_tui.drawing.canvas import Canvas
from tinysql_tui.panes.view import Numbers, View
from tinysql_tui.printable import token_label
from tinysql_tui.scene import Scene
from tinysql_tui.subject import INSIDE
from tinysql_tui.wording import fit

MOST = 50


class Neighbours(View):
    name, pane = "neighbours", INSIDE
    follows_highlight = True
    summary = "a token's nearest neighbours in embedding space"
    hint = "↑↓ candidate · / find · ←→ token"

    def title(self, scene: Scene) -> str:
        return "nearest embeddings, by cosine"

    def draw(self, canvas: Canvas, scene: Scene) -> None:
        palette, width = canvas.palette, canvas.width // 2
        for index, (role, token) in enumerate(_tokens(scene).items()):
            half = canvas.part(index * width, 0, width - 2)
            half.line(0, (scene.label(token), palette.page.strong), (f"  ({role})", palette.dim))
            for y, (other, cosine) in enumerate(_nearest(scene, token)[: half.height - 1], 1):
                name = fit(token_label(other), 15)
                half.line(
                    y, f"{name} {cosine:+.2f} ", (bar(cosine, half.width - 22), palette.model)
                )

    def numbers(self, scene: Scene) -> Numbers:
        tokens = _tokens(scene).values()
        return {"neighbours": {scene.lm.vocabulary[t]: dict(_nearest(scene, t)) for t in tokens}}


def _tokens(scene: Scene) -> dict[str, int]:
    return {"highlighted": scene.highlight, "at the cursor": scene.reading.prompt[-1]}


def _nearest(scene: Scene, token: int) -> list[tuple[str, float]]:
    return scene.ask("Comparing embeddings", core.neighbours, token, MOST)
