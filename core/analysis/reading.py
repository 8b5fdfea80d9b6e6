"""Reading on from where the model left off. No token changes what came before it.

So after one more token, or one fewer, nearly all of the last forward pass still holds.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.nn import functional as F

from core.language_model import LanguageModel, Prompt
from core.model.cache import KVCache
from core.model.sites import matches
from core.model.transformer import Transformer
from core.trace import surprise_at

RECENT = 40  # tokens whose every site is kept: those of a whole prompt could take gigabytes
STRETCH = 256  # tokens read at a time, before those

# The intact model's latest reading, and the latest altered one's, each with its alterations.
_LATEST: WeakKeyDictionary[Transformer, dict[bool, tuple[object, "Reading"]]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Reading:
    """What a `Trace` holds, but a token at a time, so that a longer reading can share it."""

    ids: list[int] = field(default_factory=list)
    logits: list[Tensor] = field(default_factory=list)  # each [V]
    # Each [layers, heads, the tokens so far]. A copy head fills one more layer.
    attention: list[Tensor] = field(default_factory=list)
    ahead: dict[int, Tensor] = field(default_factory=dict)  # the rest of such a row, if not 0
    gates: list[float] = field(default_factory=list)  # of a copy head
    surprise: list[float] = field(default_factory=list)  # in bits, at each token after the first
    cache: KVCache = field(default_factory=KVCache)  # it may go on past these tokens
    # Position -> the sites of the pass that read it, and its row in them.
    recent: dict[int, tuple[dict[str, Tensor], int]] = field(default_factory=dict)

    def shared_with(self, ids: Sequence[int]) -> "Reading":
        """As much of it as holds for these ids too."""
        pairs = enumerate(zip(self.ids, ids, strict=False))
        end = next((at for at, (a, b) in pairs if a != b), min(len(self.ids), len(ids)))
        return Reading(
            self.ids[:end],
            self.logits[:end],
            self.attention[:end],
            self.ahead,
            self.gates[:end],
            self.surprise[: max(0, end - 1)],
            self.cache,
            {at: found for at, found in self.recent.items() if at < end},
        )


def read_on(lm: LanguageModel, prompt: Prompt) -> Reading:
    """The reading is remembered, so the weights must not change, nor an edit span the prompt."""
    ids = lm.window(prompt)
    lm.check_attention_fits(len(ids), lm.config.layers)
    reading = _remembered(lm, ids)
    if lm.is_outside:  # its weights may have moved on, and it may even see the future
        if reading.ids != ids or len(reading.cache) != len(ids):
            _extend(reading := Reading(), lm, ids, whole=False)
            _LATEST.setdefault(lm.model, {})[lm is lm.intact] = (lm.knockouts, lm.edits), reading
    elif len(reading.ids) < len(ids):
        reading = replace(reading, cache=reading.cache.handed_on(len(reading.ids)))
        for start in range(len(reading.ids), end := len(ids) - RECENT, STRETCH):
            _extend(reading, lm, ids[start : min(start + STRETCH, end)], whole=False)
        _extend(reading, lm, ids[len(reading.ids) :], whole=True)
        for at in [at for at in reading.recent if at < end]:
            del reading.recent[at]
        _LATEST.setdefault(lm.model, {})[lm is lm.intact] = (lm.knockouts, lm.edits), reading
    return reading


def last_rows(lm: LanguageModel, prompt: Prompt, count: int, *names: str) -> dict[str, Tensor]:
    """These sites at the prompt's last `count` tokens. Keys and values are given for them all."""
    ids = lm.window(prompt)
    first = max(0, len(ids) - count)
    reading = Reading() if lm.edits else _remembered(lm, ids)  # an edit may span the prompt
    if all(at in reading.recent for at in range(first, len(ids))):
        rows, cache = [reading.recent[at] for at in range(first, len(ids))], reading.cache
        wanted = [name for name in rows[0][0] if matches(name, names)]
        seen = {
            name: torch.stack(
                [_fitted(name, sites[name][0].select(-2, row), len(ids)) for sites, row in rows], -2
            )
            for name in wanted
        }
    else:
        cache, sites = reading.cache.before(start := min(first, len(reading.ids))), lm.sites(names)
        last = count if sites.wants("logits") else 1
        lm.run(torch.tensor([ids[start:]]), sites, cache=cache, last=last)
        seen = {name: value[0, ..., -count:, :] for name, value in sites.seen.items()}
    owners = [lm.model.block(layer).attention for layer in range(lm.config.layers)]
    for layer, owner in enumerate([*owners, *filter(None, [lm.model.copy_head])]):
        for name, value in zip("kv", cache[owner], strict=True):
            if (site := f"{lm.attention_site(layer)}.{name}") in seen:
                seen[site] = value[0, :, : len(ids)]
    return seen


def _remembered(lm: LanguageModel, ids: Sequence[int]) -> Reading:
    changes, reading = _LATEST.get(lm.model, {}).get(lm is lm.intact, (None, Reading()))
    return reading.shared_with(ids) if changes == (lm.knockouts, lm.edits) else Reading()


def _extend(reading: Reading, lm: LanguageModel, ids: list[int], whole: bool) -> None:
    sites, config = lm.sites(["*"] if whole else ["*.weights", "copy.gate"]), lm.config
    logits = lm.run(torch.tensor([ids]), sites, cache=reading.cache)[0]
    layers = range(config.layers + config.copy_head)
    weights = torch.cat(
        [
            sites.seen[f"{lm.attention_site(n)}.weights"].expand(1, config.heads, -1, -1)
            for n in layers
        ]
    )
    for row, token in enumerate(ids):
        at = len(reading.ids)
        if at:
            reading.surprise.extend(surprise_at(reading.logits[-1][None], [token]))
        reading.ids.append(token)
        # Copies, or one token that is kept would keep its whole stretch alive.
        reading.logits.append(logits[row].clone())
        reading.attention.append(weights[:, :, row, : at + 1].clone())
        if lm.is_outside and (ahead := weights[:, :, row, at + 1 :]).any():
            reading.ahead[at] = ahead
        if whole:
            reading.recent[at] = sites.seen, row
    if config.copy_head:
        reading.gates.extend(sites.seen["copy.gate"].flatten().tolist())


def _fitted(name: str, row: Tensor, tokens: int) -> Tensor:
    """A row of attention is as long as the prompt was then. What has come since is masked."""
    if not name.endswith(("scores", "weights")):
        return row
    return F.pad(row, (0, tokens - row.shape[-1]), value=-math.inf if "scores" in name else 0)
