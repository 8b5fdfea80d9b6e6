"""What one stage of the forward pass did to the cursor's token, in a sentence."""

from __future__ import annotations

from typing import TYPE_CHECKING

from core.analysis.walk.stages import Stage, find_stage, stages_of, stream_after
from tinysql_tui.panes.inside.working import nearest
from tinysql_tui.state.view_state import ViewState
from tinysql_tui.text.printable import token_label
from tinysql_tui.text.wording import in_prose

if TYPE_CHECKING:
    from torch import Tensor

    from core.analysis.walk.working import Walk, Working

# `most` is the largest of the stage's `count` numbers, and `top` is what it belongs to.
SENTENCES = {
    "id": "To the model, {here} is just the number {most:.0f}: its place in the vocabulary.",
    "embed": "{here} becomes a list of {count:,} learned numbers. The token with the most similar"
    " list is {top}.",
    "position": "{here} is at position {at}, whose own numbers are added. The sum is its stream:"
    " notes that every layer reads and adds to.",
    "norm": "The numbers in the stream of {here} have a typical size of {size_in:.2g}. A copy is"
    " rescaled to {size:.2g}, for the next stage to read.",
    "q": "From the stream of {here}, this head makes a query of {count} numbers. Of all the tokens'"
    " keys, it will best match that of {top}.",
    "k": "Every token gets a key of {count} numbers, as {here} does here. Its query is about to be"
    " matched against {seen} of them.",
    "v": "{here} gets a value too: the {count} numbers it hands to any token that looks at it.",
    "norm-q": "The query of {here} has a typical size of {size_in:.2g}. It is rescaled to"
    " {size:.2g}, so its direction counts and its length does not.",
    "norm-k": "The key of {here} has a typical size of {size_in:.2g}. Like every token's, it is"
    " rescaled: here, to {size:.2g}.",
    "turn": "{here} is at position {at}, so each pair of these numbers is turned, like a clock's"
    " hand, by {at} ticks.",
    "scores": "The query of {here} (what it looks for) best matches the key of {top} (what that"
    " token offers), with a score of {most:+.1f}.",
    "mask": "{here} keeps its scores for the {seen} tokens up to itself. Any later token gets"
    " minus infinity, and so no attention.",
    "softmax": "Scores become shares of attention. {here} gives the most, {most:.0%}, to {top}.",
    "values": "{here} takes a blend of the tokens' values, by those shares: {most:.0%} of it comes"
    " from {top}.",
    "attn-out": "What all this layer's heads gathered for {here} is merged into one change to its"
    " stream, of typical size {size:.2g}.",
    "mlp-up": "Each of {count:,} neurons checks the stream of {here} for a learned pattern. The"
    " best match, {most:+.1f}, is neuron {top}'s.",
    "mlp-linear": "{count:,} neurons each take a second measure of {here}, to pass on if fired.",
    "neurons": "{fired:,} of {count:,} neurons fire for {here}, since their match is above 0. The"
    " rest let little or nothing through.",
    "mlp-down": "Each neuron writes its own pattern, as strongly as it fired. For {here} they"
    " add up to a change of typical size {size:.2g}.",
    "logits": "The stream of {here} gives every token a score, or logit, for coming next. {top}"
    " has the highest, {most:+.1f}.",
    "gate": "After {here}, {most:.0%} of the guess is left to copying an earlier token.",
    "probs": "After {here}, the model's best guess is {top}, with a probability of {most:.1%}.",
}


def say(state: ViewState, walk: Walk, stage: Stage, working: Working) -> str:
    kind = stage.kind.removeprefix("copy-")
    kind = "norm" if kind.endswith("norm") else "turn" if kind.startswith("turn") else kind
    made, read = working.output, (working.inputs or [working.output])[0]
    ranked = read if kind == "values" else made
    if kind == "q":
        scores = find_stage(stages_of(state.lm.config), "scores", stage.layer or 0)
        ranked = walk.working(scores, state.subject.head).output
    values = ranked.values[: walk.at + 1] if ranked.axis == "position" else ranked.values
    top = str(best := int(values.argmax()))
    if ranked.axis in ("position", "token"):
        top = state.word(walk.ids[best] if ranked.axis == "position" else best)
    elif kind == "embed":
        top = in_prose(token_label(nearest(state, walk.ids[walk.at])[0][0]))
    return SENTENCES[kind].format(
        here=state.here,
        at=walk.at,
        seen=walk.at + 1,
        count=len(made.values),
        top=top,
        most=values[best].item(),
        size=made.values.square().mean().sqrt().item(),
        size_in=read.values.square().mean().sqrt().item(),
        fired=int(((read.values > 0) & (made.values != 0)).sum()) if kind == "neurons" else 0,
    )


def say_addition(state: ViewState, stage: Stage, guesses: dict[str, Tensor]) -> str:
    config, stages = state.lm.config, stages_of(state.lm.config)
    ends = (guesses[stream_after(one, config)] for one in (stages[stages.index(stage) - 1], stage))
    before, after = (f"{state.word(int(one.argmax()))} ({one.max():.0%})" for one in ends)
    return (
        f"{'Attention' if stage.kind == 'attn-add' else 'The MLP'}'s change"
        f" {'is added to' if config.residual else 'replaces'} the stream of {state.here}. The best"
        f" guess so far goes from {before} to {after}."
    )
