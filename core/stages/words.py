"""What a stage hands to whoever shows it: its measures, and what it has to say of a log."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from core.tasks.sql.checks import TITLES, Fetched
from core.training.plan import Plan

Point = dict[str, Any]  # a line of the log: a step, and named numbers
# In a log, but no measure of the model.
BOOKKEEPING = {
    "kind",
    "step",
    "seconds",
    "samples",
    "habit",
    "val_tokens",
    "val_error",
    "kl_queries",
}
BOOKKEEPING |= {"loss", "train_loss", "lr", "grad_norm", "layer_grad_norms", "tokens", "old_sample"}


class Measure(NamedTuple):
    title: str
    winner: str = ""  # what to say of the run that does best by it
    higher_is_better: bool = False
    is_share: bool = False
    note: str = ""  # for someone who has not met it


SHARES = {
    "executes": "runs in SQLite",
    **TITLES,
    "in_grammar": "in the grammar",
    "novel": "novel",
    "exact_seen": "exact, seen",
    "exact": "exact, unseen",
    "rows_match": "right rows, unseen",
}
COMMON = {
    "kl": Measure("gap to perfect (KL)", "has the smallest gap to perfect"),
    "val_loss": Measure("validation loss", "has the lowest validation loss"),
    "bits_per_byte": Measure("bits per byte", "has the fewest bits per byte"),
    "window_loss": Measure("window loss"),
    "held_out": Measure("held out, right", "gets most of what was held out", True, is_share=True),
    **{name: Measure(title, is_share=True) for name, title in SHARES.items()},
    "pass_at_1": Measure("right at the first try", is_share=True),
    "pass_at_16": Measure(
        "right within 16 tries",
        is_share=True,
        note="Tries are drawn at temperature 1, on unseen questions.",
    ),
}


class Log(NamedTuple):
    """A run so far."""

    plan: Plan
    scores: Sequence[Point]
    bigram_loss: float | None = None
    floor: float | None = None
    optimum: float | None = None  # the best that the stage's goal can be
    steps: Sequence[Point] = ()
    vocabulary: int = 0


class Line(NamedTuple):
    """Across a plot."""

    value: float
    label: str
    is_best: bool


class Remark(NamedTuple):
    text: str
    is_warning: bool = False


class Answer(NamedTuple):
    """One of several to a prompt, in a step that weighs whole answers against each other."""

    text: str
    times: int  # that its group holds it
    fetched: Fetched | None
    numbers: dict[str, float]  # that the stage works out. The last pushes it up or down
    before: float  # its probability
    after: float

    @property
    def push(self) -> float:
        return [*self.numbers.values()][-1]


class Group(NamedTuple):
    prompt: str  # empty if the model is asked no questions
    answers: list[Answer]  # the one that is pushed up most comes first
    teaches: bool  # False if its judge could not tell them apart


def value_of(point: Point, name: str) -> float | None:
    """A number, or a share as its fraction. None if there is neither."""
    value = point.get(name)
    if isinstance(value, list | tuple):
        return value[0] / value[1] if len(value) == 2 and value[1] else None
    return value if isinstance(value, int | float) else None
