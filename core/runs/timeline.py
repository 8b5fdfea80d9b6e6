"""Following a probability, a head and the gradients through a run."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

from core.language_model import Prompt, Token
from core.model.parts import Knockout
from core.model.sites import Edit
from core.progress import Progress, reporting
from core.runs.folder import RunFolder
from core.runs.loading import load, snapshots


@dataclass(frozen=True)
class Moment:
    step: int
    p: float  # of the token, after the prompt
    attention: list[float]  # from the prompt's last token to each position


@dataclass(frozen=True)
class GradientNorms:
    step: int
    layers: list[float]  # the embeddings, each block, then everything after the blocks


def gradient_norms(run: str | os.PathLike[str]) -> list[GradientNorms]:
    """Before clipping. A long run is thinned to about 2,000 steps."""
    folder = RunFolder.named(run)
    folder.read_record()
    history = folder.reader().read()
    if history.problem:
        warnings.warn(f"in {folder.path}, {history.problem}", stacklevel=2)
    steps = [point for point in history.steps if "layer_grad_norms" in point]
    return [GradientNorms(point["step"], point["layer_grad_norms"]) for point in steps]


def across_training(
    run: str | os.PathLike[str],
    prompt: Prompt,
    token: Token,
    layer: int = 0,
    head: int | None = 0,
    *,
    knockouts: Sequence[Knockout] = (),
    edits: Sequence[Edit] = (),
    progress: Progress | None = None,
) -> list[Moment]:
    """`head=None` follows the layer's mean."""
    moments = []
    for step in reporting(snapshots(run), progress):
        lm = replace(load(run, step), knockouts=tuple(knockouts), edits=tuple(edits))
        lm.check_head(layer, head or 0)
        trace = lm.trace(prompt)
        p = trace.logits[-1].softmax(-1)[lm.token_id(token)].item()
        moments.append(Moment(step, p, trace.head(layer, head)[-1].tolist()))
    return moments
