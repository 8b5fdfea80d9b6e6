"""Fine-tuning: a model that has been trained goes on, on other data. It may forget the old."""

from __future__ import annotations

import random
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING

from core.errors import TinySQLError
from core.model.config import LARGE
from core.settings import Settings
from core.stages.pretrain import CLASSIC, FOR_ANSWERS, FOR_FREE_WORDING
from core.stages.stage import Stage
from core.stages.words import Log, Measure, Point, Remark
from core.tasks.sources import kind_of
from core.training.plan import Pace, Plan, Tuning

if TYPE_CHECKING:
    from torch import Tensor

    from core.data.batches import Batch
    from core.data.corpus import Example
    from core.language_model import LanguageModel
    from core.model.sites import Sites
    from core.model.transformer import Transformer
    from core.tasks.dataset import Dataset
    from core.tasks.rewards import Marker
    from core.training.loop import Measures
    from core.training.optimizers import Optimizer

WHOLE, WHOLE_WHEN_LARGE = Pace(400, 20, 0.004), Pace(120, 8, 1e-4)
LORA, LORA_WHEN_LARGE = Pace(400, 20, 0.02), Pace(120, 4, 0.006)
FOR_QUESTIONS, SMALL, BANDS = Pace(1000, 32, 0.011), 400_000, 8  # in free wording, by a small model
FORGOTTEN = 0.2  # nats added to the old loss: a token is then a fifth less likely, on average
OLD_PROMPT, OLD_CONTINUATION = 6, 12  # tokens, of the one old example that is shown
ROW = 56  # characters that fit in half a screen


class FineTune(Stage):
    name, noun, flag, takes = "fine-tune", "fine-tuning", "start", ("lora", "replay")
    measures = {
        "old_loss_before": Measure("old loss, before"),
        "old_loss": Measure(
            "old loss",
            "has the lowest on the old data",
            note="Old loss is on the base model's data, where a rise is forgetting. Failing that"
            " it is on the base model's own writing, where a rise shows only that it has changed.",
        ),
    }
    evaluated, needs = tuple(measures), ("old_loss",)

    def batch(self, model: Transformer, step: int, rng: random.Random) -> Batch:
        """Examples of the new data, with a share of the base model's own."""
        from core.data.batches import pack_examples

        plan, window = self.plan, self._window
        if (
            plan.length_bands > 1
            and self.corpus.mark
            and not (plan.replay or model.config.is_large)
        ):
            return self._of_like_length(step)
        replayed = plan.replayed_by(step - 1), plan.replayed_by(step)
        numbers = range((step - 1) * plan.batch - replayed[0], step * plan.batch - replayed[1])
        new = [self.corpus.example(place, window) for place in plan.places(numbers)]
        old = rng.choices(self.dataset.extras.get("replayed", ()), k=plan.batch - len(new))
        return pack_examples(new + old, wide=model.config.is_large)

    def _of_like_length(self, step: int) -> Batch:
        """The examples of several steps are sorted and dealt out, so that little is padding."""
        from core.data.batches import answers

        plan, train = self.plan, self.corpus.train
        turn, band = divmod(step - 1, BANDS)
        numbers = range(turn * BANDS * plan.batch, (turn + 1) * BANDS * plan.batch)
        records = sorted(
            (train[int(place * len(train))] for place in plan.places(numbers)), key=len
        )
        first = 3 * band % BANDS * plan.batch  # not from the shortest to the longest
        return answers(records[first : first + plan.batch], self.corpus.mark)

    def loss(self, model: Transformer, batch: Batch, sites: Sites) -> tuple[Tensor, Measures]:
        from core.training.loop import next_token_loss

        return next_token_loss(model, batch, sites, spare_logits=True)

    def optimizers(self, model: Transformer) -> list[Optimizer]:
        from core.training.new_words import LetNewWordsIn

        optimizers = super().optimizers(model)
        if model.output_bias is not None and self.lm.old_words < model.config.vocab_size:
            optimizers.append(LetNewWordsIn(model.output_bias, self.lm.old_words))
        return optimizers

    def survey(self) -> None:
        plan, corpus = self.plan, self.corpus
        read = plan.steps * plan.batch - plan.replayed_by(plan.steps)
        if read < plan.records:
            note = f"only {read:,} of the {plan.records:,} training examples: --steps sets more"
        elif plan.records:
            note = f"all {plan.records:,} training examples, {read / plan.records:,.1f} times over"
        elif corpus.train:
            note = f"{read:,} examples, drawn from {len(corpus.train):,}"
        else:
            tokens = read * min(self._window, size := len(corpus.streams[0]))
            note = f"{tokens:,} tokens, in windows from all over the {size:,} that it trains on"
        self.dataset.notes.append(f"in {plan.steps:,} steps it reads {note}")

    @property
    def _window(self) -> int:
        from core.tasks.adapting import window_for

        return window_for(self.lm.task, self.lm.config.context)

    def score(self, lm: LanguageModel, final: bool) -> Point:
        from core.evaluation.losses import loss_on
        from core.training.recipes import in_training_precision

        assert lm.base_model
        with in_training_precision(lm.model) if lm.config.is_large else nullcontext():
            old = lm.base_model.examples
            old_loss = loss_on(lm, old) if lm.step else lm.base_model.loss
            found = {"old_loss": old_loss, "old_sample": _continued(lm, old[0])}
            return super().score(lm, final) | found

    @classmethod
    def evaluate(
        cls,
        lm: LanguageModel,
        marker: Marker | None,
        samples: Callable[[], list[Example]],
        notes: list[str],
    ) -> dict[str, float]:
        from core.evaluation.losses import loss_on

        if not (lm.base_model and lm.base_model.examples):
            return {}
        now = loss_on(lm, lm.base_model.examples)
        return {"old_loss_before": lm.base_model.loss, "old_loss": now}

    @classmethod
    def data(cls, settings: Settings, base: LanguageModel | None) -> Dataset:
        from core.tasks.loading import load_dataset

        assert base
        return load_dataset(settings.source, base.config.context, base=base.tokenizer)

    @classmethod
    def examples_in_file(cls, settings: Settings, dataset: Dataset) -> int:
        return len(dataset.corpus.train) if settings.source.pairs or settings.source.data else 0

    @classmethod
    def check(cls, settings: Settings) -> None:
        if not 0 <= settings.replay < 1:
            raise TinySQLError(f"--replay is a share from 0 to below 1, not {settings.replay}")

    @classmethod
    def pace(cls, settings: Settings, vocab_size: int, parameters: int) -> Pace:
        if parameters > LARGE:
            pace = LORA_WHEN_LARGE if settings.lora else WHOLE_WHEN_LARGE
            varied = kind_of(settings.source).free_wording
            return pace._replace(steps=2 * pace.steps) if varied else pace
        if settings.recipe == "classic":
            return CLASSIC
        if settings.lora:
            return LORA
        is_quick = kind_of(settings.source).free_wording and parameters <= SMALL
        return FOR_QUESTIONS if is_quick else WHOLE

    @classmethod
    def tuning(cls, settings: Settings, has_answers: bool) -> Tuning:
        if kind_of(settings.source).free_wording:
            return FOR_FREE_WORDING
        return replace(FOR_ANSWERS, warm_up=0.03, hold=0.2, decay=0)

    @classmethod
    def folder_name(cls, settings: Settings) -> str:
        return f"{settings.source.name or 'sql'}-from-{settings.base_stem}"

    @classmethod
    def welcome(cls, settings: Settings) -> tuple[str, str]:
        data = settings.source.name or "SQL"
        return (
            f"A copy of {settings.base_name} is trained further, on {data}.",
            "This is fine-tuning. One curve here will show its error on the new data, and another"
            " its error on what it knew before. If that one rises, it is forgetting.",
        )

    @classmethod
    def sentence(cls, log: Log) -> str:
        first, last = log.scores[0], log.scores[-1]
        old = "the base model's own writing" if log.plan.own_writing else "the old data"
        if not last["step"]:
            return (
                "Before fine-tuning, its loss (its surprise at each token) is"
                f" {last['val_loss']:.2f} on the new data, and {last['old_loss']:.2f} on {old}."
            )
        risen, verdict = last["old_loss"] - first["old_loss"], "It has hardly forgotten."
        if log.plan.own_writing:
            verdict = "That shows how far it has changed, not what it still knows."
        elif risen > FORGOTTEN:
            more = "more" if log.plan.replay else "some"
            verdict = f"It forgot the old. If that matters, n can replay {more} of it."
        elif risen > FORGOTTEN / 4:
            verdict = "It has forgotten a little."
        return (
            f"Loss on the new data went from {first['val_loss']:.2f} to {last['val_loss']:.2f}, and"
            f" on {old} from {first['old_loss']:.2f} to {last['old_loss']:.2f}. {verdict}"
        )

    @classmethod
    def remarks(cls, log: Log) -> list[Remark]:
        samples = [score["old_sample"] for score in log.scores if "old_sample" in score]
        if len(samples) < 2:
            return []
        prompt, before, now = (
            " ".join(text.split())
            for text in (samples[0]["prompt"], samples[0]["text"], samples[-1]["text"])
        )
        # Each has one short row, so skip to the last word that they share.
        parting = next((at for at, letter in enumerate(before) if now[at : at + 1] != letter), 0)
        if (skip := before[:parting].rstrip().rfind(" ")) > 0:
            before, now = f"…{before[skip:]}", f"…{now[skip:]}"
        prompt = prompt if len(prompt) <= 20 else f"…{prompt[-19:]}"
        rows = f"Before: {prompt} ▸ {before}", f"Now: {prompt} ▸ {now}"
        return [Remark(row if len(row) <= ROW else f"{row[: ROW - 1]}…") for row in rows]

    @classmethod
    def curves(cls, log: Log) -> dict[str, str]:
        old = "own writing" if log.plan.own_writing else "old data"
        return {"loss": "train", "val_loss": "new data", "old_loss": old}

    @classmethod
    def say_evaluated(cls, report: Point) -> str:
        if report["old_loss"] is None or report["val_loss"] is None:
            return ""
        return (
            f"On new examples set aside from training, its loss is {report['val_loss']:.3f}. Its"
            f" old loss is {report['old_loss']:.3f}, and the base model's was"
            f" {report['old_loss_before']:.3f}."
        )

    @classmethod
    def facts(cls, plan: Plan) -> str:
        return f"{plan.replay:.0%} of each batch is replayed" if plan.replay else ""


def _continued(lm: LanguageModel, old: Example) -> dict[str, str]:
    """The start of an old example, and the likeliest tokens to follow it."""
    from core.model.sampling_options import Sampling

    prompt = old.ids[: max(old.first, min(OLD_PROMPT, len(old.ids) // 2))]
    (written,) = lm.continued([prompt], 1, OLD_CONTINUATION, Sampling(0))
    return {"prompt": lm.tokenizer.decode(prompt), "text": lm.tokenizer.decode(written)}
