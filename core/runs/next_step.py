"""The training step that follows a snapshot, taken again on a copy so that it can be looked at."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from core.checkpoints.snapshot import read_tensors
from core.data.batches import Batch, answers
from core.errors import TinySQLError
from core.evaluation.losses import model_logits
from core.language_model import LanguageModel
from core.model.sites import Sites
from core.progress import Progress
from core.runs.folder import RunFolder
from core.runs.start import again
from core.stages.words import Group
from core.training.loop import StepReport, Trainer
from core.training.optimizers import GradientDescent, gradient_of

PLAIN_RATE = 0.1  # a usual one for plain gradient descent; at AdamW's, hardly anything would move


class Example(NamedTuple):
    """One record, or window of text, in the batch. Each input's target is the next id."""

    ids: tuple[int, ...]
    places: list[int]  # of its inputs, in the batch
    losses: list[float]  # in nats. Their mean over the whole batch is the loss that is logged
    given: tuple[int, ...] = ()  # read before those, and not in the loss
    replayed: bool = False  # whether it is one of the base model's examples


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
    taught: Batch  # the targets that the gradient is taken against
    probs: Tensor  # [places, V]
    gradients: dict[str, float]  # site -> the norm of the loss's gradient there
    weights: list[WeightChange]
    losses: tuple[float, float]  # on this batch, with no dropout: before and after
    before: LanguageModel
    after: LanguageModel
    groups: list[Group]  # if the stage weighs whole answers: those to each prompt

    @property
    def nbytes(self) -> int:
        weights = self.after.model.parameters()  # a frozen one is shared, and not ours to count
        return self.probs.nbytes + 2 * sum(one.nbytes for one in weights if one.requires_grad)

    def target(self, place: int) -> Tensor:
        """[V]: what the model should have predicted there."""
        mine = self.taught.places == place
        shares = self.taught.weights[mine] / self.taught.weights[mine].sum()
        return torch.zeros_like(self.probs[0]).index_add(0, self.taught.targets[mine], shares)

    def came_and_expected(self, last: int, token: int) -> tuple[float, float]:
        """How often `token` was the target after `last`, and how often the model guessed it."""
        taught = self.taught
        weights = taught.weights * (taught.ids.flatten()[taught.places] == last)
        came = weights[taught.targets == token].sum()
        return came.item(), (weights @ self.probs[taught.places, token]).item()


class _Gradients(Sites):
    """Notes the size of the gradient at each site, as it flows back through."""

    def __init__(self) -> None:
        # Asking for the attention weights would change which kernel runs, and so the last digits.
        kept = "embed.token", "*.in", "*.mid", "*.out", "*.norm", "*.[qkv]", "*.heads", "*.pre"
        variants = "*.linear", "*.raw_?", "*.plain_?", "copy.*"
        super().__init__([*kept, "*.neurons", *variants, "logits"])
        self.norms: dict[str, float] = {}

    def found(self, name: str, value: Tensor) -> None:
        if name == "logits":
            self.seen[name] = value.detach()
        if value.requires_grad:  # or else nothing before it is trained
            value.register_hook(lambda grad: self.norms.update({name: grad.float().norm().item()}))  # type: ignore[no-untyped-call]


def next_step(
    lm: LanguageModel, run: RunFolder, progress: Progress | None = None, textbook: bool = False
) -> NextStep:
    """`lm` is one of the run's models. Nothing in the run's folder is changed."""
    lm = lm.intact
    stage = again(run)
    if progress:
        progress(0.5)
    trainer, steps = stage.trainer(torch.device("cpu")), stage.plan.steps
    exact = _restore(trainer, lm, run) and trainer.step < steps and not textbook
    batch = trainer.next_batch()
    # Records that begin alike share their targets, unless only their answers are taught.
    shares_targets = bool(batch.records) and not batch.first_taught
    counted = shares_targets or batch.counted is not None
    if textbook:
        batch = answers(batch.records, mark=()) if shares_targets else replace(batch, counted=None)
        trainer.plan = replace(trainer.plan, clip=0)
    if not exact:
        moving = [weight for weight in trainer.model.parameters() if weight.requires_grad]
        trainer.optimizers = [GradientDescent(moving, PLAIN_RATE)]
    taught, sites = batch.counted or batch, _Gradients()
    report = trainer.advance(sites, batch)
    after = replace(lm, model=trainer.model.eval(), step=trainer.step)
    log_probs = taught.spread(sites.seen["logits"].float()).log_softmax(-1)
    losses = [batch.cross_entropy(model_logits(model)(batch)) for model in (lm, after)]
    clip = trainer.plan.clip
    return NextStep(
        trainer.step,
        exact,
        trainer.step > steps,
        counted,
        report,
        report.lr if exact else PLAIN_RATE,
        min(1.0, clip / report.grad_norm) if clip and report.grad_norm else 1.0,
        _examples(
            batch, log_probs, {example.ids for example in stage.dataset.extras.get("replayed", ())}
        ),
        taught,
        log_probs.exp(),
        sites.norms,
        _weight_changes(trainer, lm),
        (losses[0].item(), losses[1].item()),
        lm,
        after,
        stage.groups(batch, lm, after),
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


def _examples(batch: Batch, log_probs: Tensor, old: set[tuple[int, ...]]) -> list[Example]:
    nats = -log_probs[batch.places, batch.targets] * batch.weights
    totals = [torch.bincount(batch.places, values) for values in (nats, batch.weights)]
    losses = (totals[0] / totals[1]).tolist()
    examples = []
    for row, (ids, places) in enumerate(batch.unpacked()):
        skipped = batch.first_taught[row] - 1 if batch.first_taught else 0
        taught = places[skipped:]
        examples.append(
            Example(ids[skipped:], taught, [losses[at] for at in taught], ids[:skipped], ids in old)
        )
    return examples


def _weight_changes(trainer: Trainer, lm: LanguageModel) -> list[WeightChange]:
    rules = {id(w): type(one).__name__ for one in trainer.optimizers for w in one.weights}
    old, changes = lm.model.state_dict(), []
    for name, weights in trainer.model.named_parameters():
        if not weights.requires_grad:
            continue
        gradient = gradient_of(weights)
        where = tuple(map(int, torch.unravel_index(gradient.abs().argmax(), gradient.shape)))
        numbers = (tensor[where].item() for tensor in (old[name], gradient, weights))
        changes.append(WeightChange(name, where, *numbers, rules[id(weights)]))  # type: ignore[call-arg, arg-type]
    return changes
