"""One probability and one head's attention, followed through a run's snapshots."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from core.language_model import Prompt, Token
from core.loading import load, snapshots
from core.model.knockout import Knockout
from core.progress import Progress, reporting


@dataclass(frozen=True)
class Moment:
    step: int
    p: float  # of the token, after the prompt
    attention: list[float]  # from the prompt's last token to each position


def across_training(
    run: str | os.PathLike[str],
    prompt: Prompt,
    token: Token,
    layer: int = 0,
    head: int | None = 0,
    *,
    knockouts: Sequence[Knockout] = (),
    progress: Progress | None = None,
) -> list[Moment]:
    """`head=None` follows the layer's mean."""
    moments = []
    for step in reporting(snapshots(run), progress):
        lm = replace(load(run, step), knockouts=tuple(knockouts))
        lm.check_head(layer, head or 0)
        trace = lm.trace(prompt)
        p = trace.logits[-1].softmax(-1)[lm.token_id(token)].item()
        moments.append(Moment(step, p, trace.head(layer, head)[-1].tolist()))
    return moments
