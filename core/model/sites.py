"""Every tensor of the forward pass has a name, and can be read or edited by that name.

The model passes each one through `site(name, tensor)`, and carries on with what comes back. No
weight is touched, so nothing ever needs undoing.
"""

import copy
import math
from collections.abc import Callable, Iterable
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
    # A function is given the site's tensor, with its batch axis, and returns one of that shape.
    how: Literal["zero", "mean", "replace", "add"] | Callable[[Tensor], Tensor]
    unit: int | None = None  # only this head or, where the site has no heads, this channel
    value: Tensor | None = None  # what to put in, or to add; for `mean`, the model supplies it
    where: Tensor | None = None  # only where this is true; it is broadcast, as `value` is

    def __post_init__(self) -> None:
        if not callable(self.how) and self.how not in ("zero", "mean", "replace", "add"):
            raise TinySQLError(
                f"an edit is a function, or zero, mean, replace or add, not {self.how!r}"
            )
        if self.how in ("replace", "add") and self.value is None:
            raise TinySQLError(f"an edit that is to {self.how} needs a value")
        if self.how == "add" and isinstance(self.value, int | float):
            object.__setattr__(self, "value", torch.tensor(float(self.value)))
        if not all(one is None or isinstance(one, Tensor) for one in (self.value, self.where)):
            raise TinySQLError("an edit's value, and its where, are tensors")
        if self.where is not None and self.where.dtype != torch.bool:
            raise TinySQLError("an edit's where is a tensor of true and false")

    def __call__(self, old: Tensor) -> Tensor:
        heads = old.ndim == 4  # [B, H, T, ...] rather than [B, T, channels]
        self._check_fits(old, units=old.shape[1 if heads else -1])
        if callable(self.how):
            new = self.how(old.clone())  # it may work in place, and `old` may be in use elsewhere
            if not isinstance(new, Tensor) or new.shape != old.shape:
                raise TinySQLError(
                    f"an edit's function must return a tensor of the shape that it is given: for"
                    f" {self.site}, {list(old.shape)}"
                )
            new = new.to(old.dtype)
        elif self.how == "zero":  # a masked score stays masked
            new = torch.zeros_like(old).masked_fill(old.isneginf(), -math.inf)
        else:
            assert self.value is not None
            new = old + self.value if self.how == "add" else self.value.expand_as(old)
        if self.unit is not None:
            chosen = torch.arange(old.shape[1 if heads else -1]) == self.unit
            new = new.where(chosen[:, None, None] if heads else chosen, old)
        return new if self.where is None else new.where(self.where, old)

    @property
    def spans_tokens(self) -> bool:
        """Whether it holds something for each token, and so fits a prompt of only one length."""
        tensors = [one for one in (self.value, self.where) if one is not None]
        by_key = self.site.endswith(("scores", "weights"))
        return any(size > 1 for one in tensors for size in one.shape[-2 : None if by_key else -1])

    def on_the_first(self, tokens: int) -> "Edit":
        """The same change to the start of a longer prompt."""
        keys = tokens if self.site.endswith(("scores", "weights")) else None

        def change(x: Tensor) -> Tensor:
            x[..., :tokens, :keys] = self(x[..., :tokens, :keys])
            return x

        return Edit(self.site, change)

    def _check_fits(self, old: Tensor, units: int) -> None:
        if self.unit is not None and not 0 <= self.unit < units:
            raise TinySQLError(f"{self.site} has units 0 to {units - 1}, and no unit {self.unit}")
        for name, tensor in (("value", self.value), ("where", self.where)):
            if tensor is None:
                continue
            sizes = zip(reversed(tensor.shape), reversed(old.shape), strict=False)
            if tensor.ndim > old.ndim or any(ours not in (1, theirs) for ours, theirs in sizes):
                raise TinySQLError(
                    f"an edit's {name} has shape {list(tensor.shape)}, and here {self.site} has"
                    f" {list(old.shape[1:])}. It fits only prompts of one length."
                )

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

    @property
    def edits_any(self) -> bool:
        return bool(self._edits)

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
