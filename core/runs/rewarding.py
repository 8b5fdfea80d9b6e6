"""Setting a reward run up: its prompts, its judge, and whether there is anything to learn."""

from dataclasses import dataclass, replace
from functools import partial

from core.errors import TinySQLError
from core.evaluation.tries import best_reward, own_writing_of, tries_at
from core.language_model import LanguageModel
from core.model.config import LARGE
from core.runs.settings import Settings
from core.tasks.dataset import Dataset
from core.tasks.loading import limited, load_dataset, reload_dataset
from core.tasks.reward_names import earned_by
from core.tasks.rewards import Function, Marker, check_suits
from core.training.tries import Judge, Prompts

# Tries by the first model, to see whether any earns the reward: with no questions, and with.
SURVEYED, SURVEYED_QUESTIONS, SURVEYED_WHEN_LARGE, AT_EACH = 6000, 512, 64, 4


@dataclass(frozen=True, eq=False)
class Rewarding:
    name: str
    first: LanguageModel
    marker: Marker
    judge: Judge

    @classmethod
    def of(
        cls, name: str, first: LanguageModel, dataset: Dataset, function: Function | None
    ) -> "Rewarding":
        check_suits(name, dataset.task, function)
        marker = Marker(dataset)
        return cls(name, first, marker, partial(marker.rewards, name, function=function))

    @property
    def prompts(self) -> Prompts:
        ordered = sorted(self.marker.seen, key=len)
        return Prompts(ordered, self.first.task.tokenizer.ends, self.marker.longest)

    def survey(self, settings: Settings) -> float | None:
        """Refuses a reward that cannot teach. Returns the best mean there can be, if known.

        With questions it is not: that would take the first model's chance on each, exactly.
        """
        lm, asked = self.first, bool(self.first.task.mark)
        large = lm.config.parameters > LARGE
        count = SURVEYED_WHEN_LARGE if large else SURVEYED_QUESTIONS if asked else SURVEYED
        prompts = self.marker.seen[: count // AT_EACH]
        self.judge(tries_at(lm, self.marker, prompts[:1], 1, seed=0))  # a function may fail at once
        tries = tries_at(lm, self.marker, prompts, count // len(prompts), seed=0)
        rewards = self.judge(tries)
        if len(set(rewards)) == 1:
            raise TinySQLError(self._nothing_to_learn(rewards, self.marker.text(tries[0])))
        return None if asked or large else best_reward(rewards, settings.resolved().beta or 0)

    def _nothing_to_learn(self, rewards: list[float], sample: str) -> str:
        tries = f"the first model's {len(rewards):,} tries"
        if rewards[0]:
            return f"all of {tries} earn the same reward, so there is nothing to learn from it"
        return (
            f"none of {tries} is one that {earned_by(self.name)}, and a reward can only encourage"
            f" what a model sometimes does. It writes such things as: {sample[:100]!r}"
        )


def dataset_to_reward(settings: Settings, first: LanguageModel) -> Dataset | None:
    """Unless other data is named, all of the first model's own. None if it needs and has none."""
    source, own, context = settings.source, first.task.source, first.config.context
    if not (source.data or source.task or source.pairs):
        if not (own and source.db and source.db != own.db):
            return _own_dataset(first, source.records)
        source = replace(own, db=source.db, records=source.records)
    dataset = load_dataset(source, context, first=first.task.tokenizer)
    if new := dataset.corpus.vocab_size - len(first.vocabulary):
        raise TinySQLError(
            f"{settings.start} has never met {new:,} of this data's tokens, and a reward cannot"
            " teach them. Fine-tune it on the data first, with no --reward."
        )
    return dataset


def dataset_again(lm: LanguageModel) -> Dataset:
    """That of the run which `lm` is from."""
    try:
        return reload_dataset(lm.task, lm.config.context)
    except TinySQLError:
        if lm.first and lm.first.reward and lm.first.own_writing and not lm.task.mark:
            return own_writing_of(lm)
        raise


def _own_dataset(first: LanguageModel, records: int | None) -> Dataset | None:
    source = first.task.source
    task = replace(first.task, source=source and replace(source, records=None))
    try:
        dataset = reload_dataset(task, first.config.context)
    except TinySQLError:
        if task.mark:
            raise
        return None
    task = replace(task, source=source and replace(source, records=records))
    return limited(replace(dataset, task=task), records)
