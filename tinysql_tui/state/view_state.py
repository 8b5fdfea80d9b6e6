"""What a view may look at: the subject, the run, and the model's answers about them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar, cast

from core.errors import TinySQLError
from core.errors import Unavailable as Unavailable
from core.model.parts import Part
from core.progress import Progress
from tinysql_tui.inference.jobs import Jobs, Pending
from tinysql_tui.state.followed_run import FollowedRun
from tinysql_tui.state.subject import Subject
from tinysql_tui.text.printable import token_label
from tinysql_tui.text.wording import head_name, in_prose

if TYPE_CHECKING:
    from core.evaluation.scores import Scores
    from core.language_model import LanguageModel
    from tinysql_tui.inference.prediction import Prediction

Answer = TypeVar("Answer")
LOADING = "Loading the model"


class Code(NamedTuple):
    """A function of the plain GPT."""

    title: str
    lines: list[str]
    marked: str  # the lines that hold this are the ones to read


class Page(NamedTuple):
    """What a lesson has to say just now."""

    heading: str
    text: str
    onward: str  # what its key will do
    code: Code | None = None


class Guide(Protocol):
    """A lesson that is being played."""

    @property
    def wants_a_run(self) -> bool:
        """Whether starting one is the learner's task, and so is no reason to leave."""

    def go(self, places: int) -> None: ...

    def take_exercise(self) -> list[str] | None: ...

    def asking(self, state: ViewState) -> tuple[str, list[str]] | None: ...

    def answer(self, text: str, state: ViewState) -> None: ...

    def leave(self) -> None: ...

    def follow(self, state: ViewState) -> Subject: ...

    def page(self, state: ViewState) -> Page: ...


class Footer(NamedTuple):
    notice: str
    playing: bool
    guide: Guide | None
    offering_guide: bool
    term: str | None  # the one that is being explained
    listing_views: bool


class _Measured(NamedTuple):
    answer: Any
    step: int | None

    @property
    def nbytes(self) -> int:
        return getattr(self.answer, "nbytes", 0)


@dataclass
class ViewState:
    subject: Subject
    run: FollowedRun
    pinned: FollowedRun | None
    compared: list[FollowedRun]
    jobs: Jobs
    footer: Footer
    latest: (
        Prediction | Pending | TinySQLError
    )  # perhaps for an earlier subject, while a model runs
    waiting: Pending | None = None  # set while `latest` is behind the subject
    measured_at: int | None = None  # the step of an answer that training has since passed
    exporting: bool = False

    @property
    def ready(self) -> bool:
        return not isinstance(self.latest, Exception)

    @property
    def prediction(self) -> Prediction:
        if isinstance(self.latest, Exception):
            raise self.latest.with_traceback(None)
        return self.latest

    @property
    def lm(self) -> LanguageModel:
        return self.prediction.lm

    def require_model(self) -> None:
        """Raises unless the model, and with it torch, has loaded."""
        if isinstance(self.latest, Exception):
            raise self.latest.with_traceback(None)

    @property
    def withholding(self) -> bool:
        """An export is handed round, so it holds none of the user's rows or pairs."""
        source = self.lm.task.source if self.exporting else None
        return bool(source and (source.pairs or source.db))

    def label(self, token: int) -> str:
        return token_label(self.lm.vocabulary[token])

    def word(self, token: int) -> str:
        """A token, to go in a sentence."""
        return in_prose(self.label(token))

    @cached_property
    def labels(self) -> list[str]:
        """Of the tokens that the model has read."""
        return [token_label(token) for token in self.prediction.tokens]

    @property
    def written_next(self) -> int | None:
        request = self.prediction.request
        return (
            request.tokens[request.cursor + 1] if request.cursor + 1 < len(request.tokens) else None
        )

    @cached_property
    def highlight(self) -> int:
        """The token chosen, or else the one written next, or else the likeliest."""
        candidates = (
            self.subject.highlight,
            self.written_next,
            int(self.prediction.choices.order[0]),
        )
        return next(token for token in candidates if token is not None)

    @property
    def head(self) -> tuple[int, int | None]:
        """(layer, head), where a head of None is the layer's mean."""
        layer = self.subject.layer
        if layer == self.lm.config.layers:
            return layer, 0
        return layer, None if self.subject.mean else self.subject.head

    @property
    def head_name(self) -> str:
        return head_name(self.lm.config, *self.head)

    @cached_property
    def other(self) -> tuple[int, ...] | None:
        """The user's other prompt, or else a telling one, if there is one."""
        from core.analysis.circuits.contrast import other_prompt

        prompt, other = self.prediction.prompt, self.subject.other
        if other and len(other) != len(prompt):
            raise Unavailable(
                f"Your other prompt has {len(other)} tokens, and this one has {len(prompt)} up to"
                " the cursor. They must be alike in length: press d to change or empty it."
            )
        if other:
            return other
        rival = self.subject.rival
        arguments = prompt, self.highlight, None if rival == self.highlight else rival
        found = self.ask(
            "Choosing another prompt", other_prompt, *arguments, slow=True, intact=True
        )
        return tuple(found) if found else None

    @cached_property
    def rival(self) -> int:
        from core.analysis.circuits.contrast import rival_for

        if (rival := self.subject.rival) is not None and rival != self.highlight:
            return rival
        arguments = self.prediction.prompt, self.highlight, self.other
        return self.ask("Choosing a rival", rival_for, *arguments, intact=True)

    def is_part_off(self, part: Part) -> bool:
        return any(off.part == part for off in self.prediction.request.knockouts)

    def is_off(self, layer: int, head: int | None) -> bool:
        heads = range(self.lm.config.heads) if head is None else [head]
        return all(self.is_part_off(Part(layer, head)) for head in heads)

    def attention(self, at: int, head: tuple[int, int | None] | None = None) -> list[float]:
        """From this position to each one so far, in the selected head unless another is given."""
        layer, index = head or self.head
        rows = self.prediction.reading.attention[at][layer]
        return (rows.mean(0) if index is None else rows[index]).tolist()

    def looks_ahead(self, at: int) -> list[float]:
        """The same, to each later position. It is empty unless the model's mask is faulty."""
        if (ahead := self.prediction.reading.ahead.get(at)) is None:
            return []
        layer, index = self.head
        return (ahead[layer].mean(0) if index is None else ahead[layer, index]).tolist()

    @property
    def base_is_pinned(self) -> bool:
        """Whether the pinned model is the one that this run started from."""
        return bool(self.subject.pinned) and self.subject.pinned == self.run.base_model

    @property
    def pin_label(self) -> str:
        """With a part switched off, "before" is taken: it means with that part on."""
        if not self.base_is_pinned:
            return "pinned"
        return "base model" if self.subject.request.altered else "before"

    def pinned_attention(self, at: int) -> list[float] | None:
        """As `attention`, in the pinned model, if that has the same heads and tokens."""
        if not (reading := self.prediction.pinned_reading):
            return None
        layer, index = self.head
        rows = reading.attention[at][layer]
        return (rows.mean(0) if index is None else rows[index]).tolist()

    @cached_property
    def weights(self) -> list[float]:
        """What the cursor's token attends to."""
        return self.attention(self.prediction.at)

    @property
    def key(self) -> int:
        """The position chosen, or else the one attended to most."""
        if self.subject.key is None:
            return self.weights.index(max(self.weights))
        return min(self.subject.key, self.prediction.at)

    @property
    def here(self) -> str:
        """The cursor's token, to go in a sentence."""
        return in_prose(self.labels[self.prediction.at])

    @property
    def racing(self) -> bool:
        """Whether the model on screen is being trained at full speed."""
        running = self.run.status.state == "running" and not self.run.control.pace
        return running and self.prediction.request.model.step is None

    def rescored(self) -> tuple[Scores, Scores] | None:
        """Samples from the intact model and the altered one, if there is a way to judge them."""
        if not (self.ready and self.subject.request.altered and self.prediction.request.altered):
            return None
        if not (self.lm.task.grammar or self.lm.task.mark) and self.lm.task.cannot_execute:
            return None
        from tinysql_tui.inference.prediction import before_and_after

        return self.ask("scoring it again", before_and_after, slow=True)

    def ask(
        self,
        doing: str,
        analysis: Callable[..., Answer],
        *arguments: Hashable,
        slow: bool = False,
        whole_run: bool = False,
        intact: bool = False,
        **options: Hashable,
    ) -> Answer:
        """`analysis(lm, *arguments)`, off this thread. A `slow` one is given `progress` too."""
        if self.waiting and self.waiting.doing == LOADING:  # `lm` may be another run's
            raise Pending(LOADING)
        lm, request, run = self.lm, self.prediction.request, self.run
        lm, changes = (lm.intact, ((), None)) if intact else (lm, (request.knockouts, request.push))
        model = request.model.checkpoint if whole_run else request.model
        # At full speed, redo slow work only at each snapshot, or it would starve the trainer.
        version = len(run.snapshots) if whole_run or (slow and self.racing) else (lm.step,)

        def work(progress: Progress) -> Any:
            from tinysql_tui.inference.prediction import use_threads_for

            use_threads_for(lm)
            reporting = {"progress": progress} if slow else {}
            found = analysis(lm, *arguments, **options, **reporting)
            if isinstance(found, Iterator):  # of drafts, the last of which is the answer
                return (_Measured(draft, lm.step) for draft in found)
            return _Measured(found, lm.step)

        question = analysis, model, run.identity, changes, arguments, tuple(options.items())
        try:
            measured = self.jobs.ask("slow" if slow else "quick", doing, question, version, work)
        except Pending as pending:
            pending.reads_prompt = self.prediction.prompt in arguments
            raise
        if measured.step != lm.step and slow and not whole_run:
            self.measured_at = measured.step
        return cast(Answer, measured.answer)
