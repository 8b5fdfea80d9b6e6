"""The training step that follows a snapshot, taken again on a copy so that it can be looked at."""

import random
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from core.checkpoints.snapshot import read_tensors
from core.data.batches import Batch, answers
from core.errors import TinySQLError
from core.language_model import LanguageModel
from core.model.sites import Sites
from core.progress import Progress
from core.runs.folder import RunFolder
from core.tasks.loading import reload_dataset
from core.runs.start import new_trainer
from core.training.objectives import Drawn, NextInRecord, Objective
from core.training.loop import StepReport, Trainer
from core.training.optimizers import GradientDescent, gradient_of

PLAIN_RATE = 0.1  # a usual one for plain gradient descent; at AdamW's, hardly anything would move
_dataset = lru_cache(maxsize=1)(reload_dataset)


class Example(NamedTuple):
    """One record, or window of text, in the batch. Each input's target is the next id."""

    ids: tuple[int, ...]
    places: list[int]  # of its inputs, in the batch
    losses: list[float]  # in nats. Their mean over the whole batch is the loss that is logged


class WeightChange(NamedTuple):
    name: str
    where: tuple[int, ...]  # the weight in this tensor with the largest gradient
    before: float
    gradient: float  # after clipping
    after: float
    rule: str


@dataclass(frozen=True, eq=False)
class NextStep:
    number: int
    exact: bool  # whether it is the trainer's own, or a plain gradient step in its place
    ended: bool  # whether the run stopped short of it
    counted: bool  # whether the real recipe shares each target among the tokens that can follow
    report: StepReport
    rate: float
    clipped_by: float
    examples: list[Example]
    lesson: Batch  # the targets that the gradient is taken against
    probs: Tensor  # [places, V]
    gradients: dict[str, float]  # site -> the norm of the loss's gradient there
    weights: list[WeightChange]
    losses: tuple[float, float]  # on this batch, with no dropout: before and after
    before: LanguageModel
    after: LanguageModel

    @property
    def nbytes(self) -> int:
        return self.probs.nbytes + 2 * self.after.nbytes

    def target(self, place: int) -> Tensor:
        """[V]: what the model should have predicted there."""
        mine = self.lesson.places == place
        shares = self.lesson.weights[mine] / self.lesson.weights[mine].sum()
        return torch.zeros_like(self.probs[0]).index_add(0, self.lesson.targets[mine], shares)

    def came_and_expected(self, last: int, token: int) -> tuple[float, float]:
        """How often `token` was the target after `last`, and how often the model guessed it."""
        lesson = self.lesson
        weights = lesson.weights * (lesson.ids.flatten()[lesson.places] == last)
        came = weights[lesson.targets == token].sum()
        return came.item(), (weights @ self.probs[lesson.places, token]).item()


class _Textbook(Objective):
    """It reads the same examples, and each target is the one token that came next."""

    def __init__(self, real: Objective) -> None:
        self._real, self.spares_logits = real, real.spares_logits

    def draw(self, step: int, rng: random.Random) -> Drawn:
        batch, _ = self._real.draw(step, rng)
        if isinstance(self._real, NextInRecord):  # records that begin alike share their targets
            batch = answers(batch.records, mark=batch.records[0][0])
        return Drawn(batch, batch)


class _Gradients(Sites):
    """Notes the size of the gradient at each site, as it flows back through."""

    def __init__(self) -> None:
        # Asking for the attention weights would change which kernel runs, and so the last digits.
        kept = "embed.token", "*.in", "*.mid", "*.out", "*.norm", "*.[qkv]", "*.heads", "*.pre"
        super().__init__([*kept, "*.neurons", "*.linear", "*.plain_?", "copy.*", "logits"])
        self.norms: dict[str, float] = {}

    def found(self, name: str, value: Tensor) -> None:
        if name == "logits":
            self.seen[name] = value.detach()
        value.register_hook(lambda grad: self.norms.update({name: grad.float().norm().item()}))  # type: ignore[no-untyped-call]


def next_step(
    lm: LanguageModel, run: RunFolder, progress: Progress | None = None, textbook: bool = False
) -> NextStep:
    """`lm` is one of the run's models. Nothing in the run's folder is changed."""
    lm, settings = lm.intact, run.read_record().settings
    corpus = _dataset(lm.task, lm.config.context).corpus
    if progress:
        progress(0.5)
    plan = settings.plan(corpus.vocab_size, corpus.longest)
    trainer = new_trainer(plan, corpus, torch.device("cpu"))
    exact = _restore(trainer, lm, run) and trainer.step < plan.steps and not textbook
    real = trainer.next_batch()
    counted = isinstance(trainer.objective, NextInRecord) or real.targets is not real.batch
    if textbook:
        trainer.objective = _Textbook(trainer.objective)
        trainer.schedule = replace(trainer.schedule, clip=0)
    if not exact:
        trainer.optimizers = [GradientDescent(list(trainer.model.parameters()), PLAIN_RATE)]
    batch, lesson = trainer.next_batch()
    sites = _Gradients()
    report = trainer.advance(sites)
    after = replace(lm, model=trainer.model.eval(), step=trainer.step)
    logits = sites.seen["logits"].float()  # with no rows for the tokens before any answer
    logits = F.pad(logits, (0, 0, batch.ids.shape[1] - logits.shape[1], 0))
    log_probs = logits.flatten(0, 1).log_softmax(-1)
    losses = [
        batch.cross_entropy(model.run(batch.ids, positions=batch.positions, visible=batch.visible))
        for model in (lm, after)
    ]
    clip = trainer.schedule.clip
    return NextStep(
        trainer.step,
        exact,
        trainer.step > plan.steps,
        counted,
        report,
        report.lr if exact else PLAIN_RATE,
        min(1.0, clip / report.grad_norm) if clip and report.grad_norm else 1.0,
        _examples(batch, log_probs),
        lesson,
        log_probs.exp(),
        sites.norms,
        _weight_changes(trainer, lm),
        (losses[0].item(), losses[1].item()),
        lm,
        after,
    )


@torch.no_grad()
def _restore(trainer: Trainer, lm: LanguageModel, run: RunFolder) -> bool:
    """Whether the optimizers' memory is known too: at the start it is empty."""
    step = lm.step or 0
    with suppress(OSError, TinySQLError, KeyError):
        state, position = read_tensors(run.resume)
        if position["step"] == step:
            trainer.restore(state, step)
            return True
    trainer.restore(trainer.state() | lm.model.state_dict(), step)
    return step == 0


def _examples(batch: Batch, log_probs: Tensor) -> list[Example]:
    nats = -log_probs[batch.places, batch.targets] * batch.weights
    totals = [torch.bincount(batch.places, values) for values in (nats, batch.weights)]
    losses = (totals[0] / totals[1]).tolist()
    taught = set(batch.places.tolist())  # of a question and its answer, only the answer is
    records = [(ids, [at for at in places if at in taught]) for ids, places in batch.unpacked()]
    return [
        Example(ids[-len(places) - 1 :], places, [losses[at] for at in places])
        for ids, places in records
    ]


def _weight_changes(trainer: Trainer, lm: LanguageModel) -> list[WeightChange]:
    rules = {id(w): type(one).__name__ for one in trainer.optimizers for w in one.weights}
    old, changes = lm.model.state_dict(), []
    for name, weights in trainer.model.named_parameters():
        gradient = gradient_of(weights)
        where = tuple(map(int, torch.unravel_index(gradient.abs().argmax(), gradient.shape)))
        numbers = (tensor[where].item() for tensor in (old[name], gradient, weights))
        changes.append(WeightChange(name, where, *numbers, rules[id(weights)]))  # type: ignore[call-arg, arg-type]
    return changes
