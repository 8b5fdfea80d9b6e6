"""All that is known of a run, and what a check makes of it."""

import json
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

from core.doctor.facts import Facts
from core.runs.folder import RunFolder, Status
from core.runs.metrics import History
from core.runs.record import Record

FEWEST_STEPS = 10  # before anything is said of how a run goes
BLOWN_UP = 50  # a cross-entropy
MASKED = "this is a masked language model, which is out of scope"


class NotChecked(Exception):
    """Why a check could not be made. That is no pass."""


class Fault(NamedTuple):
    sentence: str
    evidence: str
    advice: str  # the usual cause, and what to do


@dataclass
class Case:
    folder: RunFolder
    record: Record
    status: Status
    history: History
    facts: Facts

    def fact(self, name: str, otherwise: str = "the observer did not measure it") -> Any:
        if name in self.facts:
            return self.facts[name]
        if not self.facts:
            raise NotChecked("it needs the live model, as `watch` or `doctor SCRIPT` has it")
        raise NotChecked(otherwise)

    @property
    def targets(self) -> Facts:
        """Of a model that is taught to guess tokens."""
        found: Facts = self.fact("targets", "no model was seen to be taught tokens")
        if self.is_masked:
            raise NotChecked(MASKED)
        if self.is_policy:
            raise NotChecked("its loss pushes some tokens down, as a reward's or DPO's does")
        return found

    @cached_property
    def shift(self) -> int | None:
        """How far on in the input a target is. None if the targets are not the input's tokens."""
        shifts = self.facts.get("targets", {}).get("shifts", {})
        fitting = [
            int(shift) for shift, (alike, total) in shifts.items() if alike > 0.9 * total > 4
        ]
        return 1 if 1 in fitting else next(iter(fitting), None)

    @property
    def is_masked(self) -> bool:
        """Most of what it is taught, it is taught where the input has one and the same token."""
        read = self.facts.get("targets", {}).get("read_at_targets")
        return bool(
            read and self.shift is None and read["times"] > 0.5 * read["of"] and not read["taught"]
        )

    @property
    def is_policy(self) -> bool:
        """Judged by its first losses, unless they have blown up."""
        first = self.facts.get("targets", {}).get("losses", [])[:4]
        return any(one["pushes_down"] for one in first if one.get("mean", 0) < BLOWN_UP)

    def require_causal(self) -> None:
        """A model that tags or classifies may look wherever it likes."""
        if self.is_masked:
            raise NotChecked(MASKED)
        is_taught = self.facts.get("targets", {}).get("counted")
        if is_taught and self.shift is None and not self.is_policy:
            raise NotChecked("its targets are not its input's next tokens, as a GPT's would be")

    def require_steps(self, count: int = FEWEST_STEPS) -> None:
        if self.history.step < count:
            raise NotChecked(f"it has taken fewer than {count} steps")

    @cached_property
    def losses(self) -> list[float]:
        return [point["loss"] for point in self.history.steps if "loss" in point]

    @property
    def recent_loss(self) -> float:
        return fmean(self.losses[-max(3, min(20, len(self.losses) // 5)) :])

    def token(self, index: int) -> str:
        with suppress(OSError, ValueError, LookupError, TypeError):
            return (
                f"“{json.loads((self.folder.path / 'tokens.json').read_bytes())['names'][index]}”"
            )
        return f"token {index}"
