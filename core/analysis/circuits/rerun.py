"""Running one prompt many times over with something changed, and redoing only what that affects."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from core.language_model import LanguageModel
from core.model.cache import KVCache
from core.model.parts import MLP, Part
from core.model.sites import Edit
from core.model.transformer import Layout
from core.progress import Progress, reporting, with_pauses

TOKENS_AT_ONCE = 1024
OUTPUTS = "*.attn.heads", "*.mlp.out", "copy.gate", "copy.out"  # all that parts put out


class Rerun:
    """Variations share a batch.

    Tokens before `first` are the same in all, so they are read once.
    """

    def __init__(self, lm: LanguageModel, ids: Sequence[int], first: int = 0) -> None:
        self.lm, self.first = lm, 0 if lm.edits else first  # an edit's value may span the prompt
        cache, sites = KVCache(), lm.sites(["L*.in", "L*.out", *OUTPUTS])
        self.logits = lm.run(torch.tensor([ids]), sites, cache=cache, last=1)[0, 0]
        self.seen = self.from_first({name: value[0] for name, value in sites.seen.items()})
        self.ids, self._past = torch.tensor([ids[self.first :]]), cache
        self.at_once = max(1, TOKENS_AT_ONCE // self.ids.shape[1])

    def from_first(self, seen: dict[str, Tensor]) -> dict[str, Tensor]:
        """The rows that are run again. The copy head's guess is made only at the last."""
        return {
            name: value[..., min(self.first, value.shape[-2] - 1) :, :]
            for name, value in seen.items()
        }

    @torch.no_grad()
    def run(
        self,
        layer: int,
        edits: Iterable[Edit],
        ids: Tensor | int,
        keep: Collection[str] = (),
        alone: bool = False,
    ) -> dict[str, Tensor]:
        """From `layer` on, for so many rows or for these ids. It gives `logits` [rows, 1, V] too.

        With `alone`, only that layer is run, for the sake of what is kept.
        """
        alone = alone and layer < self.lm.config.layers
        layer = min(layer, self.lm.config.layers - 1)
        ids = self.ids.expand(ids, -1) if isinstance(ids, int) else ids
        stream = self.seen[f"L{layer}.in"]
        resumed = [Edit(f"L{layer}.in", "replace", value=stream)] if layer else []
        sites = self.lm.sites(["logits", *keep], [*resumed, *edits])
        past = self._past.before(self.first)
        if alone:
            stream = stream.expand(len(ids), -1, -1)
            positions = self.first + torch.arange(ids.shape[1])[None]
            layout = Layout(positions, None, past)
            self.lm.model.block(layer)(stream, layout, sites.under(f"L{layer}"))
        else:
            self.lm.run(ids, sites, cache=past, last=1, first_layer=layer)
        return sites.seen

    def each(
        self,
        variations: Sequence[Collection[Part]],
        edits_for: Callable[[Part], Iterable[Edit]],
        progress: Progress | None = None,
    ) -> Tensor:
        """Logits [variations, V], each with its own parts edited."""
        by_layer = defaultdict(list)  # the rows that can begin at each
        for row, parts in enumerate(variations):
            by_layer[min((one.layer for one in parts), default=self.lm.config.layers)].append(row)
        batches = [
            (layer, rows[start : start + self.at_once])
            for layer, rows in by_layer.items()
            for start in range(0, len(rows), self.at_once)
        ]
        logits = torch.empty(len(variations), len(self.logits))
        for layer, rows in with_pauses(reporting(batches, progress)):
            edits = _row_by_row([variations[row] for row in rows], edits_for, self.lm)
            logits[rows] = self.run(layer, edits, len(rows))["logits"][:, 0]
        return logits


def _row_by_row(
    rows: Sequence[Collection[Part]], edits_for: Callable[[Part], Iterable[Edit]], lm: LanguageModel
) -> list[Edit]:
    """One edit for each site, with a mask that says which of its units to change in which row."""
    masks: dict[Edit, Tensor] = {}
    for row, parts in enumerate(rows):
        for part in parts:
            for edit in edits_for(part):
                units = lm.config.hidden if part.head == MLP else lm.config.heads
                whole = replace(edit, unit=None)
                if whole not in masks:
                    one = edit.unit is None or part.layer == lm.config.layers
                    masks[whole] = torch.zeros(len(rows), 1 if one else units, dtype=torch.bool)
                masks[whole][row, edit.unit or 0] = True
    by_head = ("heads", "scores")
    return [
        replace(edit, where=mask[..., None, None] if edit.site.endswith(by_head) else mask[:, None])
        for edit, mask in masks.items()
    ]
