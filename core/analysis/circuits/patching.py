"""Changing one thing inside the model to see what it was for."""

from dataclasses import dataclass

import torch
from torch import Tensor

from core.analysis.circuits.contrast import Contrast, changes, with_defaults
from core.analysis.circuits.rerun import Rerun
from core.errors import TinySQLError
from core.language_model import LanguageModel, Prompt, Token
from core.model.parts import MLP, MODES, Mode, parts_of
from core.model.sites import Edit
from core.progress import Progress, part, reporting


@dataclass(frozen=True)
class HeadEffect:
    layer: int
    head: int | str  # or "mlp"
    before: float  # the token's probability
    after: float  # the same, with this part switched off
    difference_before: float | None = None  # its logit less its rival's, if it was given one
    difference_after: float | None = None


@dataclass(frozen=True)
class Patching:
    """What happens to `token` when one place, or one part's output, is taken from `other`."""

    tokens: list[str]
    other: list[str]
    token: str
    p: float  # on the prompt as it is
    p_other: float  # on the other prompt
    patched: list[list[float]]  # [the embedding, then after each layer][position]
    parts: dict[str, float]
    # The same four, as the token's logit less its rival's.
    against: str
    difference: float
    difference_other: float
    differences: list[list[float]]
    part_differences: dict[str, float]


def sweep_heads(
    lm: LanguageModel,
    prompt: Prompt,
    token: Token,
    mode: Mode = "zero",
    *,
    against: Token | None = None,
    mlps: bool = False,
    progress: Progress | None = None,
) -> list[HeadEffect]:
    """Switch off each head in turn, and with `mlps` each MLP. What is needed most comes first."""
    if mode not in MODES:
        raise TinySQLError(f"a part is switched off by 'zero', 'mean' or 'even', not {mode!r}")
    index, rerun = lm.token_id(token), Rerun(lm, lm.window(prompt))
    parts = [one for one in parts_of(lm.config) if mlps or one.head != MLP]
    after = rerun.each([[one] for one in parts], lambda one: [lm.edit_for(one.off(mode))], progress)
    logits = torch.cat([rerun.logits[None], after])
    probs = logits.softmax(-1)[:, index].tolist()
    gaps: list[float | None] = [None] * len(probs)
    if against is not None:
        gaps = (logits[:, index] - logits[:, lm.token_id(against)]).tolist()
    effects = [
        HeadEffect(*one[:2], probs[0], probs[row], gaps[0], gaps[row])
        for row, one in enumerate(parts, 1)
    ]
    return sorted(effects, key=lambda effect: (effect.difference_after or 0, effect.after))


def patch(
    lm: LanguageModel,
    prompt: Prompt,
    other: Prompt,
    token: Token,
    *,
    against: Token | None = None,
    progress: Progress | None = None,
) -> Patching:
    """Patch each (layer, position) in turn, and each part, between two prompts of one length."""
    ids, index, rival, theirs = with_defaults(lm, prompt, token, against, other)
    contrast = Contrast(lm, ids, index, rival, theirs)
    rerun, parts = contrast.rerun, parts_of(lm.config)
    names = [one.name(lm.config) for one in parts]

    def measured(logits: Tensor) -> Tensor:
        return torch.stack([logits.softmax(-1)[..., index], contrast.score(logits)])

    # Before the first change the two streams are the same, so patching there does nothing.
    layers, ours = len(lm.stream_sites), measured(rerun.logits)
    grid = ours[:, None, None].repeat(1, layers, len(ids))
    positions = torch.split(torch.arange(changes(ids, theirs or ())[0], len(ids)), rerun.at_once)
    jobs = [(layer, some) for layer in range(layers) for some in positions]
    for layer, some in reporting(jobs, part(progress, 0, 0.5)):
        places = some[:, None] == torch.arange(rerun.first, len(ids))
        grid[:, layer, some] = measured(patch_stream(contrast, layer, places))
    by_part = measured(contrast.replaced([[one] for one in parts], part(progress, 0.5, 1)))
    p, difference = ours.tolist()
    p_other, difference_other = measured(contrast.other_logits).tolist()
    return Patching(
        [lm.vocabulary[i] for i in ids],
        [lm.vocabulary[i] for i in theirs or ()],
        lm.vocabulary[index],
        p,
        p_other,
        grid[0].tolist(),
        dict(zip(names, by_part[0].tolist(), strict=True)),
        lm.vocabulary[rival],
        difference,
        difference_other,
        grid[1].tolist(),
        dict(zip(names, by_part[1].tolist(), strict=True)),
    )


def patch_stream(contrast: Contrast, layer: int, places: Tensor) -> Tensor:
    """Logits [B, V], with the stream into `layer` from the other prompt at `places` [B, T]."""
    rerun, site = contrast.rerun, contrast.lm.stream_sites[layer]
    # The rerun begins at the next layer's input, which is the same stream under another name.
    start = f"L{layer}.in" if layer < contrast.lm.config.layers else site
    edits = [
        Edit("L0.in", "replace", value=rerun.seen["L0.in"]),
        Edit(start, "replace", value=contrast.theirs[site], where=places[..., None]),
    ]
    theirs = torch.tensor(contrast.other)[rerun.first :]
    ids = theirs.where(places, rerun.ids)  # what a copy head finds there
    return rerun.run(layer, edits, ids)["logits"][:, 0]
