"""A question in free wording. Its tokens have lost its numbers and values, so the text is kept."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from core.errors import TinySQLError
from tinysql_tui.state.subject import NEXT_TOKEN, Subject
from tinysql_tui.state.view_state import Unavailable, ViewState

if TYPE_CHECKING:
    from core.language_model import LanguageModel
    from core.tasks.wording import Reply


def prompted(subject: Subject, lm: LanguageModel, prompt: str | Sequence[int]) -> Subject:
    """On this prompt and, if the model takes free wording, on the question in it."""
    subject = subject.with_tokens(lm.encode(prompt))
    if not (lm.task.wording and isinstance(prompt, str)):
        return subject
    return subject.but(question=lm.task.wording.question_in(prompt).strip() or None)


def ask(state: ViewState, text: str) -> Subject:
    """With the model's best answer, unless the text has begun an answer of its own."""
    subject = prompted(state.subject, state.lm, text)
    if not subject.question:
        return subject
    begun = state.lm.task.tokenizer.answer_at(subject.tokens) or len(subject.tokens)
    if begun == len(subject.tokens):
        subject = answered(state, subject)
    view = subject.views[NEXT_TOKEN]
    return subject.showing(NEXT_TOKEN, "bars" if view == "text" else view)  # where rows are shown


def answered(state: ViewState, subject: Subject) -> Subject:
    if not subject.question:
        raise Unavailable("There is no question in free wording to answer.")
    reply = state.ask("Answering", type(state.lm).reply, subject.question)
    return subject.rewritten(reply.ids)


def typed_question(state: ViewState) -> str | None:
    """None if there was none, or if the tokens have since been made to ask something else."""
    if question := state.subject.question:
        with suppress(TinySQLError):
            asked = tuple(state.lm.task.tokenizer.question(question))
            if state.prediction.prompt[: len(asked)] == asked:
                return question
    return None


def reply_on_screen(state: ViewState) -> Reply | None:
    """What the finished answer comes to, however it was written."""
    if not (question := typed_question(state)):
        return None
    explain = type(state.lm).reply
    return state.ask("Reading the answer", explain, question, state.prediction.prompt)
