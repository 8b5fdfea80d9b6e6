"""What the views of attention share."""

from collections.abc import Sequence

from tinysql_tui.panes.view import View
from tinysql_tui.state.subject import ATTENTION
from tinysql_tui.state.view_state import Unavailable, ViewState
from tinysql_tui.text.wording import in_prose


class AttentionView(View):
    pane = ATTENTION
    other_scale = "with or without the first token"

    @property
    def scale_name(self) -> str:
        return "attention"

    def require(self, state: ViewState) -> None:
        if not getattr(state.lm.config, "has_attention", True):
            raise Unavailable("No attention was found in this model. A recurrent one has none.")

    def sentence(self, state: ViewState) -> str:
        layer, head = state.head
        name = f"head {state.head_name}"
        if head is None or layer == state.lm.config.layers:
            name = "the copy head" if head is not None else f"the average head of layer {layer}"
        beside = f"An even share would be {1 / len(state.weights):.2f}."
        if theirs := state.pinned_attention(state.prediction.at):
            whose = "base" if state.base_is_pinned else "pinned"
            beside = f"In the {whose} model, {theirs[state.key]:.2f}."
        return (
            f"To guess what follows {state.here}, {name} gives {state.weights[state.key]:.2f} of"
            f" its attention to {in_prose(state.labels[state.key])}. {beside}"
        )

    def shades(self, state: ViewState, weights: Sequence[float]) -> Sequence[float]:
        """A row of weights as drawn. Many heads rest on the first token, hiding the others."""
        if not self.rescaled(state):
            return weights
        rest = sum(weights[1:]) or 1.0
        return [0.0, *(weight / rest for weight in weights[1:])]


def remarks(state: ViewState) -> str:
    """What the picture alone would mislead about."""
    layer, head = state.head
    found = []
    if ahead := max(sum(state.looks_ahead(at)) for at in range(len(state.labels))):
        found.append(
            f"This head looks ahead: up to {ahead:.2f} of a token's attention is on later ones."
        )
    if state.is_off(layer, head) and state.subject.knockout_mode == "zero":
        found.append("This head still looks, but what it finds is thrown away.")
    if layer == state.lm.config.layers:
        gate = state.prediction.reading.gates[state.prediction.at]
        found.append(f"{gate:.0%} of the guess is copied from where this head looks.")
    if "attention" in state.subject.rescaled:
        found.append(f"The first token's share, {state.weights[0]:.2f}, is not shaded.")
    return " ".join(found)
