"""The whole evaluation of a model, beside the bigram's."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any

from core.data.corpus import RecordCorpus
from core.errors import TinySQLError
from core.evaluation.answers import score_model
from core.evaluation.losses import (
    Divergence,
    Logits,
    Validation,
    bigram_logits,
    fit_bigram,
    loss_on,
    mean_loss,
    model_logits,
    window_batches,
)
from core.evaluation.scores import SAMPLES, Scores, score_bigram
from core.evaluation.tries import Passes, own_writing_of, passes
from core.language_model import LanguageModel
from core.model.config import LARGE
from core.progress import Progress, part
from core.tasks.dataset import Dataset
from core.tasks.loading import reload_dataset
from core.tasks.reward_names import PYTHON
from core.tasks.rewards import Marker, check_suits
from core.tasks.rule_truth import RuleTruth

MOST_VALIDATION = 10_000  # queries, or windows of text
MOST_WHEN_LARGE = 100  # of those, and of samples, for an open model that was trained further
WINDOWS_OF_QUERIES = 500


@dataclass(frozen=True)
class HeldOut:
    table: str
    column: str
    predicted: str
    p: float
    rank: int
    lift: float  # p, over the column's probability when another column was selected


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
        shares = self.scores.shares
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
    old_loss: float | None = None  # on the data of the model that it was trained on from
    old_loss_before: float | None = None  # that model's own
    passes: Passes = Passes()  # noqa: RUF009 (frozen)

    def to_json(self) -> dict[str, Any]:
        return {
            "step": self.step,
            "parameters": self.parameters,
            **self.model.to_json(),
            "floor": self.floor,
            "window_loss": self.window_loss,
            "old_loss": self.old_loss,
            "old_loss_before": self.old_loss_before,
            "reward": self.passes.reward,
            "pass_at_1": self.passes.pass_at_1,
            "pass_at_16": self.passes.pass_at_16,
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
    most = MOST_VALIDATION // (10 if isinstance(task.truth, RuleTruth) else 1)  # a slower truth
    if lm.config.parameters > LARGE and lm.first:
        most, samples = MOST_WHEN_LARGE, min(samples, MOST_WHEN_LARGE)
    try:
        dataset = reload_dataset(task, context)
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
    tried = _passes(lm, dataset, samples, seed, notes, part(progress, 0.1, 0.4))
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
    return Report(
        lm.step,
        lm.config.parameters,
        model,
        baseline,
        floor,
        window_loss,
        held_out(lm),
        notes,
        loss_on(lm, lm.first.examples) if lm.first else None,
        lm.first.loss if lm.first else None,
        tried,
    )


def _passes(
    lm: LanguageModel,
    dataset: Dataset | None,
    samples: int,
    seed: int,
    notes: list[str],
    progress: Progress | None,
) -> Passes:
    reward = lm.first and lm.first.reward
    if reward and reward.startswith(PYTHON):
        notes.append("its reward was a Python function, which is not stored")
    if not ((reward or lm.task.mark) and (dataset or not lm.task.mark)):
        return Passes()
    try:
        if reward and not reward.startswith(PYTHON):
            check_suits(reward, lm.task, None)
        return passes(lm, Marker(dataset or own_writing_of(lm)), samples, seed, progress)
    except TinySQLError as error:  # its database has gone, or is locked
        notes += {str(error)} - set(notes)
        return Passes()


def held_out(lm: LanguageModel) -> list[HeldOut]:
    """Can the model write a token in the one place where it never saw it?"""
    grammar = lm.task.grammar
    pairs = []
    for table, column, prompt, control in grammar.held_out_prompts if grammar else []:
        token = lm.token_id(column)
        probs = lm.next_probs(prompt)
        otherwise = lm.next_probs(control)[token].item()
        p, rank = probs[token].item(), int((probs > probs[token]).sum()) + 1
        predicted = lm.vocabulary[int(probs.argmax())]
        pairs.append(HeldOut(table, column, predicted, p, rank, p / max(otherwise, 1e-30)))
    return pairs
