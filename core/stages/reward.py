"""Reinforcement learning. No answer is shown: the model writes several for each prompt, and the
better ones are made likelier. That maximises E[reward] − β·KL(model ‖ base model).
"""

from __future__ import annotations

import math
import random
import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from statistics import fmean
from typing import TYPE_CHECKING, ClassVar

from core.errors import TinySQLError
from core.model.config import LARGE
from core.settings import Settings
from core.stages.fine_tune import FineTune
from core.stages.stage import Stage
from core.stages.words import Answer, Group, Line, Log, Measure, Point, Remark, value_of
from core.tasks.reward_names import PYTHON, check_reward, earned_by
from core.training.plan import Pace, Plan, Tuning

if TYPE_CHECKING:
    from torch import Tensor

    from core.data.batches import Batch
    from core.data.corpus import Example
    from core.language_model import LanguageModel
    from core.model.sites import Sites
    from core.model.transformer import Transformer
    from core.tasks.dataset import Dataset
    from core.tasks.rewards import Function, Marker
    from core.training.loop import Measures
    from core.training.optimizers import Optimizer
    from core.training.samples import Prompts, Samples

BETA, GROUP, MAX_BETA, MOST_SAMPLES = 0.02, 8, 1000, 8192
# For a model of up to so many parameters. The larger it is, the fewer samples there is time for.
PACES = {400_000: Pace(180, 32, 0.001), LARGE: Pace(60, 16, 3e-4), math.inf: Pace(30, 2, 1e-5)}
LORA_RATE = 4  # times those
SURENESS_RATE = 20  # the last norm's gains set how sure the model is, which rewards mostly ask for
# What is really wanted of a model. The first that a run has is set beside its reward.
WANTED = {
    "first_try": "right answers",
    "in_grammar": "samples in the grammar",
    "executes": "queries that run",
}
CLIMB, FALL = 0.05, 0.03  # smaller changes are not worth a warning


class Reward(Stage):
    name, noun, flag, takes = "reward", "any reward", "reward", ("lora", "beta", "group")
    measures = {
        "reward": Measure("reward", "has the most reward", True),
        "first_try": Measure("right, first try", "is right most often", True, is_share=True),
        "distance": Measure("from base model (KL)"),
        "different": Measure("different answers", is_share=True),
    }
    board: ClassVar[tuple[str, ...]] = ("distance", "different", "executes")
    evaluated = ("reward",)
    most_scores, weighs_answers = 9, True

    def __init__(
        self, plan: Plan, dataset: Dataset, lm: LanguageModel, function: Function | None = None
    ) -> None:
        from core.tasks.rewards import Marker, check_suits

        super().__init__(plan, dataset, lm, function)
        if plan.reward:
            check_suits(plan.reward, lm.task, function)
        self.base, self.marker = lm, Marker(dataset)

    def batch(self, model: Transformer, step: int, rng: random.Random) -> Batch:
        from core.training.samples import Samples

        size = self.plan.group
        written = self.prompts.sample(model, step, self.plan, rng)
        rewards = self.rewards(written)
        if self.plan.beta:
            return Samples.of(written, model, rewards)
        # With no penalty, a group whose answers all earn alike has no gradient.
        groups = (slice(at, at + size) for at in range(0, len(written), size))
        needed = [one for group in groups if len(set(rewards[group])) > 1 for one in written[group]]
        return Samples.of(written, model, rewards, needed or written[:1])

    def loss(self, model: Transformer, batch: Batch, sites: Sites) -> tuple[Tensor, Measures]:
        samples = as_samples(batch)
        log_probs = samples.answer_log_probs(model, sites)
        base = samples.answer_log_probs(self.reference) if self.plan.beta else log_probs.detach()
        log_ratios = log_probs.detach() - base
        # Every step has new samples, so this does not fall. Only its gradient means anything.
        loss = -(self.weigh(samples, log_ratios)["advantage"] * log_probs).mean()
        found = {"loss": loss, "reward": samples.verdicts.mean()}
        if self.plan.beta:
            found["distance"] = log_ratios.mean()
        return loss, {name: value.item() for name, value in found.items()}

    def weigh(self, samples: Samples, log_ratios: Tensor) -> dict[str, Tensor]:
        """A log ratio is how much likelier a sample has become. Their mean is the KL."""
        rewards, penalties = samples.verdicts, self.plan.beta * log_ratios
        scores = (rewards - penalties).view(-1, self.plan.group)
        # GRPO would now divide by the group's spread. That has the effect of a smaller β.
        advantages = scores - scores.mean(1, keepdim=True)
        return {"reward": rewards, "penalty": penalties, "advantage": advantages.flatten()}

    def rewards(self, samples: Sequence[Example]) -> list[float]:
        """The marker knows the right answers. Training gets only these numbers."""
        return self.marker.rewards(self.plan.reward or "", samples, self.function)

    @cached_property
    def prompts(self) -> Prompts:
        from core.training.samples import Prompts

        ordered = sorted(self.marker.seen, key=len)
        return Prompts(ordered, self.base.tokenizer.ends, self.marker.longest)

    @cached_property
    def reference(self) -> Transformer:
        """The base model, rounding as the trained one does, lest rounding pass for distance."""
        from core.model.sharing import model_holding
        from core.training.recipes import set_precision

        model = model_holding(self.base.config, self.base.model.state_dict())
        set_precision(model.to(self.lm.model.token_embedding.device), self.plan)
        return model.train()

    def optimizers(self, model: Transformer) -> list[Optimizer]:
        from core.training.optimizers import AdamW

        assert self.plan.tuning
        gains = [weight for weight in model.final_norm.parameters() if weight.requires_grad][:1]
        surer = AdamW(gains, SURENESS_RATE * self.plan.rate, self.plan.tuning.betas)
        return super().optimizers(model) + ([] if model.config.is_large else [surer])

    def groups(self, batch: Batch, before: LanguageModel, after: LanguageModel) -> list[Group]:
        from core.training.samples import Samples

        read, task, size = as_samples(batch), before.task, self.plan.group
        samples = Samples.of(read.examples, before.model, read.verdicts.tolist())
        old, new, base = (
            samples.answer_log_probs(lm.model).detach() for lm in (before, after, self.base)
        )
        numbers, groups = self.weigh(samples, old - base), []
        for start in range(0, len(samples.examples), size):
            some, answers = samples.examples[start : start + size], []
            for one, times in Counter(some).items():
                places = [start + at for at, other in enumerate(some) if other == one]
                own = {name: column[places].mean().item() for name, column in numbers.items()}
                fetched = None if task.cannot_execute else self.marker.fetched([one])[0]
                chances = (math.exp(log_probs[places[0]]) for log_probs in (old, new))
                answers.append(Answer(self.marker.text(one), times, fetched, own, *chances))
            asked = some[0].ids[: some[0].first]
            prompt = (task.tokenizer.question_in if task.mark else task.tokenizer.decode)(asked)
            teaches = len({next(iter(answer.numbers.values())) for answer in answers}) > 1
            groups.append(Group(prompt, sorted(answers, key=lambda one: -one.push), teaches))
        return groups

    def survey(self) -> float | None:
        """With questions the optimum is not known: it would take the chance on each, exactly."""
        from core.evaluation.budget import budget_for
        from core.evaluation.sampled import samples_at

        lm, marker, asked = self.base, self.marker, bool(self.base.task.mark)
        count = budget_for(lm).surveyed[asked]
        prompts = marker.seen[: count // 4]
        self.rewards(samples_at(lm, prompts[:1], 1, marker.longest, 0))  # a function may fail
        samples = samples_at(lm, prompts, count // len(prompts), marker.longest, seed=0)
        rewards, written = self.rewards(samples), f"the base model's {len(samples):,} samples"
        if len(set(rewards)) > 1:
            return None if asked or lm.config.is_large else best_reward(rewards, self.plan.beta)
        if rewards[0]:
            raise TinySQLError(
                f"all of {written} earn the same reward, so there is nothing to learn from it"
            )
        raise TinySQLError(
            f"none of {written} is one that {earned_by(self.plan.reward or '')}, and a reward can"
            " only encourage what a model sometimes does. It writes such things as:"
            f" {marker.text(samples[0])[:100]!r}"
        )

    def score(self, lm: LanguageModel, final: bool) -> Point:
        from core.evaluation.budget import budget_for
        from core.evaluation.sampled import score_samples

        count = budget_for(lm).judged_samples[final]
        samples, found = score_samples(lm, self.base, self.marker, count, final)
        return self.scorer.losses(lm, final) | {"reward": fmean(self.rewards(samples))} | found

    @classmethod
    def evaluate(
        cls,
        lm: LanguageModel,
        marker: Marker | None,
        samples: Callable[[], list[Example]],
        notes: list[str],
    ) -> dict[str, float]:
        from core.tasks.rewards import check_suits

        found = FineTune.evaluate(lm, marker, samples, notes)
        name = lm.base_model and lm.base_model.reward
        if name and name.startswith(PYTHON):
            notes.append("its reward was a Python function, which is not stored")
        elif name and marker:
            check_suits(name, lm.task, None)
            found["reward"] = fmean(marker.rewards(name, samples()))
        return found

    @classmethod
    def data(cls, settings: Settings, base: LanguageModel | None) -> Dataset:
        """Unless other data is named, all of the base model's own."""
        from core.tasks.loading import load_dataset

        assert base
        source, own = settings.source, base.task.source
        if not (source.data or source.task or source.pairs):
            if not (own and source.db and source.db != own.db):
                return own_data(base, source.records)
            source = replace(own, db=source.db, records=source.records)
        dataset = load_dataset(source, base.config.context, base=base.tokenizer)
        if new := dataset.corpus.vocab_size - len(base.vocabulary):
            raise TinySQLError(
                f"{settings.start} has never met {new:,} of this data's tokens, and a reward cannot"
                f" teach them. Fine-tune it on the data first, with no --{cls.flag}."
            )
        return dataset

    @classmethod
    def reward_name(cls, settings: Settings) -> str | None:
        return settings.reward

    @classmethod
    def check(cls, settings: Settings) -> None:
        if (name := cls.reward_name(settings)) is not None:
            check_reward(name, f"--{cls.flag}")
        if settings.beta is not None and not 0 <= settings.beta <= MAX_BETA:
            raise TinySQLError(f"--beta must be from 0 to {MAX_BETA:,}, not {settings.beta}")
        if settings.group is not None and settings.group < 2:
            raise TinySQLError("--group must be 2 or more: an answer is judged against the others")
        if (settings.batch or 1) * (settings.group or GROUP) > MOST_SAMPLES:
            raise TinySQLError(f"--batch times --group may be at most {MOST_SAMPLES:,}")
        if settings.dropout:
            raise TinySQLError(f"--{cls.flag} needs each answer's true probability: no --dropout")

    @classmethod
    def pace(cls, settings: Settings, vocab_size: int, parameters: int) -> Pace:
        pace = next(pace for most, pace in PACES.items() if parameters <= most)
        return pace._replace(lr=LORA_RATE * pace.lr) if settings.lora else pace

    @classmethod
    def defaults(cls, settings: Settings) -> dict[str, float]:
        return {"beta": BETA, "group": GROUP}

    @classmethod
    def tuning(cls, settings: Settings, has_answers: bool) -> Tuning:
        usual = replace(FineTune.tuning(settings, has_answers), warm_up=0.03, hold=0.2, decay=0)
        return replace(usual, muon_rate=2, embedding_rate=10, output_rate=1, momentum=0.9)

    @classmethod
    def folder_name(cls, settings: Settings) -> str:
        words = re.findall(r"[^\W_]+", (cls.reward_name(settings) or "")[:30])
        return "-".join([settings.base_stem, *words])

    @classmethod
    def welcome(cls, settings: Settings) -> tuple[str, str]:
        return (
            f"A copy of {settings.base_name} is rewarded for an answer that"
            f" {earned_by(settings.reward or '')}.",
            "This is reinforcement learning. It is shown no answers: it writes several for each"
            " prompt, and the better ones are made likelier. A curve here will show the reward.",
        )

    @classmethod
    def sentence(cls, log: Log) -> str:
        first, last = log.scores[0], log.scores[-1]
        text = f"The base model's mean reward is {first['reward']:.2f}."
        if last["step"]:
            text = f"Mean reward went from {first['reward']:.2f} to {last['reward']:.2f}."
        if log.optimum is not None:
            return f"{text} At β = {log.plan.beta:g}, the best model earns {log.optimum:.2f}."
        was, now = value_of(first, "first_try"), value_of(last, "first_try")
        if was is None or now is None:
            return text
        if last["step"]:
            return (
                f"{text} An answer drawn by chance was right {was:.0%} of the time; now {now:.0%}."
            )
        return f"{text} An answer drawn by chance is right {was:.0%} of the time."

    @classmethod
    def curves(cls, log: Log) -> dict[str, str]:
        wanted = _wanted_in(log.scores[0])
        return {"reward": "reward"} | ({wanted: WANTED[wanted]} if wanted else {})

    @classmethod
    def lines(cls, log: Log) -> list[Line]:
        return [] if log.optimum is None else [Line(log.optimum, "is best", True)]

    @classmethod
    def remarks(cls, log: Log) -> list[Remark]:
        no_loss = Remark("There is no falling loss: it never sees a right answer, only a score.")
        return hacking(log.scores) or [no_loss]

    @classmethod
    def say_evaluated(cls, report: Point) -> str:
        if report["pass_at_1"] is None:
            return FineTune.say_evaluated(report)
        return (
            f"On unseen questions it is right {report['pass_at_1']:.0%} of the time at the first"
            f" try, and {report['pass_at_16']:.0%} within 16 tries."
        )

    @classmethod
    def facts(cls, plan: Plan) -> str:
        return f"{plan.reward}, β = {plan.beta:g}"

    @classmethod
    def goal(cls, plan: Plan) -> str:
        return "reward"

    @classmethod
    def merit(cls, score: Point) -> tuple[float, ...]:
        return value_of(score, "first_try") or 0, value_of(score, "reward") or 0

    @classmethod
    def say_group(cls, plan: Plan, group: Group) -> tuple[str, str]:
        rewards = [one.numbers["reward"] for one in group.answers for _ in range(one.times)]
        text = "Each gets a number, its reward, and no right answer is shown."
        if not group.teaches:
            text = f"These all earn {rewards[0]:g}, so there is nothing to learn from this group."
        elif set(rewards) == {0, 1}:
            earn = "earns" if rewards.count(1) == 1 else "earn"
            text = f"Here {rewards.count(1)} {earn} the reward. No right answer is shown."
        return (
            f"writes {plan.group} answers to each prompt. {text}",
            f"The reward is for an answer that {earned_by(plan.reward or '')}.",
        )

    @classmethod
    def say_push(cls, plan: Plan, group: Group, answer: Answer) -> tuple[str, str]:
        reward, penalty, advantage = answer.numbers.values()
        text = (
            "An answer's advantage is how far it beats its group's mean of"
            f" {reward - penalty - advantage:.2f}. This one has {advantage:+.2f}, so it is pushed"
            f" {'up' if advantage > 0 else 'down'}."
        )
        if not group.teaches:
            pulled = any(abs(one.push) >= 0.005 for one in group.answers)
            rest = "Only the pull back to the base model acts." if pulled else "None stands out."
            text = f"All {plan.group} earn {reward:g}, so there is nothing to learn here. {rest}"
        return text, "Penalty = β × ln(its probability ÷ the base model's)."


def as_samples(batch: Batch) -> Samples:
    from core.training.samples import Samples

    assert isinstance(batch, Samples)
    return batch


def own_data(base: LanguageModel, records: int | None) -> Dataset:
    """A model that is asked no questions needs no prompts, so its own writing can stand in."""
    from core.tasks.dataset import Dataset
    from core.tasks.loading import limited

    assert base.base_model
    if base.base_model.own_writing and not base.task.mark:
        return Dataset.of_writing(base.task, base.base_model.examples)
    dataset = base.dataset()
    return limited(
        Dataset(dataset.whole or dataset.corpus, base.task, [], dataset.answers), records
    )


def best_reward(rewards: Sequence[float], beta: float) -> float:
    """The mean reward of the best model there can be, from samples of the base model.

    That gives each answer the base model's probability, times exp(reward / β), normalised.
    """
    most = max(rewards)
    if not beta:
        return most
    return fmean(rewards, [math.exp((reward - most) / beta) for reward in rewards])


def hacking(scores: Sequence[Point]) -> list[Remark]:
    """Whether the reward has climbed while what is wanted fell, by more than luck explains."""
    first, last = scores[0], scores[-1]
    if not (name := _wanted_in(first)) or last.get("reward", 0) - first.get("reward", 0) <= CLIMB:
        return []
    was, now = value_of(first, name) or 0, value_of(last, name) or 0
    luck = 2 * math.sqrt((was * (1 - was) + now * (1 - now)) / first[name][1])
    text = f"Reward hacking: the reward rose, but {WANTED[name]} fell from {was:.0%} to {now:.0%}."
    return [Remark(text, is_warning=True)] if was - now > max(FALL, luck) else []


def _wanted_in(score: Point) -> str | None:
    return next((name for name in WANTED if value_of(score, name) is not None), None)
