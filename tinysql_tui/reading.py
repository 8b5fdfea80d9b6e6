"""Running the model on a subject. Importing this loads torch, so only the lab's threads do."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

import core
from core.analysis.choices import Choices, choices
from core.analysis.scoring import Scores, score_model
from core.data.language import Language
from core.errors import TinySQLError
from core.language_model import LanguageModel
from core.model.knockout import Knockout
from core.model.sampling import distribution
from core.progress import Progress
from core.trace import Trace
from tinysql_tui.subject import Input, ModelRef

ALL_THREADS = torch.get_num_threads()
LARGE = 10_000_000  # parameters; below this, one thread is as quick and spares the trainer a core

for _name in core.__all__:  # load them all here, so that no view does on the screen's thread
    getattr(core, _name)


@dataclass(frozen=True, eq=False)
class Reading:
    """Positions in the trace count from `start`, since a long text slides past the context."""

    input: Input
    lm: LanguageModel  # with the knock-outs in force
    start: int
    trace: Trace
    choices: Choices
    others: dict[str, list[float]]  # "before" and "pinned": as they would be drawn, by token id
    kinds: dict[str, NDArray[np.int64]]  # the vocabulary's ids, by kind
    pinned: LanguageModel | None
    pin_problem: str | None

    @property
    def at(self) -> int:
        """The cursor's place in the trace."""
        return self.input.cursor - self.start

    @property
    def prompt(self) -> tuple[int, ...]:
        """What the model has read when it stands at the cursor."""
        return self.input.tokens[self.start : self.input.cursor + 1]

    @property
    def finished(self) -> bool:
        return self.prompt[-1] == self.lm.language.tokenizer.stop


def read(
    given: Input, intact: LanguageModel, other: LanguageModel | TinySQLError | None = None
) -> Reading:
    """`other` is the pinned model, or the reason that it would not open."""
    use_threads_for(intact)
    if not given.tokens:
        given = given._replace(tokens=tuple(intact.encode("")))
    context = intact.config.context
    start = max(0, given.cursor + 1 - context)
    window, at = given.tokens[start : start + context], given.cursor - start
    lm = _altered(intact, given.knockouts)
    trace = _trace(lm, window)
    others, pinned, problem = {}, None, None
    if given.knockouts:
        others["before"] = _trace(intact, window).logits[at]
    if isinstance(other, TinySQLError):
        problem = str(other)
    elif pinned := other:
        try:
            others["pinned"] = _in_our_vocabulary(pinned, lm, window[: at + 1])
        except TinySQLError as error:
            problem = str(error)
    chosen = choices(lm.language, window[: at + 1], trace.logits[at], given.sampling)
    drawn = {name: distribution(logits, given.sampling).tolist() for name, logits in others.items()}
    return Reading(given, lm, start, trace, chosen, drawn, _kinds(lm.language), pinned, problem)


def use_threads_for(lm: LanguageModel) -> None:
    torch.set_num_threads(ALL_THREADS if lm.config.parameters > LARGE else 1)


def before_and_after(lm: LanguageModel, progress: Progress) -> tuple[Scores, Scores]:
    before = score_model(replace(lm, knockouts=()))
    progress(0.5)
    return before, score_model(lm)


def load(ref: ModelRef, progress: Progress) -> LanguageModel:
    torch.set_num_threads(1)  # reading a file must not take the trainer's cores
    return core.load(ref.checkpoint, ref.step, progress=progress)


@lru_cache(maxsize=2)
def _altered(lm: LanguageModel, knockouts: tuple[Knockout, ...]) -> LanguageModel:
    return replace(lm, knockouts=knockouts) if knockouts else lm


@lru_cache(maxsize=3)
def _trace(lm: LanguageModel, ids: tuple[int, ...]) -> Trace:
    trace = lm.trace(ids)
    trace.surprise  # noqa: B018 (worked out here, off the screen's thread)
    return trace


@lru_cache(maxsize=2)
def _kinds(language: Language) -> dict[str, NDArray[np.int64]]:
    return {kind: np.array(ids) for kind, ids in language.groups.items()}


@lru_cache(maxsize=2)
def _in_our_vocabulary(pinned: LanguageModel, lm: LanguageModel, ids: tuple[int, ...]) -> Tensor:
    """The pinned model's logits for the token after `ids`."""
    if pinned.vocabulary == lm.vocabulary:
        return pinned.next_probs(ids).log()
    theirs = pinned.language.tokenizer.ids
    if set(theirs) != set(lm.vocabulary):
        raise TinySQLError("its vocabulary differs, so only the curves are compared")
    probs = pinned.next_probs([theirs[lm.vocabulary[index]] for index in ids])
    return probs[[theirs[token] for token in lm.vocabulary]].log()
