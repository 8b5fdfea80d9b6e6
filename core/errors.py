"""Exceptions that stand for something a person can put right."""

import difflib
import re
from collections.abc import Iterable
from typing import Any

import msgspec


class TinySQLError(Exception):
    """Bad input or a bad file. The message names the cause and, where there is one, the way out."""


class Unavailable(TinySQLError):
    """Nothing is wrong: this does not apply here, for the reason given."""


class Diverged(TinySQLError):
    """A model's numbers are no longer finite."""


def explained(error: BaseException) -> TinySQLError | None:
    """What to tell a person about an error, unless it is a fault in this program."""
    if isinstance(error, TinySQLError):
        return error
    # On a CPU, torch has no class for running out of memory.
    if isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError)
        and re.search("out of memory|allocate memory|not enough memory|bad_alloc", str(error))
    ):
        return TinySQLError(
            "there is not enough memory. Try a smaller model, --batch or --context,"
            " or a shorter prompt."
        )
    return None


def converted(value: object, kind: Any, name: str) -> Any:
    """A value from a file or a caller, as the type that an annotation names."""
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError:
        raise TinySQLError(f"{name} cannot be {value!r:.60}") from None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to add to a message, or nothing if no name is near."""
    return "".join(f" Did you mean {near}?" for near in difflib.get_close_matches(word, known, 1))
