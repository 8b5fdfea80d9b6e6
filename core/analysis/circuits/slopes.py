"""How fast a score changes with the tensors at some sites, from one backward pass."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from core.language_model import LanguageModel
from core.model.sites import Edit


@torch.enable_grad()
def slopes_at(
    lm: LanguageModel,
    ids: Sequence[int],
    score: Callable[[Tensor], Tensor],
    names: Sequence[str],
    keep: Sequence[str] = (),
) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The gradient of `score(last logits)` at each named site; and their values, with `keep`'s."""
    # A part that is switched off cuts the graph, so each site, and the score, is tied in anew.
    # A site whose only way to the score is cut has a slope of zero.
    nothing = torch.zeros((), requires_grad=True)
    sites = lm.sites([*names, *keep], [Edit(name, "add", value=nothing) for name in names])
    scored = score(lm.model(torch.tensor([ids]), site=sites, last=1)[0, 0]) + nothing
    found = torch.autograd.grad(scored, [sites.seen[one] for one in names], materialize_grads=True)
    values = {name: value.detach() for name, value in sites.seen.items()}
    return dict(zip(names, found, strict=True)), values
