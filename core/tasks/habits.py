"""Where a head may be in the habit of looking, whatever the language."""

from core.tasks.grammar import Habit


def _previous_token(tokens: list[str], at: int) -> list[int]:
    return [at - 1] if at >= 2 else []


def _first_token(tokens: list[str], at: int) -> list[int]:
    return [0] if at >= 2 else []


def _same_token(tokens: list[str], at: int) -> list[int]:
    return [before for before in range(1, at) if tokens[before] == tokens[at]]


def _induction(tokens: list[str], at: int) -> list[int]:
    """What followed this token the last time."""
    return [before + 1 for before in _same_token(tokens, at) if before + 1 < at]


GENERAL_HABITS: dict[str, Habit] = {
    "previous token": _previous_token,
    "first token": _first_token,
    "same token": _same_token,
    "induction": _induction,
}
