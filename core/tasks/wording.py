"""What a task offers if it takes questions in free wording. `questions/` is the only such task."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from core.data.tokenizers import Ids, Tokenizer
from core.tasks.sql.catalog import Catalog


@dataclass(frozen=True)
class Reply:
    """A model's answer to a typed question, with all that a person needs to judge it."""

    ids: tuple[int, ...]  # the prompt and the answer
    read: str  # the prompt's tokens
    confidence: float  # the model's probability of this very answer
    sql: str | None = None  # ready to run. None if it declines
    meaning: str | None = None
    doubt: str | None = None  # why it declines
    ignored: tuple[str, ...] = ()
    respelled: tuple[tuple[str, str], ...] = ()  # as typed, and as read
    stand_ins: tuple[tuple[str, str], ...] = ()  # as typed, and the placeholder


class Answerer(Protocol):
    """All that answering needs of a model."""

    @property
    def tokenizer(self) -> Tokenizer: ...
    def answers(self, asked: Sequence[int], count: int, temperature: float) -> list[Ids]: ...
    def token_probs(self, ids: Sequence[int], start: int) -> list[float]: ...


class Wording(ABC):
    catalog: Catalog  # the tables that can be asked about
    reach: str  # the kinds of question, in a sentence

    @abstractmethod
    def question_in(self, prompt: str) -> str:
        """Without the mark that ends it, or any answer after that."""

    @abstractmethod
    def reply(self, model: Answerer, question: str, ids: Sequence[int] | None) -> Reply:
        """The model's best answer or, given a prompt and an answer as `ids`, that one."""

    @abstractmethod
    def runnable(self, tokenizer: Tokenizer, ids: Sequence[int]) -> str:
        """A record's answer. Typical values stand in for any placeholders."""

    @abstractmethod
    def is_refusal(self, answer: str) -> bool: ...
