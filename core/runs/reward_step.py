"""What one step of a reward run tried, and what became of each try."""

from collections import Counter
from typing import NamedTuple

import torch

from core.language_model import LanguageModel
from core.runs.rewarding import Rewarding
from core.tasks.sql.checks import Fetched
from core.training.loop import Trainer
from core.training.objectives import Reward
from core.training.tries import Tries


class Try(NamedTuple):
    answer: str
    times: int  # that the group holds it
    fetched: Fetched | None
    reward: float
    penalty: float  # β times the log of how much likelier it has become than in the first model
    advantage: float
    before: float  # its probability
    after: float


class Group(NamedTuple):
    prompt: str  # empty if the model is asked no questions
    tries: list[Try]  # the best first

    @property
    def alike(self) -> bool:
        return len({one.reward for one in self.tries}) == 1

    @property
    def mean(self) -> float:
        """Of the rewards, less their penalties."""
        return self.tries[0].reward - self.tries[0].penalty - self.tries[0].advantage


@torch.no_grad()
def groups_of(
    tries: Tries, trainer: Trainer, rewarding: Rewarding, before: LanguageModel
) -> list[Group]:
    """The trainer has just taken the step."""
    objective, marker, task = trainer.objective, rewarding.marker, before.task
    assert isinstance(objective, Reward)
    objective.first.eval()  # in full precision, as the others now are
    old, new = tries.log_probs(before.model), tries.log_probs(trainer.model)
    rewards, drifts, advantages = objective.marks(tries, old)
    columns = rewards, objective.beta * drifts, advantages, old.double().exp(), new.double().exp()
    numbers = list(zip(*(column.tolist() for column in columns), strict=True))
    groups = []
    for start in range(0, len(tries.examples), objective.group):
        some = tries.examples[start : start + objective.group]
        found = [
            Try(
                marker.text(one),
                times,
                None if task.cannot_execute else marker.fetched([one])[0],
                *numbers[start + some.index(one)],
            )
            for one, times in Counter(some).items()
        ]
        prompt = task.tokenizer.question_in(some[0].ids[: some[0].first]) if task.mark else ""
        groups.append(Group(prompt, sorted(found, key=lambda one: -one.advantage)))
    return groups
