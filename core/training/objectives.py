"""What training tries to make small. The loop asks for a batch and its loss, and no more."""

import random
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from core.data.batches import Batch, CountedRecords, answers, pack_examples, random_windows
from core.data.corpus import Corpus, Example, Stream
from core.data.counted_text import CountedText
from core.data.tokenizers import Ids
from core.model.config import LARGE
from core.model.sites import Sites
from core.model.transformer import Transformer
from core.training.plan import Plan
from core.training.tries import Judge, Prompts, Tries, write

Measures = dict[str, float]  # what a step reports. One of them is `loss`


class Drawn(NamedTuple):
    batch: Batch  # with the tokens that really came next
    targets: Batch  # the same, with the targets that the gradient is taken against
    tries: Tries | None = None  # if the model wrote the batch itself


class Objective(ABC):
    spares_logits = False  # whether they may be worked out only where there is a target

    @abstractmethod
    def draw(self, step: int, rng: random.Random) -> Drawn: ...

    def loss(self, model: Transformer, drawn: Drawn, sites: Sites) -> tuple[Tensor, Measures]:
        """The number to lessen, and the one to report: the surprise at what really came."""
        device = model.token_embedding.device
        targets = drawn.targets.to(device)
        only = targets.wanted if self.spares_logits and model.config.spares_logits else None
        logits = model(
            targets.ids,
            targets.positions,
            targets.visible,
            site=sites,
            last=targets.last,
            only=only,
        )
        loss = targets.cross_entropy(logits)
        if drawn.targets is drawn.batch:
            return loss, {"loss": loss.item()}
        return loss, {"loss": drawn.batch.to(device).cross_entropy(logits.detach()).item()}


class NextToken(Objective):
    """Random windows of a stream, in which each token's target is the one after it."""

    def __init__(self, stream: Stream, count: int, length: int) -> None:
        self.stream, self.count, self.length = stream, count, length

    def draw(self, step: int, rng: random.Random) -> Drawn:
        batch = random_windows(self.stream, self.count, self.length, rng)
        return Drawn(batch, batch)


class NextCharacter(NextToken):
    """The same for text, with counted targets at first, which give way to the real ones."""

    HANDOVER_STEPS = 800

    def __init__(self, stream: Stream, count: int, length: int, vocab_size: int) -> None:
        super().__init__(stream, count, length)
        self._counts = CountedText(stream, vocab_size)

    def draw(self, step: int, rng: random.Random) -> Drawn:
        batch = super().draw(step, rng).batch
        share = 1 - step / self.HANDOVER_STEPS
        return Drawn(batch, self._counts.blend(batch, share) if share > 0 else batch)


class NextInRecord(Objective):
    """Whole records, in which a target is how often each token followed in the corpus."""

    def __init__(self, records: Sequence[Ids], count: int) -> None:
        self._records, self.count = CountedRecords(records), count

    def draw(self, step: int, rng: random.Random) -> Drawn:
        batch = self._records.batch(self.count, rng)
        return Drawn(batch, batch)


class AnswerOnly(Objective):
    """Questions and their answers. A question is read, but only its answer is in the loss."""

    def __init__(self, records: Sequence[Ids], count: int, mark: Ids, bands: int) -> None:
        self.records, self.count, self.mark, self.bands = records, count, mark, bands

    def draw(self, step: int, rng: random.Random) -> Drawn:
        drawn = rng.choices(self.records, k=self.count)
        if self.bands > 1:  # from one random band of lengths, so that little is padding
            drawn += rng.choices(self.records, k=(self.bands - 1) * self.count)
            first = rng.randrange(self.bands) * self.count
            drawn = sorted(drawn, key=len)[first : first + self.count]
        batch = answers(drawn, self.mark)
        return Drawn(batch, batch)


class NewAndOld(Objective):
    """For training further: examples of the new data, with a share of the first model's own."""

    spares_logits = True
    # Strides of this share of the data never land in one place twice, and soon reach all parts.
    GOLDEN = (5**0.5 - 1) / 2

    def __init__(self, corpus: Corpus, plan: Plan, window: int, old: Sequence[Example]) -> None:
        self.corpus, self.count, self.window, self.old = corpus, plan.batch, window, old
        self._replayed = plan.replay * plan.batch  # a step, on average
        self._start = random.Random(plan.seed).random()
        self._wide = plan.config.parameters > LARGE  # attention then costs less than padding

    def draw(self, step: int, rng: random.Random) -> Drawn:
        replayed = [round(steps * self._replayed) for steps in (step - 1, step)]
        numbers = range((step - 1) * self.count - replayed[0], step * self.count - replayed[1])
        places = [(self._start + number * self.GOLDEN) % 1 for number in numbers]
        new = [self.corpus.example(place, self.window) for place in places]
        batch = pack_examples(new + rng.choices(self.old, k=self.count - len(new)), self._wide)
        return Drawn(batch, batch)


class Reward(Objective):
    """No answer is shown. The model tries each prompt several times, and its better tries are made
    likelier. That maximises E[reward] − β·KL(model ‖ first model).
    """

    def __init__(
        self, model: Transformer, first: Transformer, prompts: Prompts, judge: Judge, plan: Plan
    ) -> None:
        self.model, self.first, self.prompts, self.judge = model, first, prompts, judge
        self.count, self.group, self.beta = plan.batch, plan.group, plan.beta

    def draw(self, step: int, rng: random.Random) -> Drawn:
        asked = self.prompts.draw(self.count, rng)
        written = write(self.model, asked, self.group, self.prompts, rng.getrandbits(63))
        tries = Tries(written, self.model)
        return Drawn(tries.batch, tries.batch, tries)

    def loss(self, model: Transformer, drawn: Drawn, sites: Sites) -> tuple[Tensor, Measures]:
        assert drawn.tries
        log_probs = drawn.tries.log_probs(model, sites)
        rewards, drifts, advantages = self.marks(drawn.tries, log_probs)
        # Every step has new tries, so this does not fall. Only its gradient means anything.
        loss = -(advantages * log_probs).mean()
        measures = {"loss": loss, "reward": rewards.mean(), "distance": drifts.mean()}
        return loss, {name: value.item() for name, value in measures.items()}

    @torch.no_grad()
    def marks(self, tries: Tries, log_probs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For each try: its reward, how much likelier it has become, and its advantage."""
        rewards = torch.tensor(self.judge(tries.examples))
        drifts = log_probs - tries.log_probs(self.first)  # on average, the KL
        scores = (rewards - self.beta * drifts).view(-1, self.group)
        # GRPO would now divide by the group's spread. That has the effect of a smaller β.
        advantages = scores - scores.mean(1, keepdim=True)
        return rewards, drifts, advantages.flatten()
