"""Measuring a model while it trains. Nothing measured here flows back into training."""

from contextlib import suppress
from typing import Any

from core.data.corpus import RecordCorpus
from core.errors import TinySQLError
from core.evaluation.answers import score_model
from core.evaluation.budget import budget_for
from core.evaluation.held_out import held_out
from core.evaluation.losses import (
    Divergence,
    Validation,
    bigram_logits,
    fit_bigram,
    mean_loss,
    model_logits,
)
from core.evaluation.scores import MODEL_SAMPLING, Scores, judge
from core.language_model import LanguageModel
from core.share import Share
from core.tasks.dataset import Dataset

# An untrained model hardly ever stops writing, so with a wide vocabulary it gets fewer samples.
FIRST_LOGITS = 650_000  # samples × vocabulary, at step 0
QUERIES_A_BATCH, WINDOWS_A_BATCH = 32, 6
SAMPLES_KEPT, TEXT_SAMPLES = 12, 4


class Scorer:
    """Scores along the way are quick estimates. The `final` one is taken in full."""

    def __init__(self, lm: LanguageModel, dataset: Dataset, batches: int) -> None:
        self._dataset, self._budget = dataset, budget_for(lm)
        a_batch = QUERIES_A_BATCH if isinstance(dataset.corpus, RecordCorpus) else WINDOWS_A_BATCH
        self.count = max(1, int(batches * a_batch * self._budget.validation_share))
        self.validation = Validation(dataset, lm.config.context, self.count)
        self._quick = lm.task.truth and Divergence(lm.task, self._budget.kl_queries[0])

    def bigram_loss(self) -> float:
        return mean_loss(bigram_logits(fit_bigram(self._dataset.corpus)), self.validation.batches)

    def losses(self, lm: LanguageModel, final: bool) -> dict[str, Any]:
        logits, batches = model_logits(lm), self.validation.batches
        found = {
            "val_loss": mean_loss(logits, batches),
            "val_tokens": sum(b.tokens for b in batches),
        }
        if not self._quick:
            return found
        divergence = Divergence(lm.task, self._budget.kl_queries[1]) if final else self._quick
        return found | {"kl": divergence.of(logits), "kl_queries": divergence.count}

    def writing(self, lm: LanguageModel, final: bool) -> dict[str, Any]:
        """Some of what it writes, and how much of that passes each check."""
        corpus, budget, step = self._dataset.corpus, self._budget, lm.step or 0
        if not isinstance(corpus, RecordCorpus):
            texts = lm.sample("", TEXT_SAMPLES, budget.text_length, MODEL_SAMPLING, step)
            return logged(judge(lm.task, list(texts), None))
        count = budget.samples[final]
        if corpus.mark and not final and not lm.config.is_large:
            count *= 2  # marking an answer takes one pass, and writing a sample takes many
        if step == 0 and not corpus.mark:
            count = min(count, FIRST_LOGITS // corpus.vocab_size)
        written = budget.written_answers[final]
        found = logged(score_model(lm, count, step, corpus, written, self._dataset.answers))
        with suppress(TinySQLError):  # a short context may not hold their prompts
            if final and (pairs := held_out(lm)):
                found["held_out"] = Share.of(pair.predicted == pair.column for pair in pairs)
        return found


def logged(scores: Scores) -> dict[str, Any]:
    return {**scores.shares, "samples": [one.to_json() for one in scores.samples[:SAMPLES_KEPT]]}
