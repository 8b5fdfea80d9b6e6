"""Validation loss, and KL from the truth."""

from collections import Counter
from collections.abc import Callable, Sequence
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from core.data.batches import Batch, NextTokens, answers, pack, pack_examples, windows
from core.data.corpus import Corpus, Example, RecordCorpus, Stream, encode_records
from core.data.tokenizers import Ids
from core.evaluation.bigram import Bigram
from core.language_model import LanguageModel
from core.model.config import WIDE
from core.progress import Progress, reporting
from core.tasks.adapting import window_for
from core.tasks.dataset import Dataset
from core.tasks.rule_truth import RuleTruth
from core.tasks.task import Task

KL_QUERIES, KL_RECORDS = 2000, 400
KL_SEED = 20_000  # any seed but the corpus's own
QUERIES_AT_ONCE = 128
TOKENS_AT_ONCE = 1024
WIDE_VOCABULARY = 1000  # past this, a grammar file's truth at every position is too much to keep

Logits = Callable[[Batch], Tensor]


def model_logits(lm: LanguageModel) -> Logits:
    def logits(batch: Batch) -> Tensor:
        only = batch.wanted if lm.config.spares_logits else None
        return lm.run(
            batch.ids, positions=batch.positions, visible=batch.visible, last=batch.last, only=only
        )

    return logits


def bigram_logits(bigram: Bigram) -> Logits:
    return lambda batch: bigram(batch.ids.flatten()[batch.wanted])


def loss_on(lm: LanguageModel, examples: Sequence[Example]) -> float:
    ordered, tokens = sorted(examples), _tokens_at_once(len(lm.vocabulary))
    count = max(1, tokens // max(len(example.ids) for example in ordered))
    batches = [pack_examples(ordered[at : at + count]) for at in range(0, len(ordered), count)]
    return mean_loss(model_logits(lm), batches)


def fit_bigram(corpus: Corpus) -> Bigram:
    return Bigram(corpus.streams[0], corpus.vocab_size)


def mean_loss(logits: Logits, batches: Sequence[Batch], progress: Progress | None = None) -> float:
    nats = sum(b.cross_entropy(logits(b)).item() * b.tokens for b in reporting(batches, progress))
    return nats / sum(batch.tokens for batch in batches)


def query_batches(
    queries: Sequence[Ids], mark: Ids, next_tokens: NextTokens | None = None, vocab_size: int = 0
) -> list[Batch]:
    if mark:
        return [answers(some, mark, next_tokens) for some in by_length(queries, vocab_size)]
    ordered = sorted(queries)
    count = QUERIES_AT_ONCE if vocab_size <= WIDE else QUERIES_AT_ONCE // 8
    return [pack(ordered[at : at + count], next_tokens) for at in range(0, len(ordered), count)]


def by_length(records: Sequence[Ids], vocab_size: int = 0) -> list[list[Ids]]:
    """In batches that need little padding."""
    ordered = sorted(records, key=len)
    rows = max(1, _tokens_at_once(vocab_size) // len(ordered[-1]))
    return [ordered[at : at + rows] for at in range(0, len(ordered), rows)]


def _tokens_at_once(vocab_size: int) -> int:
    return 4 * TOKENS_AT_ONCE if vocab_size <= WIDE else TOKENS_AT_ONCE // 2


def window_batches(stream: Stream, context: int, most: int) -> list[Batch]:
    """At most `most` windows, spread evenly over the stream and never overlapping."""
    length = min(context, len(stream) - 1)
    count = min(most, (len(stream) - 1) // length)
    starts = np.linspace(0, len(stream) - 1 - length, count, dtype=int).tolist()
    rows = max(1, TOKENS_AT_ONCE // length)
    return [windows(stream, starts[at : at + rows], length) for at in range(0, count, rows)]


class Validation:
    """A fixed part of the validation split: `count` whole queries, or windows of text."""

    def __init__(self, dataset: Dataset, context: int, count: int) -> None:
        corpus, task = dataset.corpus, dataset.task
        self.floor: float | None = None
        self.token_bytes: float | None = None  # of a text: the mean length of those that are scored
        if not isinstance(corpus, RecordCorpus):
            self.batches = window_batches(corpus.streams[1], window_for(task, context), count)
            targets = [token for batch in self.batches for token in batch.targets.tolist()]
            self.token_bytes = fmean(len(task.tokenizer.bytes_of(token)) for token in targets)
            return
        queries = corpus.val[:count]
        self.batches = query_batches(queries, corpus.mark, None, corpus.vocab_size)
        if truth := task.truth:
            vocabulary = task.tokenizer.vocabulary
            records = (tuple(vocabulary[i] for i in ids[1:]) for ids in queries)
            self.floor = truth.floor(records, task.mark)


class Divergence:
    """KL(truth ‖ model) in nats, averaged over every taught position of freshly drawn queries."""

    def __init__(self, task: Task, count: int = KL_QUERIES) -> None:
        # A grammar file's truth is slower to work out than the built-in one's.
        self.count = min(count, KL_RECORDS) if isinstance(task.truth, RuleTruth) else count
        queries = encode_records(task.tokenizer, task.records(self.count, KL_SEED))
        self._task, self._true_array = task, None
        if isinstance(task.truth, RuleTruth) and len(task.tokenizer.vocabulary) > WIDE_VOCABULARY:
            self._true_array = task.truth.in_arrays(task.tokenizer.ids)
            self._batches = query_batches(queries, task.tokenizer.mark)
            return
        self._batches = query_batches(
            queries, task.tokenizer.mark, lambda prefix: task.true_next(prefix) or {}
        )
        self._entropy = sum(map(_entropy, self._batches)) / sum(b.tokens for b in self._batches)

    def of(self, logits: Logits, progress: Progress | None = None) -> float:
        if not self._true_array:
            return mean_loss(logits, self._batches, progress) - self._entropy
        nats = sum(self._summed(b, logits(b)) for b in reporting(self._batches, progress))
        return nats / sum(batch.tokens for batch in self._batches)

    def _summed(self, batch: Batch, logits: Tensor) -> float:
        """Over a batch's targets, with the truth at only one position in memory at a time."""
        assert self._true_array
        vocabulary, prefixes = self._task.tokenizer.vocabulary, batch.prefixes()
        row_of = dict(zip(batch.places.tolist(), batch.rows_in(logits).tolist(), strict=True))
        nats, logits = 0.0, logits.flatten(0, -2)
        for place, times in Counter(batch.places.tolist()).items():
            truth = self._true_array(tuple(vocabulary[index] for index in prefixes[place][1:]))
            log_probs = logits[row_of[place]].log_softmax(-1).numpy(force=True)
            possible = truth > 0
            probs = truth[possible]
            nats += times * float((probs * (np.log(probs) - log_probs[possible])).sum())
        return nats


def _entropy(batch: Batch) -> float:
    """Of the batch's targets, summed over its tokens."""
    weights = batch.weights.double()
    totals = torch.bincount(batch.places, weights)
    # A weight may be too small for a float, and 0 × log 0 must count as 0.
    return -torch.xlogy(weights, weights / totals[batch.places]).sum().item()
