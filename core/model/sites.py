"""Every tensor of the forward pass has a name, and can be read or edited by that name.

The model passes each one through `site(name, tensor)`, and carries on with what comes back. No
weight is touched, so nothing ever needs undoing.
"""

import copy
import math
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Literal

import torch
from torch import Tensor

from core.errors import TinySQLError


@dataclass(frozen=True, eq=False)
class Edit:
    """A change to one site. Two are equal if they hold the very same tensors."""

    site: str
    how: Literal["zero", "mean", "replace", "add"]
    unit: int | None = None  # only this head or, where the site has no heads, this channel
    value: Tensor | None = None  # what to put in, or to add; for `mean`, the model supplies it
    where: Tensor | None = None  # only where this is true; it is broadcast, as `value` is

    def __post_init__(self) -> None:
        if self.how not in ("zero", "mean", "replace", "add"):
            raise TinySQLError(f"an edit is zero, mean, replace or add, not {self.how!r}")
        if self.how in ("replace", "add") and self.value is None:
            raise TinySQLError(f"an edit that is to {self.how} needs a value")

    def __call__(self, old: Tensor) -> Tensor:
        if self.how == "zero":  # a masked score stays masked
            new = torch.zeros_like(old).masked_fill(old.isneginf(), -math.inf)
        else:
            assert self.value is not None
            new = old + self.value if self.how == "add" else self.value.expand_as(old)
        if self.unit is not None:
            heads = old.ndim == 4  # [B, H, T, ...] rather than [B, T, channels]
            chosen = torch.arange(old.shape[1 if heads else -1]) == self.unit
            new = new.where(chosen[:, None, None] if heads else chosen, old)
        return new if self.where is None else new.where(self.where, old)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Edit) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @property
    def _key(self) -> tuple[object, ...]:
        return self.site, self.how, self.unit, id(self.value), id(self.where)


class Sites:
    """What one forward pass keeps and edits. In a name to keep, `*` stands for anything."""

    def __init__(self, keep: Iterable[str] = (), edits: Iterable[Edit] = ()) -> None:
        self.seen: dict[str, Tensor] = {}  # as they are after any edits
        self._keep, self._prefix = tuple(keep), ""
        self._edits: dict[str, list[Edit]] = {}
        for edit in edits:
            self._edits.setdefault(edit.site, []).append(edit)

    def __call__(self, name: str, value: Tensor) -> Tensor:
        name = self._prefix + name
        for edit in self._edits.get(name, ()):
            value = edit(value)
        if self._keeps(name):
            self.found(name, value)
        return value

    def found(self, name: str, value: Tensor) -> None:
        self.seen[name] = value

    def wants(self, *names: str) -> bool:
        """Whether these must be worked out, or a shortcut may skip them."""
        full = [self._prefix + name for name in names]
        return any(name in self._edits or self._keeps(name) for name in full)

    def under(self, prefix: str) -> "Sites":
        """The same sites, for a part of the model that names its own without `prefix`."""
        if not (self._keep or self._edits):
            return self
        inner = copy.copy(self)
        inner._prefix += f"{prefix}."
        return inner

    def _keeps(self, name: str) -> bool:
        return bool(self._keep) and matches(name, self._keep)


@lru_cache(maxsize=8192)
def matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


UNTOUCHED = Sites()
