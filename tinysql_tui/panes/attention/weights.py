"""What the views of attention share."""

from collections.abc import Sequence

from tinysql_tui.panes.view import View
from tinysql_tui.scene import Scene
from tinysql_tui.subject import ATTENTION


class AttentionView(View):
    pane = ATTENTION
    other_scale = "with or without the first token"

    def title(self, scene: Scene) -> str:
        off = " (off)" if scene.is_off(*scene.head) else ""
        without = " · without the first token" if self.rescaled(scene) else ""
        return f"{scene.head_name}{off} · {scene.standpoint}{without}"

    def shades(self, scene: Scene, weights: Sequence[float]) -> Sequence[float]:
        """A row of weights as drawn. Many heads rest on the first token, hiding the others."""
        if not self.rescaled(scene):
            return weights
        rest = sum(weights[1:]) or 1.0
        return [0.0, *(weight / rest for weight in weights[1:])]


def remarks(scene: Scene) -> list[str]:
    """What the picture alone would mislead about."""
    layer, head = scene.head
    found = []
    if scene.is_off(layer, head) and scene.subject.knockout_mode == "zero":
        found.append("This head still looks, but what it finds is thrown away.")
    if layer == scene.lm.config.layers and (gate := scene.reading.trace.copy_gate) is not None:
        found.append(
            f"Its gate is {gate[scene.reading.at]:.2f}: that share of the guess is copied."
        )
    return found
