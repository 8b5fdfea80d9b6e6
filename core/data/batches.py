"""What the model reads in one step, and what it should have predicted."""

import math
import random
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from core.data.corpus import Example, Stream
from core.data.tokenizers import Ids, answer_start
from core.progress import with_pauses

ROW_WIDTHS = range(64, 43, -2)  # tokens. Of these, a batch takes the one that wastes least
LONG_ROW_WIDTHS = range(320, 95, -16)  # for examples that would not share one of those
NextTokens = Callable[[Ids], Mapping[int, float]]


@dataclass(frozen=True)
class Batch:
    """Target i says: after the token at `places[i]` comes `targets[i]`, `weights[i]` times."""

    ids: Tensor  # [B, T]
    positions: Tensor | None  # [B, T]
    visible: Tensor | None  # [B, 1, T, T]
    places: Tensor  # indexes into the B * T tokens
    targets: Tensor
    weights: Tensor
    records: Sequence[Ids] = ()  # those that were packed into it; windows have none
    last: int = 0  # if not 0, every target is in so many columns at the end
    first_taught: Sequence[int] = ()  # for each record, if not every token of it is a target
    counted: "Batch | None" = None  # the same with steadier targets, to take the gradient against

    @property
    def tokens(self) -> int:
        return round(self.weights.sum().item())

    def cross_entropy(self, logits: Tensor) -> Tensor:
        """The loss: how surprised the model is by the targets, in nats a token.

        It is `F.cross_entropy`, but for a place that has several targets, each with its weight.
        """
        return -(self.log_probs(logits) * self.weights).sum() / self.weights.sum()

    def log_probs(self, logits: Tensor) -> Tensor:
        """Of each target."""
        return logits.flatten(0, -2).log_softmax(-1)[self.rows_in(logits), self.targets]

    @property
    def wanted(self) -> Tensor:
        """The places that have a target. Logits may be given for these alone, as [N, V]."""
        return torch.from_numpy(np.unique(self.places.cpu().numpy())).to(self.places.device)

    def rows_in(self, logits: Tensor) -> Tensor:
        """For each target, which row of these logits predicts it."""
        if logits.ndim == 2:
            return torch.searchsorted(self.wanted, self.places)
        width = self.ids.shape[1]
        return self.places - (self.places // width + 1) * (width - logits.shape[1])

    def spread(self, logits: Tensor) -> Tensor:
        """[B * T, V], with zeros where there is no target."""
        full = logits.new_zeros(self.ids.numel(), logits.shape[-1])
        full[self.places] = logits.flatten(0, -2)[self.rows_in(logits)]
        return full

    def to(self, device: torch.device) -> "Batch":
        tensors = {name: part for name, part in vars(self).items() if isinstance(part, Tensor)}
        return replace(self, **{name: tensor.to(device) for name, tensor in tensors.items()})  # type: ignore[arg-type]

    def prefixes(self) -> list[Ids]:
        """What the model has read at each of the B * T places."""
        positions = self.positions
        if positions is None:
            positions = torch.arange(self.ids.shape[1]).expand_as(self.ids)
        found: list[Ids] = []
        prefix: Ids = ()
        for token, position in zip(
            self.ids.flatten().tolist(), positions.flatten().tolist(), strict=True
        ):
            prefix = (*prefix[:position], token)
            found.append(prefix)
        return found

    def unpacked(self) -> list[tuple[Ids, list[int]]]:
        """Each record or window, with the place of each of its inputs."""
        rows, width = self.ids.tolist(), self.ids.shape[1]
        if self.positions is None and self.records:
            return [
                (ids, [*range(i * width, i * width + len(ids) - 1)])
                for i, ids in enumerate(self.records)
            ]
        if self.positions is None:
            ends = self.targets[width - 1 :: width].tolist()
            return [
                ((*row, ends[i]), [*range(i * width, (i + 1) * width)])
                for i, row in enumerate(rows)
            ]
        place_of: dict[Ids, int] = {}
        for place, prefix in enumerate(self.prefixes()):
            place_of.setdefault(prefix, place)
        return [(ids, [place_of[ids[:end]] for end in range(1, len(ids))]) for ids in self.records]


def windows(stream: Stream, starts: Sequence[int], length: int) -> Batch:
    """Stretches of a stream, in which each token's target is the token after it."""
    rows = torch.from_numpy(stream[np.add.outer(starts, np.arange(length + 1))].astype(np.int64))
    targets = rows[:, 1:].flatten()
    count = len(targets)
    return Batch(rows[:, :-1], None, None, torch.arange(count), targets, torch.ones(count))


def padded(sequences: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
    """Ids [B, T], and which of them are real. Padding comes last, where nothing real sees it."""
    length = max(map(len, sequences))
    rows = [[*sequence, *[0] * (length - len(sequence))] for sequence in sequences]
    ids = torch.from_numpy(np.array(rows, np.int64))
    return ids, torch.arange(length) < torch.tensor([[len(sequence)] for sequence in sequences])


def answers(records: Sequence[Ids], mark: Ids, next_tokens: NextTokens | None = None) -> Batch:
    """A record to a row. Its question is read, but only what follows the `mark` is a target."""
    ids, _ = padded([record[:-1] for record in records])
    firsts = [(answer_start(record, mark) or 1) - 1 for record in records]
    rows = [
        (row * ids.shape[1] + at, target, share)
        for row, record in enumerate(records)
        for at in range(firsts[row], len(record) - 1)
        for target, share in (
            next_tokens(record[: at + 1]).items() if next_tokens else [(record[at + 1], 1.0)]
        )
    ]
    places, targets, weights = (
        torch.from_numpy(np.array(column)) for column in zip(*rows, strict=True)
    )
    last = ids.shape[1] - min(firsts)
    return Batch(
        ids, None, None, places, targets, weights.float(), records, last, [at + 1 for at in firsts]
    )


def random_answers(
    records: Sequence[Ids], mark: Ids, count: int, bands: int, rng: random.Random
) -> Batch:
    """From one of so many bands of lengths, so that little is padding."""
    drawn = rng.choices(records, k=bands * count)
    if bands > 1:
        first = rng.randrange(bands) * count
        drawn = sorted(drawn, key=len)[first : first + count]
    return answers(drawn, mark)


def random_windows(stream: Stream, count: int, length: int, rng: random.Random) -> Batch:
    return windows(stream, [rng.randrange(len(stream) - length) for _ in range(count)], length)


class CountedRecords:
    """Training queries in sorted order, so that those sharing a prefix stand together."""

    def __init__(self, queries: Sequence[Ids]) -> None:
        counts = Counter(queries)
        self._sorted = [query for query in sorted(counts) for _ in range(counts[query])]
        self._frequencies = lru_cache(maxsize=100_000)(self._count_next)

    def batch(self, count: int, rng: random.Random) -> Batch:
        """One query from each of `count` equal slices: as fair as drawing at random, but steadier.

        Each target is not the one token that came next in that query, but how often each token
        followed that prefix in the whole training split. The loss has the same average, with
        far less noise.
        """
        share = len(self._sorted) / count
        picks = [self._sorted[int((slice_ + rng.random()) * share)] for slice_ in range(count)]
        return pack(picks, self._frequencies)

    def _count_next(self, prefix: Ids) -> dict[int, float]:
        first = start = bisect_left(self._sorted, (*prefix, 0))
        end = bisect_left(self._sorted, (*prefix[:-1], prefix[-1] + 1), first)
        counts = {}
        while start < end:
            token = self._sorted[start][len(prefix)]
            after = bisect_left(self._sorted, (*prefix, token + 1), start, end)
            counts[token], start = (after - start) / (end - first), after
        return counts


@dataclass
class _Node:
    """One distinct prefix in a row. The nodes that extend it follow it, up to `last`."""

    prefix: Ids
    place: int
    last: int = 0
    followers: list[int] = field(default_factory=list)


def pack_examples(examples: Sequence[Example], wide: bool = False) -> Batch:
    """Several to a row, with a shared opening read once. Only what is taught is a target."""
    records = [example.ids for example in examples]
    long = wide or max(map(len, records)) > min(ROW_WIDTHS)
    firsts = dict(examples)
    batch = pack(records, None, firsts, LONG_ROW_WIDTHS if long else ROW_WIDTHS)
    return replace(batch, first_taught=[firsts[ids] for ids in records])


def pack(
    queries: Sequence[Ids],
    next_tokens: NextTokens | None = None,
    first_taught: Mapping[Ids, int] | None = None,
    widths: range = ROW_WIDTHS,
) -> Batch:
    """Whole queries, several to a row, with a shared prefix computed only once.

    A row is a tree laid out flat. Each token keeps its position in its own query and sees only its
    ancestors, so the model computes just what it would for each query alone.
    """
    rows = [_grow_tree(row, first_taught or {}) for row in _in_rows(sorted(queries), widths)]
    width = max(map(len, rows))
    if widths == LONG_ROW_WIDTHS:  # torch keeps a kernel for every shape: hundreds of megabytes
        stride = abs(widths.step)
        width = math.ceil(width / stride) * stride
    ids, positions, last = np.zeros((3, len(rows), width), np.int64)
    last[:] = np.arange(width)  # padding sees only itself
    places: list[int] = []
    targets: list[int] = []
    weights: list[float] = []
    for index, row in enumerate(with_pauses(rows)):
        ids[index, : len(row)] = [node.prefix[-1] for node in row]
        positions[index, : len(row)] = [len(node.prefix) - 1 for node in row]
        last[index, : len(row)] = [node.last for node in row]
        for node in row:
            if next_tokens:
                shares = next_tokens(node.prefix)
                targets += shares
                weights += [share * len(node.followers) for share in shares.values()]
            else:
                targets += node.followers
                weights += [1.0] * len(node.followers)
            places += [index * width + node.place] * (len(targets) - len(places))
    query, key = np.ogrid[:width, :width]
    visible = (key <= query) & (query <= last[:, None, None, :])
    arrays = ids, positions, visible, np.array(places), np.array(targets), np.array(weights, "f4")
    return replace(Batch(*map(torch.from_numpy, arrays)), records=queries)  # type: ignore[arg-type]


def _in_rows(ordered: Sequence[Ids], widths: range) -> list[Sequence[Ids]]:
    """The closing `;` is only ever a target, so it takes no place in a row."""
    added = [len(b) - 1 - _shared(a, b) for a, b in pairwise([(), *ordered])]

    def cut(limit: int) -> tuple[int, list[int]]:
        starts, used, widest = [0], 0, 0
        for index, more in enumerate(added):
            if used and used + more > limit:
                starts.append(index)
                used, more = 0, len(ordered[index]) - 1
            used += more
            widest = max(widest, used)
        return len(starts) * widest, starts

    _, starts = min(map(cut, widths))
    return [ordered[start:end] for start, end in pairwise([*starts, len(ordered)])]


def _shared(one: Ids, other: Ids) -> int:
    """How many inputs two queries begin alike with."""
    most = max(0, min(len(one), len(other)) - 1)
    return next((at for at in range(most) if one[at] != other[at]), most)


def _grow_tree(ordered: Sequence[Ids], first_taught: Mapping[Ids, int]) -> list[_Node]:
    row: list[_Node] = []
    path: list[_Node] = []  # the nodes of the query before
    for before, query in pairwise([(), *ordered]):
        del path[_shared(before, query) :]
        for length in range(len(path) + 1, len(query)):
            path.append(_Node(query[:length], place=len(row)))
            row.append(path[-1])
        for node in path:
            node.last = len(row) - 1
        first = first_taught.get(query, 1)
        for node, follower in zip(path[first - 1 :], query[first:], strict=True):
            node.followers.append(follower)
    return row
