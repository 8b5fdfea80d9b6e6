"""The whole evaluation of a model, beside the bigram's."""

import math
from dataclasses import asdict, dataclass, field
from functools import cache
from typing import Any

from core.data.corpus import RecordCorpus
from core.errors import TinySQLError
from core.evaluation.answers import score_model
from core.evaluation.budget import budget_for
from core.evaluation.held_out import HeldOut, held_out
from core.evaluation.losses import (
    Divergence,
    Logits,
    Validation,
    bigram_logits,
    fit_bigram,
    mean_loss,
    model_logits,
    window_batches,
)
from core.evaluation.other_data import score_file
from core.evaluation.sampled import evaluated_samples, passes
from core.evaluation.scores import SAMPLES, Scores, score_bigram
from core.language_model import LanguageModel
from core.progress import Progress, part
from core.share import Share
from core.stages import EVALUATED, stage_of_model
from core.tasks.dataset import Dataset
from core.tasks.rewards import Marker
from core.tasks.rule_truth import RuleTruth
from core.tasks.sql.checks import CHECKS

WINDOWS_OF_QUERIES = 500


@dataclass(frozen=True)
class Measures:
    """None where there is nothing to measure with."""

    scores: Scores = field(default_factory=lambda: Scores([]))
    val_loss: float | None = None
    kl: float | None = None
    token_bytes: float | None = None

    @property
    def bits_per_byte(self) -> float | None:
        """Unlike the loss, it does not depend on how a text is cut into tokens."""
        if self.val_loss is None or not self.token_bytes:
            return None
        return self.val_loss / math.log(2) / self.token_bytes

    @property
    def perplexity(self) -> float | None:
        return None if self.val_loss is None else math.exp(min(self.val_loss, 700))

    def to_json(self) -> dict[str, Any]:
        shares = dict.fromkeys(("executes", *CHECKS, "novel"), Share(0, 0)) | self.scores.shares
        return {
            "exact": None,
            **{name: share.fraction for name, share in shares.items()},
            "counts": {name: share._asdict() for name, share in shares.items()},
            "val_loss": self.val_loss,
            "perplexity": self.perplexity,
            "bits_per_byte": self.bits_per_byte,
            "kl": self.kl,
        }


@dataclass(frozen=True)
class Report:
    step: int | None
    parameters: int
    model: Measures
    bigram: Measures
    floor: float | None
    window_loss: float | None  # Tiny SQL GPT's measure, which is not comparable with the floor
    heldout: list[HeldOut]
    notes: list[str]  # why something is missing
    more: dict[str, float]  # of its answers at a temperature of 1, and what its stage reports

    def to_json(self) -> dict[str, Any]:
        return {
            "step": self.step,
            "parameters": self.parameters,
            **self.model.to_json(),
            "floor": self.floor,
            "window_loss": self.window_loss,
            **dict.fromkeys(EVALUATED) | self.more,
            "bigram": self.bigram.to_json(),
            "heldout": [asdict(pair) for pair in self.heldout],
            "notes": self.notes,
        }


def evaluate(
    lm: LanguageModel, samples: int = SAMPLES, seed: int = 0, *, progress: Progress | None = None
) -> Report:
    """Score `samples` samples, and measure loss, KL and the held-out pairs."""
    task, context = lm.task, lm.config.context
    writes_queries = task.tokenizer.stop is not None
    notes = [task.cannot_execute] if task.cannot_execute else []
    if not task.truth:
        why = "free wording has no exact probabilities" if task.catalog else "there is no grammar"
        notes.append(f"{why}, so no truth: no KL, floor or held-out pairs")
    corpus, validation, answers, dataset = None, None, None, None
    most = budget_for(lm).most_evaluated
    if lm.config.is_large:
        samples = min(samples, most)
    if isinstance(task.truth, RuleTruth):  # which is slower to work out
        most //= 10
    try:
        dataset = lm.dataset()
        corpus, validation = dataset.corpus, Validation(dataset, context, most)
        answers = dataset.answers
    except TinySQLError as error:
        notes.append(f"no loss or bigram without the corpus: {error}")
    known = corpus.distinct if isinstance(corpus, RecordCorpus) and not task.mark else None
    divergence = Divergence(task) if task.truth else None

    def measure(logits: Logits, scores: Scores, progress: Progress | None) -> Measures:
        return Measures(
            scores,
            mean_loss(logits, validation.batches, part(progress, 0, 0.8)) if validation else None,
            divergence.of(logits, part(progress, 0.8, 1)) if divergence else None,
            validation.token_bytes if validation else None,
        )

    scores = score_model(lm, samples if writes_queries else 0, seed, corpus, answers=answers)
    if scores.not_run and scores.not_run not in notes:
        notes.append(scores.not_run)
    more = _more(lm, dataset, samples, seed, notes, part(progress, 0.1, 0.4))
    model = measure(model_logits(lm), scores, part(progress, 0.4, 0.8))
    baseline, window_loss = Measures(), None
    if corpus:
        bigram = fit_bigram(corpus)
        scores = score_bigram(bigram, lm, samples, seed, known) if known else Scores([])
        baseline = measure(bigram_logits(bigram), scores, part(progress, 0.8, 0.85))
        # Only a model trained on windows has ever read across the end of a query.
        if known and lm.recipe == "classic" and len(corpus.streams[1]) > context:
            batches = window_batches(corpus.streams[1], context, WINDOWS_OF_QUERIES)
            window_loss = mean_loss(model_logits(lm), batches, part(progress, 0.85, 1))
    floor = validation.floor if validation else None
    parameters = lm.config.parameters
    return Report(
        lm.step, parameters, model, baseline, floor, window_loss, held_out(lm), notes, more
    )


def evaluate_on(lm: LanguageModel, name: str, encoding: str, progress: Progress | None) -> Report:
    """Only its loss, on another file."""
    found = score_file(lm, name, encoding, progress)
    model = Measures(val_loss=found.loss, token_bytes=found.token_bytes)
    return Report(
        lm.step, lm.config.parameters, model, Measures(), None, None, [], [found.note], {}
    )


def _more(
    lm: LanguageModel,
    dataset: Dataset | None,
    count: int,
    seed: int,
    notes: list[str],
    progress: Progress | None,
) -> dict[str, float]:
    marker = Marker(dataset) if dataset and count else None
    samples = cache(lambda: evaluated_samples(lm, marker, count, seed, progress) if marker else [])
    found: dict[str, float] = {}
    try:
        found |= stage_of_model(lm).evaluate(lm, marker, samples, notes)
        if marker and lm.task.mark:
            found |= passes(lm, marker, samples())
    except TinySQLError as error:  # its database has gone, or is locked
        notes += {str(error)} - set(notes)
    return found
