"""What every grammar offers: records drawn at random and, if it can, their exact probabilities."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from core.data.tokenizers import Record
from core.progress import with_pauses

# A record's tokens -> whether it passes; None where the check does not apply.
Check = Callable[[Sequence[str]], bool | None]
# (tokens, a query's position) -> the positions that a head with this habit would look at
Habit = Callable[[list[str], int], list[int]]
Facts = dict[str, str]  # at one token: a fact, such as `table`, and its value


class Standing(StrEnum):
    IN_GRAMMAR = "in the grammar"
    HELD_OUT = "held out"
    NEVER = "never generated"


class HeldOutPrompt(NamedTuple):
    """Only `column` can rightly follow the prompt, though in training it never did."""

    table: str
    column: str
    prompt: str
    control: str  # a like prompt, with another answer


class Truth(ABC):
    """It judges models; training never reads it. Prefixes are tokens without `<s>`."""

    @abstractmethod
    def next(self, prefix: Record) -> dict[str, float] | None:
        """Token -> probability. Empty after a whole record; None if the grammar never gets here."""

    def probability(self, prefix: Record, token: str) -> float:
        """That `token` comes next."""
        return (self.next(prefix) or {}).get(token, 0.0)

    def standing(self, prefix: Record) -> Standing:
        return Standing.NEVER if self.next(prefix) is None else Standing.IN_GRAMMAR

    def held_out_next(self, prefix: Record) -> set[str]:
        """Tokens that would follow `prefix`, were they not kept from training."""
        return set()

    def floor(self, records: Iterable[Record], mark: str | None = None) -> float:
        """The grammar's own loss on these records, in nats a token; after the `mark`, if any."""
        nats = [
            -math.log(self.probability(record[:at], record[at]))
            for record in with_pauses(records, 20)
            for at in range(record.index(mark) + 1 if mark else 0, len(record))
        ]
        return max(0.0, math.fsum(nats) / len(nats))


class Grammar(ABC):
    longest: int  # no record has more tokens
    truth: Truth | None
    kinds: Mapping[str, str]  # every token it can write, in reading order, and its kind
    checks: Mapping[str, Check]
    habits: Mapping[str, Habit] = {}
    awaited: str | None = None  # the habit that training is watched for
    held_out_prompts: Sequence[HeldOutPrompt] = ()
    unseen = 0.0  # the share of questions that training never sees
    records = 100_000  # in its corpus

    @abstractmethod
    def sample(self, count: int, seed: int) -> list[Record]: ...

    def annotated(self, count: int, seed: int) -> list[tuple[Record, list[Facts]]]:
        """The same records, with whatever only their drawing can tell about each token."""
        return [(record, [{} for _ in record]) for record in self.sample(count, seed)]

    @abstractmethod
    def to_json(self) -> dict[str, Any]: ...
