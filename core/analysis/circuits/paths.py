"""How a circuit's parts are wired: what passes from one to another, and where each one acts."""

from dataclasses import dataclass

import torch
from torch import Tensor

from core.analysis.circuits.attribution import written_by_heads
from core.analysis.circuits.contrast import Contrast
from core.analysis.circuits.slopes import slopes_at
from core.model.config import ModelConfig
from core.model.parts import MLP, Part
from core.model.sites import Edit
from core.progress import Progress, reporting

TOKENS, LOGIT = "tokens", "logit"
LEAST_GAZE = 0.1  # heads rest on the first token, so this much elsewhere says more
MOST_EDGES = 6  # into one part


@dataclass(frozen=True)
class Edge:
    """The share lost when `target`, and nothing else, reads `source` from the other prompt."""

    source: str
    target: str
    effect: float


@dataclass(frozen=True)
class Gaze:
    at: int  # the position at which the part's output matters most
    looks_at: int | None  # where a head attends most from there
    weight: float | None


class Wiring:
    """The score's gradient at each part's output says where to look; what is given is measured."""

    def __init__(self, contrast: Contrast, parts: list[Part]) -> None:
        self._contrast, self._parts, lm = contrast, parts, contrast.lm
        outputs = list({site for part in parts for site, _ in contrast.outputs(part)})
        weights = [f"{lm.attention_site(part.layer)}.weights" for part in parts]
        slopes, self._seen = slopes_at(lm, contrast.ids, contrast.score, outputs, weights)
        self._slopes = contrast.rerun.from_first(slopes)

    def gaze(self, part: Part) -> Gaze:
        site, _ = part.output(self._contrast.lm.config)
        by_position = self._estimate(part, site, self._contrast.theirs[site])[0]
        # From the end, so that a tie goes to the last token: a held gate differs nowhere.
        at = len(self._contrast.ids) - 1 - int(by_position.abs().flip(0).argmax())
        if part.head == MLP:
            return Gaze(at, None, None)
        weights = self._seen[f"{self._contrast.lm.attention_site(part.layer)}.weights"]
        row = weights[0, int(part.head), at]
        key = 1 + int(row[1:].argmax()) if (row[1:] >= LEAST_GAZE).any() else int(row.argmax())
        return Gaze(at, key, row[key].item())

    def edges(self, progress: Progress | None) -> list[Edge]:
        """Path patching. The stream is a sum, so one sender's share of it is swapped by adding."""
        contrast, config = self._contrast, self._contrast.lm.config
        sent: dict[str, Tensor] = {}  # the change in what each sender so far writes
        if contrast.other:
            sent[TOKENS] = contrast.theirs["L0.in"] - contrast.rerun.seen["L0.in"]
        edges: list[Edge] = []
        named = {part.name(config): part for part in self._parts}
        for target in reporting([*self._parts, None], progress):
            sources = [one for one in sent if _reaches(config, named.get(one), target)]
            name = target.name(config) if target else LOGIT
            for start in range(0, len(sources), contrast.rerun.at_once):
                some = sources[start : start + contrast.rerun.at_once]
                rows, logits = self._received(target, torch.stack([sent[one] for one in some]))
                lost = (1 - contrast.share(logits)).tolist()
                for row, share in zip(rows, lost, strict=True):
                    edges.append(Edge(some[row], name, share))
            if target and target.layer < config.layers:
                ours = _written(contrast, target, contrast.rerun.seen)
                sent[name] = _written(contrast, target, contrast.theirs) - ours
            elif target:  # a copy head writes to no stream: its only way out is the logits
                kept = contrast.share(contrast.replaced([[target]])).item()
                edges.append(Edge(name, LOGIT, 1 - kept))
        return edges

    def _received(self, target: Part | None, changes: Tensor) -> tuple[list[int], Tensor]:
        """Logits, when only `target` finds one of `changes` [B, T, C] added to the stream it reads.

        Of many changes, only the likeliest to matter are followed. Their rows are given first.
        """
        lm, rerun, count = self._contrast.lm, self._contrast.rerun, len(changes)
        last, end = lm.config.layers, lm.stream_sites[-1]
        if target is None:  # a copy head is a receiver of its own, so it is held still
            copied = [site for site in rerun.seen if site.startswith("copy")]
            still = [Edit(site, "replace", value=rerun.seen[site]) for site in copied]
            seen = rerun.run(last, [Edit(end, "add", value=changes), *still], count)
            return list(range(count)), seen["logits"][:, 0]
        place = "mid" if target.head == MLP and lm.config.has_mid else "in"
        reads = end if target.layer == last else f"L{target.layer}.{place}"
        added = Edit(reads, "add", value=changes)
        outputs = dict(self._contrast.outputs(target))
        seen = rerun.run(target.layer, [added], count, outputs, alone=True)
        by_site = [self._estimate(target, site, seen[site]).sum(-1) for site in outputs]
        guesses = torch.stack(by_site).sum(0)
        rows = guesses.abs().topk(min(MOST_EDGES, count)).indices
        edits = [Edit(site, "replace", unit, seen[site][rows]) for site, unit in outputs.items()]
        return rows.tolist(), rerun.run(target.layer, edits, len(rows))["logits"][:, 0]

    def _estimate(self, part: Part, site: str, output: Tensor) -> Tensor:
        """[B, T]: roughly what putting out this instead would do to the score, at each position."""
        change = (self._slopes[site] * (output - self._contrast.rerun.seen[site])).sum(-1)
        return change[:, int(part.head)] if change.ndim == 3 else change


def _reaches(config: ModelConfig, source: Part | None, target: Part | None) -> bool:
    """Whether what the source writes is in the stream that the target reads. None is either end."""

    def depth(part: Part) -> int:
        return (1 + config.has_mid) * part.layer + (part.head == MLP and config.has_mid)

    gap = depth(target or Part(config.layers, 0)) - (depth(source) if source else -1)
    return gap == 1 or (gap > 1 and config.residual)


def _written(contrast: Contrast, part: Part, seen: dict[str, Tensor]) -> Tensor:
    if part.head == MLP:
        return seen[f"L{part.layer}.mlp.out"]
    return written_by_heads(contrast.lm, part.layer, seen)[int(part.head)]
