"""Running the model on a subject. Importing this loads torch, so only background jobs do."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import takewhile
from operator import eq
from typing import cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

import core
import core.analysis.concepts.steering
import core.analysis.walk.cost
import core.analysis.walk.merges
import core.analysis.walk.source_lines
import core.analysis.walk.working
from core.analysis.choices import Choices, choices
from core.analysis.reading import Reading, read_on
from core.errors import TinySQLError, Unavailable
from core.evaluation.answers import score_model
from core.evaluation.scores import Scores
from core.language_model import LanguageModel
from core.model.parts import Knockout
from core.model.sampling import distribution
from core.progress import Progress
from core.tasks.task import Task
from tinysql_tui.inference.request import ModelRef, Push, Request

ALL_THREADS = torch.get_num_threads()
ANSWERS_WRITTEN = 50

# Load them all here, so that no view does on the screen's thread.
for _name in set(core.__all__) - {"train"}:
    getattr(core, _name)


@dataclass(frozen=True, eq=False)
class Prediction:
    """Positions in the reading count from `start`, since a long text slides past the context."""

    request: Request
    lm: LanguageModel  # with the knock-outs and the push in force
    start: int
    reading: Reading
    choices: Choices
    others: dict[str, list[float]]  # "before" and "pinned": as they would be drawn, by token id
    kinds: dict[str, NDArray[np.int64]]  # the vocabulary's ids, by kind
    pinned: LanguageModel | None
    pin_problem: str | None
    pinned_reading: Reading | None  # if its heads and tokens are those of `lm`

    @property
    def at(self) -> int:
        """The cursor's place in the reading."""
        return self.request.cursor - self.start

    @property
    def prompt(self) -> tuple[int, ...]:
        """What the model has read when it stands at the cursor."""
        return self.request.tokens[self.start : self.request.cursor + 1]

    @cached_property
    def tokens(self) -> list[str]:
        return [self.lm.vocabulary[index] for index in self.reading.ids]

    @cached_property
    def highest_of_others(self) -> float:
        return max(map(max, self.others.values()), default=0)

    @property
    def surprises(self) -> list[float | None]:
        """In nats, at each token. None at the first, and in a question, which is not predicted."""
        ids, tokenizer = self.reading.ids, self.lm.task.tokenizer
        given = (tokenizer.answer_at(ids) or len(ids)) if tokenizer.mark else 1
        return [
            *[None] * given,
            *(bits * math.log(2) for bits in self.reading.surprise[given - 1 :]),
        ]

    @property
    def asking(self) -> bool:
        """Whether the cursor is in a question that has yet to end."""
        tokenizer = self.lm.task.tokenizer
        return bool(tokenizer.mark) and tokenizer.answer_at(self.prompt) is None

    @property
    def just_asked(self) -> bool:
        return self.lm.task.tokenizer.answer_at(self.prompt) == len(self.prompt)

    @property
    def finished(self) -> bool:
        tokenizer = self.lm.task.tokenizer
        return self.prompt[-1] == tokenizer.stop and tokenizer.is_finished(self.prompt)


def predict(
    request: Request, intact: LanguageModel, other: LanguageModel | TinySQLError | None = None
) -> Prediction:
    """`other` is the pinned model, or the reason that it would not open."""
    use_threads_for(intact)
    if not request.tokens:
        request = request._replace(tokens=tuple(intact.encode("")))
    if intact.is_outside and (recorded := intact.model.recorded):
        request = _on_a_recording(request, cast(list[list[int]], recorded))
    context = intact.config.context
    start = max(0, request.cursor + 1 - context)
    window, at = request.tokens[start : start + context], request.cursor - start
    lm = _altered(intact, request.knockouts, request.push)
    reading = read_on(lm, window)
    others, pinned, problem, theirs = {}, None, None, None
    if request.altered:
        others["before"] = read_on(intact, window).logits[at]
    if isinstance(other, TinySQLError):
        problem = str(other)
    elif (pinned := other) and _shape(pinned) == _shape(lm):
        try:
            theirs = read_on(pinned, window)
            others["pinned"] = theirs.logits[at]
        except Unavailable as error:
            problem = str(error)
    elif pinned:
        try:
            others["pinned"] = _in_our_vocabulary(pinned, lm, window[: at + 1])
        except TinySQLError as error:
            problem = str(error)
    chosen = choices(lm.task, window[: at + 1], reading.logits[at], request.sampling)
    drawn = {
        name: distribution(logits, request.sampling).tolist() for name, logits in others.items()
    }
    kinds = _kinds(lm.task)
    return Prediction(request, lm, start, reading, chosen, drawn, kinds, pinned, problem, theirs)


def _on_a_recording(request: Request, recorded: list[list[int]]) -> Request:
    """With the recorded text that begins most like these tokens, so that writing follows it."""
    tokens = list(request.tokens)

    def shared(text: list[int]) -> int:
        return sum(takewhile(bool, map(eq, text, tokens)))

    best = max(recorded, key=shared)
    if shared(best) == len(tokens):
        return request
    kept = best[: len(tokens)] if shared(best) else best
    return request._replace(tokens=tuple(kept), cursor=min(request.cursor, len(kept) - 1))


def _shape(lm: LanguageModel) -> tuple[object, ...]:
    config = lm.config
    return config.layers, config.heads, config.context, config.copy_head, lm.vocabulary


def use_threads_for(lm: LanguageModel) -> None:
    """For a small model one thread is as quick, and spares the trainer a core."""
    torch.set_num_threads(ALL_THREADS if lm.config.is_large else 1)


def before_and_after(lm: LanguageModel, progress: Progress) -> tuple[Scores, Scores]:
    before = score_model(lm.intact, written=ANSWERS_WRITTEN)
    progress(0.5)
    return before, score_model(lm, written=ANSWERS_WRITTEN)


def load(ref: ModelRef, progress: Progress) -> LanguageModel:
    torch.set_num_threads(1)  # reading a file must not take the trainer's cores
    return core.load(ref.checkpoint, ref.step, progress=progress)


@lru_cache(maxsize=2)
def _altered(
    lm: LanguageModel, knockouts: tuple[Knockout, ...], push: Push | None
) -> LanguageModel:
    edits = (
        (core.Edit(push.site, "add", value=push.strength * torch.tensor(push.direction)),)
        if push
        else ()
    )
    return replace(lm, knockouts=knockouts, edits=edits) if knockouts or push else lm


@lru_cache(maxsize=2)
def _kinds(task: Task) -> dict[str, NDArray[np.int64]]:
    return {kind: np.array(ids) for kind, ids in task.groups.items()}


@lru_cache(maxsize=2)
def _in_our_vocabulary(pinned: LanguageModel, lm: LanguageModel, ids: tuple[int, ...]) -> Tensor:
    """The pinned model's logits for the token after `ids`."""
    if pinned.vocabulary == lm.vocabulary:
        return read_on(pinned, ids).logits[-1]
    theirs = pinned.task.tokenizer.ids
    if set(theirs) != set(lm.vocabulary):
        raise TinySQLError("its vocabulary differs, so only the curves are compared")
    logits = read_on(pinned, [theirs[lm.vocabulary[index]] for index in ids]).logits[-1]
    return logits[[theirs[token] for token in lm.vocabulary]]
