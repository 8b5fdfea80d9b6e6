"""Measuring a model while it trains. Nothing measured here flows back into training."""

from contextlib import nullcontext, suppress

from core.analysis.concepts.heads import best_at
from core.data.corpus import RecordCorpus
from core.errors import TinySQLError
from core.evaluation.answers import score_model
from core.evaluation.losses import (
    KL_QUERIES,
    Divergence,
    Validation,
    bigram_logits,
    fit_bigram,
    loss_on,
    mean_loss,
    model_logits,
    query_batches,
)
from core.evaluation.report import held_out
from core.evaluation.scores import MODEL_SAMPLING, SAMPLES, judge
from core.language_model import LanguageModel
from core.model.config import LARGE, ModelConfig
from core.runs.metrics import Point
from core.runs.reward_scores import score_tries
from core.runs.rewarding import Rewarding
from core.runs.settings import Settings
from core.share import Share
from core.tasks.dataset import Dataset
from core.training.recipes import in_training_precision

# Scores along the way are quick estimates. The last is taken in full.
QUICK_SAMPLES, QUICK_ANSWERS, QUICK_KL_QUERIES = 32, 12, 96
# An untrained model hardly ever stops writing, so with a wide vocabulary it gets fewer samples.
FIRST_LOGITS = 650_000  # samples × vocabulary, at step 0
QUERIES_A_BATCH, WINDOWS_A_BATCH = 32, 6
SPARING = 16  # times less validation, for an open model
QUICK_WHEN_SPARING, FINAL_WHEN_SPARING = (4, 1), (12, 3)  # samples; answers written out
SAMPLES_KEPT, TEXT_SAMPLES, TEXT_LENGTH = 12, 4, 60


class Scorer:
    def __init__(
        self,
        settings: Settings,
        dataset: Dataset,
        config: ModelConfig,
        rewarding: Rewarding | None = None,
    ) -> None:
        self._rewarding = rewarding
        self._corpus = corpus = dataset.corpus
        self._answers = dataset.answers
        of_queries = isinstance(corpus, RecordCorpus)
        count = settings.eval_batches * (QUERIES_A_BATCH if of_queries else WINDOWS_A_BATCH)
        # An open model takes about a second for each 500 tokens, so it is scored on few.
        self._sparing = bool(settings.start) and config.parameters > LARGE
        if self._sparing:
            count = max(1, count // SPARING)
        self.validation = Validation(dataset, config.context, count)
        self._quick = dataset.task.truth and Divergence(dataset.task, QUICK_KL_QUERIES)
        # A loss on windows cannot share a plot with the floor, so measure whole queries too.
        self._whole_queries = None
        if (
            isinstance(corpus, RecordCorpus)
            and settings.recipe == "classic"
            and not (corpus.mark or settings.start)
        ):
            self._whole_queries = query_batches(corpus.train[:count], ())

    def bigram_loss(self) -> float:
        return mean_loss(bigram_logits(fit_bigram(self._corpus)), self.validation.batches)

    def score(self, lm: LanguageModel, step: int, final: bool) -> Point:
        quickly = self._sparing and not self._rewarding
        with in_training_precision(lm.model) if quickly else nullcontext():
            return self._score(lm, step, final)

    def _score(self, lm: LanguageModel, step: int, final: bool) -> Point:
        logits = model_logits(lm)
        point: Point = {"kind": "score", "step": step}
        point["val_loss"] = mean_loss(logits, self.validation.batches)
        point["val_tokens"] = sum(batch.tokens for batch in self.validation.batches)
        if lm.first and not self._rewarding:
            point["old_loss"] = loss_on(lm, lm.first.examples)
        if self._whole_queries:
            point["train_loss"] = mean_loss(logits, self._whole_queries)
        if self._quick:
            divergence = Divergence(lm.task, KL_QUERIES) if final else self._quick
            point |= {"kl": divergence.of(logits), "kl_queries": divergence.count}
        if self._rewarding:
            measured, samples = score_tries(lm, self._rewarding, final)
            return point | measured | {"samples": [s.to_json() for s in samples[:SAMPLES_KEPT]]}
        if lm.task.grammar and (habit := lm.task.grammar.awaited):
            point["habit"] = {"name": habit, **best_at(lm, habit)}
        with suppress(TinySQLError):  # a short context may not hold their prompts
            if final and (pairs := held_out(lm)):
                point["held_out"] = Share.of(pair.predicted == pair.column for pair in pairs)
        if isinstance(self._corpus, RecordCorpus):
            count, written = (SAMPLES, None) if final else (QUICK_SAMPLES, QUICK_ANSWERS)
            if self._corpus.mark and not final:
                count *= 2  # marking an answer takes one pass, and writing a sample takes many
            if self._sparing:
                count, written = FINAL_WHEN_SPARING if final else QUICK_WHEN_SPARING
            if step == 0 and not self._corpus.mark:
                count = min(count, FIRST_LOGITS // self._corpus.vocab_size)
            scores = score_model(lm, count, step, self._corpus, written, self._answers)
            point |= scores.shares
        else:
            length = TEXT_LENGTH // 3 if self._sparing else TEXT_LENGTH
            texts = lm.sample("", TEXT_SAMPLES, length, MODEL_SAMPLING, step)
            scores = judge(lm.task, list(texts), None)
        point["samples"] = [sample.to_json() for sample in scores.samples[:SAMPLES_KEPT]]
        return point
