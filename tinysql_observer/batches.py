"""What a batch really taught, read from the gradient that reached the logits.

For cross-entropy that gradient is weight × (probabilities − the target's one-hot). So its lowest
entry is the target, and a row of zeros was not counted, however the script wrote its loss.
"""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .language import are_probabilities

IGNORED = -100
MOST_PAIRS = 200_000  # of a token and its target, from which the baselines are counted
SHIFTS = -1, 0, 1, 2, 3


class Taught(NamedTuple):
    """Each tensor is laid out as the ids are."""

    ids: Tensor
    targets: Tensor  # IGNORED where nothing was counted
    losses: Tensor  # the cross-entropy at each
    twice: Tensor  # what that would be after a second softmax
    weights: Tensor  # of each in the script's loss. Below 0, it made that token less likely
    is_raw: bool  # whether scores that are not log-probabilities were taken for such

    def along(self, axis: int) -> Taught:
        """With time as the second axis."""
        return self if axis else Taught(*(one.T for one in self[:-1]), self.is_raw)  # type: ignore[arg-type, call-arg]


def taught(ids: Tensor, logits: Tensor, gradient: Tensor) -> Taught:
    rows = [
        _row(scores.float(), push.float()) for scores, push in zip(logits, gradient, strict=True)
    ]
    targets, losses, twice, weights, raw = (
        torch.stack(part).cpu() for part in zip(*rows, strict=True)
    )
    return Taught(ids.cpu().long(), targets, losses, twice, weights, bool(raw.any()))


def _row(scores: Tensor, push: Tensor) -> tuple[Tensor, ...]:
    push = push.nan_to_num(0, 0, 0)
    probs = scores if are_probabilities(scores) else scores.softmax(-1)
    logs = probs.clamp(min=1e-30).log() if probs is scores else scores.log_softmax(-1)
    # Where a token is pushed down, as by a reward, the signs are all the other way.
    is_down = push.amax(-1) > -1.01 * push.amin(-1)
    target = torch.where(is_down, push.argmax(-1), push.argmin(-1)).unsqueeze(-1)
    # After a second softmax a likely token's entry may be lowest, but not for its probability.
    shares = (push / probs.clamp(min=1e-30)).topk(2, largest=False)
    stands_alone = (shares.values[:, 1] > 0.2 * shares.values[:, 0]) & (shares.values[:, 0] < 0)
    target = torch.where(stands_alone.unsqueeze(-1), shares.indices[:, :1], target)
    own, loss = push.gather(-1, target)[:, 0], -logs.gather(-1, target)[:, 0]
    is_sparse = (push != 0).sum(-1) == 1
    weight = -own / torch.where(is_sparse, 1, (1 - (-loss).exp()).clamp(min=1e-6))
    if probs is scores:
        weight = torch.where(is_sparse, weight * (-loss).exp(), weight)
    twice = -probs.log_softmax(-1).gather(-1, target)[:, 0]
    is_raw = is_sparse & (scores.logsumexp(-1).abs() > 0.05) & (probs is not scores)
    return target[:, 0].where(own != 0, IGNORED), loss, twice, weight, is_raw


def shifts(batch: Taught) -> dict[int, tuple[int, int]]:
    """For each shift: at how many places the target is the token so far on, of how many."""
    ids, targets, length = batch.ids, batch.targets, batch.ids.shape[1]
    found = {}
    for shift in SHIFTS:
        here = slice(max(0, -shift), max(0, length - max(0, shift)))
        there = slice(max(0, shift), max(0, length + min(0, shift)))
        telling = targets[:, here] != IGNORED
        if shift != 1:  # in a run of padding, every shift fits
            telling &= ids[:, there] != ids.roll(-1, 1)[:, here]
        found[shift] = (
            int((telling & (targets[:, here] == ids[:, there])).sum()),
            int(telling.sum()),
        )
    return found


def transposed(batch: Taught) -> int:
    """At how many places the target is the next token, if rows and columns have been mixed up."""
    rows, length = batch.ids.shape
    undone = batch.targets.reshape(length, rows).T, batch.targets.T.reshape(rows, length)
    return max(int((targets[:, :-1] == batch.ids[:, 1:]).sum()) for targets in undone)


class Tally:
    """Of all the batches that have been examined."""

    def __init__(self) -> None:
        self.batches = self.counted = self.places = self.empty = self.pairs = 0
        self._shifts = {shift: [0, 0] for shift in SHIFTS}
        self._transposed = 0
        self._losses: list[dict[str, Any]] = []
        self._pairs: list[Tensor] = []
        self._at_targets: Counter[int] = Counter()  # the tokens read where something is taught
        self._taught: Counter[int] = Counter()
        self._runs: Counter[int] = Counter()  # taught again and again at a row's edge
        self._last_read: Counter[int] = Counter()  # of each padded row, before its padding
        self._last_taught: Counter[int] = Counter()
        self._padding: Counter[int] = Counter()
        self._shown: dict[str, list[list[int]]] = {}

    def add(self, batch: Taught, reported: float) -> None:
        counted = batch.targets != IGNORED
        self.batches, self.places = self.batches + 1, self.places + counted.numel()
        self.counted, self.empty = (
            self.counted + int(counted.sum()),
            self.empty + (not counted.any()),
        )
        self._pairs.append(torch.stack([batch.ids[counted], batch.targets[counted]]))
        self.pairs += self._pairs[-1].shape[1]
        self._shown = self._shown or {
            "ids": batch.ids[:8, :256].tolist(),
            "targets": batch.targets[:8, :256].tolist(),
        }
        if len(self._losses) >= 30:
            return
        for shift, counts in shifts(batch).items():
            self._shifts[shift] = [a + b for a, b in zip(self._shifts[shift], counts, strict=True)]
        self._transposed += transposed(batch)
        self._at_targets.update(batch.ids[counted].tolist())
        self._taught.update(batch.targets[counted].tolist())
        for ids, targets in zip(batch.ids[:64].tolist(), batch.targets[:64].tolist(), strict=True):
            self._note_edges(ids, [target for target in targets if target != IGNORED])
        if counted.any():
            weights = batch.weights[counted]
            middle = weights.median()
            self._losses.append(
                {
                    "reported": reported,
                    "mean": float(batch.losses[counted].mean()),
                    "twice": float(batch.twice[counted].mean()),
                    "weight": float(middle) * len(weights),
                    "is_even": bool(((weights / middle - 1).abs() < 0.2).float().mean() > 0.9),
                    "pushes_down": bool((weights < 0).float().mean() > 0.05),
                    "is_raw": batch.is_raw,
                }
            )

    def add_unexamined(self, ids: Tensor) -> bool:
        """Where every next token is a target, the ids alone can feed the bigram."""
        alike, total = self._shifts[1]
        is_wanted = self.counted == self.places and alike == total > 0 and self.pairs < MOST_PAIRS
        if is_wanted:
            self._pairs.append(
                torch.stack([ids[:, :-1], ids[:, 1:]]).flatten(1).to("cpu", torch.long)
            )
            self.pairs += self._pairs[-1].shape[1]
        return is_wanted

    def _note_edges(self, ids: list[int], taught: list[int]) -> None:
        for edge, read in ((taught, ids), (taught[::-1], ids[::-1])):
            if (run := _run_at_end(edge)) >= 2 and (read[-1] == edge[-1] or _run_at_end(read) >= 2):
                self._runs[edge[-1]] += run
        if 2 <= (run := _run_at_end(ids)) < len(ids) and taught:
            self._padding[ids[-1]] += 1
            self._last_read[ids[-run - 1]] += 1
            self._last_taught[taught[-1]] += 1

    def facts(self, vocabulary: int, end: int | None) -> dict[str, Any]:
        def commonest(counts: Counter[int]) -> dict[str, int] | None:
            if not counts:
                return None
            ((token, times),) = counts.most_common(1)
            return {
                "token": token,
                "times": times,
                "of": counts.total(),
                "taught": self._taught[token],
            }

        return {
            "batches": self.batches,
            "empty": self.empty,
            "counted": self.counted,
            "places": self.places,
            "taught": self._taught.total(),
            "shifts": {str(shift): counts for shift, counts in self._shifts.items()},
            "transposed": self._transposed,
            "losses": self._losses,
            "read_at_targets": commonest(self._at_targets),
            "repeated": commonest(self._runs),
            "padding": commonest(self._padding),
            "last_read": commonest(self._last_read),
            "last_taught": commonest(self._last_taught),
            "end": None
            if end is None
            else {"token": end, "times": 0, "of": 0, "taught": self._taught[end]},
            **self._shown,
            **baselines(torch.cat(self._pairs, 1), vocabulary),
        }


def _run_at_end(tokens: list[int]) -> int:
    return next((n for n in range(1, len(tokens)) if tokens[-1 - n] != tokens[-1]), len(tokens))


def baselines(pairs: Tensor, vocabulary: int) -> dict[str, float]:
    """The loss of guessing by counts: of each token, and of what follows each (a bigram).

    Each pair is guessed from all the others. Unseen pairs share what Witten and Bell give them.
    """
    read, target = pairs
    if len(read) < 100:
        return {}
    size = max(vocabulary, int(pairs.max()) + 1)
    counts = torch.bincount(target, minlength=size)
    unigram = (counts[target] - 1 + 0.5) / (len(target) - 1 + 0.5 * size)
    different, which, times = (read * size + target).unique(return_inverse=True, return_counts=True)
    is_alone = (times[which] == 1).long()
    kinds = torch.bincount(different // size, minlength=size)[read] - is_alone
    others = torch.bincount(read, minlength=size)[read] - 1
    bigram = (times[which] - 1 + kinds.clamp(min=1) * unigram) / (others + kinds.clamp(min=1))
    return {"unigram": float(-unigram.log().mean()), "bigram": float(-bigram.log().mean())}
