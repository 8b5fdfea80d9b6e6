"""Naming lines in a note."""

from collections.abc import Iterable

MOST_PLACES = 200  # runs of lines that one note names


def places(numbers: Iterable[int], unit: str = "line") -> str:
    """Such as `lines 2, 5–9`."""
    ordered = sorted(set(numbers))
    runs: list[list[int]] = []
    for number in ordered:
        if runs and runs[-1][-1] == number - 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    named = ", ".join(
        str(run[0]) if len(run) == 1 else f"{run[0]}–{run[-1]}" for run in runs[:MOST_PLACES]
    )
    if more := sum(map(len, runs[MOST_PLACES:])):
        named += f" and {more:,} more"
    return f"{unit} {named}" if len(ordered) == 1 else f"{unit}s {named}"
