"""The one thing that every pane is a view of. A key makes a new subject from the old."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from core.model.config import ModelConfig
from core.model.parts import MODES, Knockout, Mode, Part
from core.model.sampling_options import Sampling
from tinysql_tui.inference.request import ModelRef, Push, Request

TRAINING, NEXT_TOKEN, ATTENTION, INSIDE = range(4)
NOTCHES: dict[str, Sequence[Any]] = {
    "temperature": (0.0, 0.2, 0.4, 0.6, 0.8, 1.0, 1.2, 1.5, 2.0, 3.0, 5.0),
    "top_k": (1, 2, 3, 5, 10, 20, 50, 0),
    "top_p": (0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99, 1.0),
}


@dataclass(frozen=True)
class LocalState:
    """What only one view needs. It defines a subclass, whose values the subject keeps."""

    @classmethod
    def of(cls, subject: "Subject") -> Self:
        return next((one for one in subject.local if isinstance(one, cls)), cls())

    @classmethod
    def put(cls, subject: "Subject", **changes: Any) -> "Subject":
        others = (one for one in subject.local if not isinstance(one, cls))
        return subject.keeping([*others, replace(cls.of(subject), **changes)])

    def after_showing(self, pane: int) -> "LocalState":
        """What is left of it once a view is opened in that pane."""
        return self

    def on_another_model(self) -> "LocalState":
        return self


@dataclass(frozen=True)
class Subject:
    model: ModelRef
    tokens: tuple[int, ...] = ()  # empty until the model's tokenizer has loaded
    question: str | None = None  # as it was typed, where the model takes free wording
    cursor: int = 0
    highlight: int | None = None  # a candidate for the next token; None is the obvious one
    key: int | None = None  # a position the cursor attends to; None is the strongest
    layer: int = 0
    head: int = 0
    mean: bool = False
    sampling: Sampling = Sampling(temperature=1.0)  # noqa: RUF009 (frozen)
    seed: int = 0
    draws: int = 0
    knockouts: tuple[Knockout, ...] = ()
    knockout_mode: Mode = "zero"
    push: Push | None = None
    pinned: ModelRef | None = None
    compared: tuple[str, ...] = ()  # run folders
    rival: int | None = None  # None is the other prompt's answer, or else the runner-up
    other: tuple[int, ...] | None = None  # a prompt to compare with; None has one suggested
    # How it is shown.
    pane: int = TRAINING
    lower_pane: int = ATTENTION  # Attention and Inside share a place on a wide screen
    views: tuple[str, ...] = ("loss", "bars", "tokens", "forward")
    rescaled: tuple[str, ...] = ()  # a view's name, once for each step away from its first scale
    zoomed: bool = False
    scroll: int = 0
    row: int | None = None  # chosen in a list; None is its answer
    unfolded: bool = False  # whether a view shows the detail that enter opens
    local: frozenset[LocalState] = frozenset()

    @property
    def request(self) -> Request:
        return Request(
            self.model,
            self.tokens,
            self.cursor,
            self.sampling,
            self.knockouts,
            self.pinned,
            self.push,
        )

    @property
    def view(self) -> str:
        return self.views[self.pane]

    def but(self, **changes: Any) -> "Subject":
        return replace(self, **changes)

    def keeping(self, local: Iterable[LocalState]) -> "Subject":
        """Defaults are left out, so that subjects which draw alike are equal."""
        return replace(self, local=frozenset(one for one in local if one != type(one)()))

    def with_tokens(self, tokens: Sequence[int]) -> "Subject":
        """Another prompt altogether."""
        return replace(self, question=None).rewritten(tokens)

    def rewritten(self, tokens: Sequence[int]) -> "Subject":
        """The same question, with more or less of an answer."""
        return replace(self, tokens=tuple(tokens), other=None, rival=None).at(len(tokens) - 1)

    def at(self, cursor: int) -> "Subject":
        cursor = max(0, min(cursor, len(self.tokens) - 1))
        return replace(self, cursor=cursor, highlight=None, key=None, scroll=0, row=None)

    def written(self, token: int) -> "Subject":
        """In mid-sequence this branches: what came after the cursor goes."""
        return self.rewritten((*self.tokens[: self.cursor + 1], token))

    def taken_back(self) -> "Subject":
        return self.rewritten(self.tokens[: max(1, self.cursor)])

    def on_head(self, layer: int, head: int) -> "Subject":
        return replace(self, layer=layer, head=head, mean=False)

    def moved_head(self, config: ModelConfig, layers: int, heads: int) -> "Subject":
        layer = (self.layer + layers) % (config.layers + config.copy_head)
        mean = self.mean and not heads
        return replace(self, layer=layer, head=(self.head + heads) % config.heads, mean=mean)

    def tuned(self, name: str, notches: int) -> "Subject":
        """Move one sampling setting along its notches."""
        values = NOTCHES[name]
        now = getattr(self.sampling, name)  # a lesson may have set it between two
        at = min(range(len(values)), key=lambda place: abs(values[place] - now)) + notches
        changed = {name: values[max(0, min(at, len(values) - 1))]}
        return replace(self, sampling=replace(self.sampling, **changed))

    def toggled(self, parts: Sequence[Part]) -> "Subject":
        """Switch these parts off or, if they all are, on again."""
        others = tuple(off for off in self.knockouts if off.part not in parts)
        if len(others) + len(parts) == len(self.knockouts):
            return replace(self, knockouts=others)
        return replace(self, knockouts=(*others, *(part.off(self.knockout_mode) for part in parts)))

    def with_other_mode(self) -> "Subject":
        mode = MODES[(MODES.index(self.knockout_mode) + 1) % len(MODES)]
        knockouts = tuple(off.part.off(mode) for off in self.knockouts)
        return replace(self, knockout_mode=mode, knockouts=knockouts)

    def at_snapshot(self, step: int | None) -> "Subject":
        return replace(self, model=self.model._replace(step=step))

    def on_model(self, checkpoint: str) -> "Subject":
        """Another model: its tokens and heads are not this one's."""
        fresh = replace(self, model=ModelRef(checkpoint), knockouts=(), push=None)
        fresh = fresh.keeping(one.on_another_model() for one in self.local)
        return fresh.on_head(0, 0).with_tokens(())

    def focused(self, pane: int) -> "Subject":
        lower = pane if pane >= ATTENTION else self.lower_pane
        moved = replace(self, pane=pane, lower_pane=lower)
        return moved if pane == self.pane else replace(moved, scroll=0, row=None)

    def with_other_fold(self) -> "Subject":
        return replace(self, unfolded=not self.unfolded, scroll=0)

    def showing(self, pane: int, view: str) -> "Subject":
        views = (*self.views[:pane], view, *self.views[pane + 1 :])
        shown = replace(self.focused(pane), views=views, scroll=0, row=None, unfolded=False)
        return shown.keeping(one.after_showing(pane) for one in self.local)
