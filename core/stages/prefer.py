"""Direct preference optimisation (DPO). Of two answers, one is preferred. The model learns to make
that one likelier than the base model did, and the other less so.

An answer's gain is β·ln(its probability ÷ the base model's). The loss is the surprise at the
preference, if the chance of it is σ(the winner's gain − the loser's).
"""

from __future__ import annotations

import math
import os
import random
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from core.errors import TinySQLError
from core.settings import Settings
from core.stages.reward import GROUP, Reward, as_samples, own_data
from core.stages.words import Answer, Group, Line, Log, Measure, Point, Remark, value_of
from core.tasks.reward_names import NAMES, earned_by, is_reward
from core.training.plan import Pace, Plan

if TYPE_CHECKING:
    from torch import Tensor

    from core.data.batches import Batch
    from core.data.corpus import Example
    from core.language_model import LanguageModel
    from core.model.sites import Sites
    from core.model.transformer import Transformer
    from core.tasks.dataset import Dataset
    from core.training.loop import Measures
    from core.training.samples import Samples

BETA = 0.1
FIRST_WINS = [[0.0, 1.0], [0.0, 0.0]]  # in a file's pair: [winner][loser]


class Prefer(Reward):
    """With a named reward, that judges the base model's samples. Or else a file has the pairs."""

    name, noun, flag = "prefer", "any preferences", "prefer"
    measures = {
        "preferred": Measure("unseen pairs ranked right", "ranks most pairs right", True, True),
        "dpo_loss": Measure("DPO's loss, unseen pairs", "has the lowest DPO loss"),
        "chosen_gain": Measure("gain of the chosen"),
    }
    board = (*Reward.board, "preferred", "chosen_gain")

    def batch(self, model: Transformer, step: int, rng: random.Random) -> Batch:
        from core.training.samples import Samples

        plan = self.plan
        if not plan.reward:
            seen = self.dataset.extras["seen"]
            places = plan.places(range((step - 1) * plan.batch, step * plan.batch))
            starts = [2 * int(place * (len(seen) // 2)) for place in places]
            pairs = [one for start in starts for one in seen[start : start + 2]]
            return Samples.of(pairs, model, [FIRST_WINS] * plan.batch)
        written = self.prompts.sample(self.reference, step, plan, rng)
        self.reference.train()  # sampling left it rounding otherwise than the trained model
        return replace(Samples.of(written, model), verdicts=self._contests(written, rng))

    def _contests(self, written: Sequence[Example], rng: random.Random) -> Tensor:
        """[prompt, winner, loser]. Each two answers to a prompt meet once, before a noisy judge."""
        import torch

        rewards = torch.tensor(self.rewards(written)).view(-1, self.plan.group)
        chances = (rewards[:, :, None] - rewards[:, None, :]).sigmoid()
        won = torch.bernoulli(chances, generator=torch.Generator().manual_seed(rng.getrandbits(63)))
        return won.triu(1) + (1 - won).triu(1).mT

    def loss(self, model: Transformer, batch: Batch, sites: Sites) -> tuple[Tensor, Measures]:
        samples = as_samples(batch)
        log_probs = samples.answer_log_probs(model, sites)
        log_ratios = log_probs - samples.answer_log_probs(self.reference)
        loss = dpo_loss(self.plan.beta * log_ratios, samples.verdicts)
        return loss, {"loss": loss.item()}

    def weigh(self, samples: Samples, log_ratios: Tensor) -> dict[str, Tensor]:
        """A push is how many more contests an answer won than the gains so far would predict."""
        won, gains = samples.verdicts, self.plan.beta * log_ratios
        surprises = won * (-_margins(gains, won)).sigmoid()
        push = surprises.sum(2) - surprises.sum(1)
        return {"wins": won.sum(2).flatten(), "gain": gains, "push": push.flatten()}

    def survey(self) -> float | None:
        if self.plan.reward:
            return super().survey()
        read, pairs = self.plan.steps * self.plan.batch, self.plan.records
        self.dataset.notes.append(f"it reads {min(read, pairs):,} of the {pairs:,} training pairs")
        return None

    def score(self, lm: LanguageModel, final: bool) -> Point:
        from core.evaluation.budget import budget_for

        if self.plan.reward:
            return super().score(lm, final)
        unseen = self.dataset.extras["unseen"][: 2 * budget_for(lm).judged_samples[final]]
        return self.scorer.losses(lm, final) | ranking(lm, self.base, unseen, self.plan.beta)

    @classmethod
    def say_evaluated(cls, report: Point) -> str:
        if report["reward"] is not None:
            return super().say_evaluated(report)
        return "These losses are at each next token, and not DPO's. The loss view has that."

    @classmethod
    def data(cls, settings: Settings, base: LanguageModel | None) -> Dataset:
        from core.tasks.preferences import preferences

        assert base
        if cls.reward_name(settings):
            return super().data(settings, base)
        source = replace(settings.source, pairs=settings.prefer)
        return preferences(
            source, base.tokenizer, base.config.context, lambda: own_data(base, None)
        )

    @classmethod
    def examples_in_file(cls, settings: Settings, dataset: Dataset) -> int:
        return len(dataset.extras.get("seen", ())) // 2

    @classmethod
    def reward_name(cls, settings: Settings) -> str | None:
        return settings.prefer if is_reward(settings.prefer or "") else None

    @classmethod
    def check(cls, settings: Settings) -> None:
        super().check(settings)
        if settings.beta == 0:
            raise TinySQLError("--prefer needs a --beta above 0: at 0 its loss is flat")
        if cls.reward_name(settings):
            return
        if not os.path.isfile(settings.prefer or ""):  # noqa: PTH113
            raise TinySQLError(
                f"--prefer takes {NAMES}, or a file, and there is no file {settings.prefer}"
            )
        if settings.group not in (None, 2) or settings.source.files:
            raise TinySQLError("a file of preferences is all the data: no other, and no --group")

    @classmethod
    def pace(cls, settings: Settings, vocab_size: int, parameters: int) -> Pace:
        pace = super().pace(settings, vocab_size, parameters)
        return pace if cls.reward_name(settings) else pace._replace(batch=max(4, pace.batch // 2))

    @classmethod
    def defaults(cls, settings: Settings) -> dict[str, float]:
        return {"beta": BETA, "group": GROUP if cls.reward_name(settings) else 2}

    @classmethod
    def folder_name(cls, settings: Settings) -> str:
        if cls.reward_name(settings):
            return f"{super().folder_name(settings)}-dpo"
        return f"{settings.base_stem}-{Path(settings.prefer or '').stem}-dpo"

    @classmethod
    def welcome(cls, settings: Settings) -> tuple[str, str]:
        name = cls.reward_name(settings)
        judge = f"a judge who leans to one that {earned_by(name)}" if name else "your file"
        return (
            f"A copy of {settings.base_name} learns which of two answers is preferred,"
            f" from {judge}.",
            "This is DPO (direct preference optimisation). In each pair, the winner is made"
            " likelier than the base model had it, and the loser less likely.",
        )

    @classmethod
    def sentence(cls, log: Log) -> str:
        if log.plan.reward:
            return super().sentence(log)
        last = log.scores[-1]
        loss, (right, pairs) = last["dpo_loss"], last.get("preferred", (0, 0))
        if not last["step"]:
            return "It is still the base model, so it favours neither answer of any pair."
        return (
            f"In {right} of {pairs} unseen pairs, it has raised the chosen answer above the"
            f" rejected. Its loss on them is {loss:.2f}."
        )

    @classmethod
    def curves(cls, log: Log) -> dict[str, str]:
        return super().curves(log) if log.plan.reward else {"loss": "train", "dpo_loss": "unseen"}

    @classmethod
    def lines(cls, log: Log) -> list[Line]:
        return (
            super().lines(log)
            if log.plan.reward
            else [Line(math.log(2), "is no preference", False)]
        )

    @classmethod
    def remarks(cls, log: Log) -> list[Remark]:
        if log.plan.reward:
            seen = Remark("It never sees the reward: only which of two answers the judge chose.")
            return [one for one in super().remarks(log) if one.is_warning] or [seen]
        if (value_of(log.scores[-1], "chosen_gain") or 0) < -0.05:
            return [Remark("The chosen answers have become less likely too, as DPO allows.")]
        return []

    @classmethod
    def facts(cls, plan: Plan) -> str:
        return f"DPO on {plan.reward or 'a file'}, β = {plan.beta:g}"

    @classmethod
    def goal(cls, plan: Plan) -> str:
        return "reward" if plan.reward else "dpo_loss"

    @classmethod
    def merit(cls, score: Point) -> tuple[float, ...]:
        return *super().merit(score), -(value_of(score, "dpo_loss") or 0)

    @classmethod
    def say_group(cls, plan: Plan, group: Group) -> tuple[str, str]:
        if not plan.reward:
            return f"reads {plan.batch} pairs of answers from the file.", "The chosen one wins."
        return (
            f"takes {plan.group} of the base model's answers to each prompt. Each two compete.",
            f"The judge leans to an answer that {earned_by(plan.reward)}, and may pick the other.",
        )

    @classmethod
    def say_push(cls, plan: Plan, group: Group, answer: Answer) -> tuple[str, str]:
        wins, _, push = answer.numbers.values()
        note = "Gain = β × ln(its probability ÷ the base model's)."
        if not plan.reward:
            side, way = ("chosen", "up") if wins else ("rejected", "down")
            return (
                f"This answer was {side}, so it is pushed {way}: less, the more it has moved.",
                note,
            )
        return (
            f"This answer won {wins:.3g} of {plan.group - 1}, where the gains so far predict"
            f" {wins - push:.2f}. So it is pushed {'up' if push > 0 else 'down'}.",
            note,
        )


def ranking(lm: LanguageModel, base: LanguageModel, pairs: Sequence[Example], beta: float) -> Point:
    """Each chosen answer is followed by its rejected."""
    import torch

    from core.share import Share
    from core.training.samples import Samples

    ratios = []
    with torch.no_grad():
        for start in range(0, len(pairs), 16):
            samples = Samples.of(pairs[start : start + 16], lm.model)
            ratios.append(samples.answer_log_probs(lm.model) - samples.answer_log_probs(base.model))
    gains = beta * torch.cat(ratios)
    chosen, rejected = gains.view(-1, 2).T
    return {
        "dpo_loss": dpo_loss(gains, torch.tensor([FIRST_WINS] * len(chosen))).item(),
        "preferred": Share.of((chosen > rejected).tolist()),
        "chosen_gain": chosen.mean().item(),
    }


def dpo_loss(gains: Tensor, won: Tensor) -> Tensor:
    """`won` is [prompt, winner, loser], and 1 where those two met with that result."""
    from torch.nn.functional import logsigmoid

    return -(won * logsigmoid(_margins(gains, won))).sum() / won.sum()


def _margins(gains: Tensor, won: Tensor) -> Tensor:
    gains = gains.view(len(won), -1)
    return gains[:, :, None] - gains[:, None, :]
