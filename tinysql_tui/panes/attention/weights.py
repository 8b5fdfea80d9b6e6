"""What the views of attention share."""

from collections.abc import Sequence

from tinysql_tui.panes.view import View
from tinysql_tui.state.subject import ATTENTION
from tinysql_tui.state.view_state import ViewState


class AttentionView(View):
    pane = ATTENTION
    other_scale = "with or without the first token"

    @property
    def scale_name(self) -> str:
        return "attention"

    def title(self, state: ViewState) -> str:
        off = " (off)" if state.is_off(*state.head) else ""
        without = " · without the first token" if self.rescaled(state) else ""
        return f"{state.head_name}{off} · {state.standpoint}{without}"

    def shades(self, state: ViewState, weights: Sequence[float]) -> Sequence[float]:
        """A row of weights as drawn. Many heads rest on the first token, hiding the others."""
        if not self.rescaled(state):
            return weights
        rest = sum(weights[1:]) or 1.0
        return [0.0, *(weight / rest for weight in weights[1:])]


def remarks(state: ViewState) -> list[str]:
    """What the picture alone would mislead about."""
    layer, head = state.head
    found = []
    if state.is_off(layer, head) and state.subject.knockout_mode == "zero":
        found.append("This head still looks, but what it finds is thrown away.")
    if layer == state.lm.config.layers:
        gate = state.prediction.reading.gates[state.prediction.at]
        found.append(f"Its gate is {gate:.2f}: that share of the guess is copied.")
    return found
