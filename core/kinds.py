"""Whether values that came from a file are of the kinds that their annotations name."""

import math
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import cache
from types import UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints, is_typeddict

kinds_of: Callable[[Any], dict[str, Any]] = cache(get_type_hints)


def fits(value: Any, kind: Any) -> bool:
    if kind is float:
        return type(value) is int or (type(value) is float and math.isfinite(value))
    if type(value) is kind:
        return not is_dataclass(value) or misfit(value) is None
    if is_typeddict(kind):
        whole = isinstance(value, dict) and kind.__required_keys__ <= value.keys()
        return whole and all(fits(value[n], one) for n, one in kinds_of(kind).items() if n in value)
    origin, inner = get_origin(kind), get_args(kind)
    if origin in (list, tuple):
        return isinstance(value, list | tuple) and all(fits(one, inner[0]) for one in value)
    if origin is UnionType:
        return any(fits(value, one) for one in inner)
    return origin is Literal and value in inner


def misfit(instance: Any) -> str | None:
    """The first of a dataclass's fields that holds the wrong kind of value."""
    fields = kinds_of(type(instance)).items()
    return next((name for name, kind in fields if not fits(getattr(instance, name), kind)), None)
