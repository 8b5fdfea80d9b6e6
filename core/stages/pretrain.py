"""Pretraining: from random weights, learn to predict each next token of the data."""

from __future__ import annotations

import random
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from core.errors import TinySQLError
from core.model.config import CHOICES
from core.settings import MODEL_FIELDS, Settings, held_for_a_token
from core.stages.stage import Stage
from core.stages.words import Log, Point, Remark
from core.tasks.source import BPE, Source
from core.tasks.sources import kind_of
from core.training.plan import Pace, Tuning

if TYPE_CHECKING:
    from torch import Tensor

    from core.data.batches import Batch, CountedRecords
    from core.data.counted_text import CountedText
    from core.language_model import LanguageModel
    from core.model.sites import Sites
    from core.model.transformer import Transformer
    from core.tasks.dataset import Dataset
    from core.training.loop import Measures

CLASSIC = Pace(3000, 64, 1e-3)  # Tiny SQL GPT's published recipe, and the baseline for ours
FOR_RECORDS = Tuning(
    muon_rate=5.8,
    embedding_rate=1.55,
    output_rate=0.65,
    momentum=0.665,
    betas=(0.98, 0.942),
    decay=0.035,
    warm_up=0.05,
    hold=0.2,
    token_spread=0.17,
    position_spread=0.11,
    reading_spread=0.56,
    writing_spread=0.25,  # more learns a little sooner, but smears one job over many heads
)
FOR_TEXT = Tuning(
    muon_rate=3.1,
    embedding_rate=2.0,
    output_rate=0.33,
    momentum=0.87,
    betas=(0.85, 0.91),
    decay=0.04,
    warm_up=0.02,
    hold=0.37,
)
FOR_ANSWERS = Tuning(
    muon_rate=2.0,
    embedding_rate=2.0,
    output_rate=0.5,
    momentum=0.9,
    betas=(0.9, 0.95),
    decay=0.04,
    warm_up=0.02,
    hold=0.1,
    narrowest=128,
)
# In free wording most words are rare, so each must learn much from the few steps that it is in.
FOR_FREE_WORDING = replace(
    FOR_ANSWERS, muon_rate=1.6, embedding_rate=7.0, output_rate=1.0, momentum=0.8, decay=0.1
)
HANDOVER_STEPS = 800  # by which a text's counted targets have given way to the real ones
PACKED_ROW = 64  # tokens: queries share a row until it is this long
MAX_ACTIVATIONS = 2_000_000_000  # numbers held for one step's backward pass: about 8 GB


class Pretrain(Stage):
    name, noun, log_scale = "pretrain", "pretraining", True

    def batch(self, model: Transformer, step: int, rng: random.Random) -> Batch:
        from core.data.batches import random_answers, random_windows
        from core.data.corpus import RecordCorpus

        corpus, plan = self.corpus, self.plan
        # With a mark, only the answers are targets. Free wording shares too few openings to count.
        if isinstance(corpus, RecordCorpus) and (corpus.mark or plan.length_bands > 1):
            bands = 8 if corpus.longest > 64 else plan.length_bands
            return random_answers(corpus.train, corpus.mark, plan.batch, bands, rng)
        if isinstance(corpus, RecordCorpus) and plan.tuning:
            return self._counted_records.batch(plan.batch, rng)
        batch = random_windows(corpus.streams[0], plan.batch, model.config.context, rng)
        if plan.tuning and (share := 1 - step / HANDOVER_STEPS) > 0:
            return replace(batch, counted=self._counted_text.blend(batch, share))
        return batch

    def loss(self, model: Transformer, batch: Batch, sites: Sites) -> tuple[Tensor, Measures]:
        from core.training.loop import next_token_loss

        return next_token_loss(model, batch, sites)

    @cached_property
    def _counted_records(self) -> CountedRecords:
        from core.data.batches import CountedRecords

        return CountedRecords(self.corpus.train)

    @cached_property
    def _counted_text(self) -> CountedText:
        from core.data.counted_text import CountedText

        return CountedText(self.corpus.streams[0], self.corpus.vocab_size)

    def score(self, lm: LanguageModel, final: bool) -> Point:
        from core.analysis.concepts.heads import best_at
        from core.evaluation.losses import mean_loss, model_logits, query_batches

        point = super().score(lm, final)
        # A loss on windows cannot share a plot with the floor, so measure whole queries too.
        if self.corpus.train and not (self.plan.tuning or self.corpus.mark):
            queries = query_batches(self.corpus.train[: self.scorer.count], ())
            point["train_loss"] = mean_loss(model_logits(lm), queries)
        if lm.task.grammar and (habit := lm.task.grammar.awaited):
            point["habit"] = {"name": habit, **best_at(lm, habit)}
        return point

    @classmethod
    def data(cls, settings: Settings, base: LanguageModel | None) -> Dataset:
        from core.tasks.loading import load_dataset

        def fits(context: int, vocab_size: int) -> bool:
            try:
                cls._check_step(replace(settings, context=context), vocab_size, context)
            except TinySQLError:
                return False
            return True

        context = settings.model_config(1).context
        dataset = load_dataset(settings.source, context, fits)
        cls._check_step(settings, dataset.corpus.vocab_size, dataset.corpus.longest)
        if settings.recipe == "classic" and len(dataset.corpus.streams[0]) <= context:
            raise TinySQLError(f"this corpus is too short for windows of {context} tokens")
        return dataset

    @classmethod
    def check(cls, settings: Settings) -> None:
        cls._check_step(settings, vocab_size=1, longest=0)

    @classmethod
    def _check_step(cls, settings: Settings, vocab_size: int, longest: int) -> None:
        config = settings.model_config(vocab_size)
        windows = settings.recipe == "classic" or kind_of(settings.source).in_windows
        length = config.context if windows else min(config.context, max(PACKED_ROW, longest))
        batch = settings.batch or cls.pace(settings, 0, 0).batch
        if batch * length * held_for_a_token(config, length) > MAX_ACTIVATIONS:
            raise TinySQLError("one step would need more than 8 GB: lower --batch or --context")

    @classmethod
    def pace(cls, settings: Settings, vocab_size: int, parameters: int) -> Pace:
        if settings.recipe == "classic":
            return CLASSIC
        return kind_of(settings.source).pace(settings.size, settings.copy_head, vocab_size)

    @classmethod
    def tuning(cls, settings: Settings, has_answers: bool) -> Tuning | None:
        kind = kind_of(settings.source)
        if settings.recipe == "classic":
            return None
        if kind.free_wording:
            return FOR_FREE_WORDING
        if has_answers:
            return FOR_ANSWERS
        if kind.in_windows:
            return FOR_TEXT
        # With a copy head, from the smaller start, a few seeds end far from the floor.
        return replace(FOR_RECORDS, writing_spread=0.5) if settings.copy_head else FOR_RECORDS

    @classmethod
    def folder_name(cls, settings: Settings) -> str:
        source = settings.source
        shaped = settings.embed or settings.layers or settings.heads or settings.hidden
        if source.task == "forum" and not {"size", *MODEL_FIELDS} & set(settings.chosen):
            return source.task
        usual = {name: CHOICES[name][0] for name in ("positions", "norm", "mlp")}
        if kind_of(source).free_wording:
            usual["positions"] = "rotary"
        pieces = {name: getattr(settings, name) for name in usual}
        parts = [
            source.name,
            BPE if source.tokenizer == BPE else None,
            "custom" if shaped else settings.size,
            "classic" if settings.recipe == "classic" else None,
            *(
                f"no-{name}" if choice == "none" else choice
                for name, choice in pieces.items()
                if choice != usual[name]
            ),
            None if settings.residual else "no-residual",
            "copy" if settings.copy_head else None,
        ]
        return "-".join(part for part in parts if part)

    @classmethod
    def welcome(cls, settings: Settings) -> tuple[str, str]:
        what = f"predict {settings.source.name or 'its data'}"
        if settings.source == Source():
            what = "write database queries"
        elif settings.source.task == "forum":
            what = "predict a forum's questions and queries, which never come paired"
        elif kind_of(settings.source).answers_english:
            what = "answer questions in SQL"
        return (
            f"A small GPT starts from random numbers, and learns to {what}.",
            "It is told no rules: it guesses each next word, and is nudged when wrong.",
        )

    @classmethod
    def sentence(cls, log: Log) -> str:
        first, last = log.scores[0]["val_loss"], log.scores[-1]
        text = f"Untrained, its loss (its surprise at each next token) is {first:.2f}."
        if last["step"]:
            text = (
                f"Its loss (its surprise at each next token) has gone from {first:.2f} to"
                f" {last['val_loss']:.2f}."
            )
        return text if log.floor is None else f"{text} Perfect would be {log.floor:.2f}."

    @classmethod
    def curves(cls, log: Log) -> dict[str, str]:
        rescored = any("train_loss" in score for score in log.scores)
        return {"train_loss" if rescored else "loss": "train", "val_loss": "validation"}

    @classmethod
    def remarks(cls, log: Log) -> list[Remark]:
        habits = {score["step"]: score["habit"] for score in log.scores if "habit" in score}
        if not habits:
            return []
        name, head, score, formed = (
            habits[max(habits)][key] for key in ("name", "head", "score", "formed")
        )
        if not formed:
            return [Remark(f"No {name} head yet: the best, {head}, scores {score:.2f}.")]
        since = next(step for step, habit in habits.items() if habit["formed"])
        text = f"{head} is the strongest {name} head: it scores {score:.2f}."
        return [Remark(f"{text} One had formed by step {since:,}.")]
