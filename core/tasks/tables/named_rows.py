"""A table whose header is known by the names that it must have. Its cells stay text."""

from collections.abc import Callable
from typing import NamedTuple

from core.errors import TinySQLError
from core.tasks.tables.delimited import (
    DELIMITERS,
    MOST_TITLE_LINES,
    TAB_SUFFIXES,
    Layout,
    cut,
    cut_line,
    fitted,
    has_row_names,
    lines_of,
)
from core.tasks.tables.places import places

Wanted = Callable[[list[str]], list[str]]


class _Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]
    taken: list[str]  # those that will be read


def named_rows(
    text: str, suffix: str, wanted: Wanted
) -> tuple[dict[int, dict[str, str]], list[str]]:
    """Each row under the line on which it begins, and notes on what was passed over."""
    lines = lines_of(text)
    line, delimiter, names, taken = _find_header(lines, suffix, wanted)
    layout = Layout(delimiter, len(names), lines[line - 1].startswith('"'))
    records, notes = cut(lines, line, layout)
    if above := [n for n in range(1, line) if lines[n - 1].strip(" \t\n,;")]:
        notes.insert(0, f"passed over {places(above)}, above the names of the columns")
    # In free text, a delimiter too many in every row is as likely as any other row names.
    numbered = all(row.cells[0] == str(number) for number, row in enumerate(records, 1))
    if numbered and has_row_names(names, records):
        names = ["", *names]
        notes.append("the first cell of each row was read as its number, as R writes them")
    named = max(place for place, name in enumerate(names, 1) if name)
    records, more = fitted(names, records, delimiter, named, names[named - 1] in taken)
    rows = {}
    for row in records:
        # A cell of several lines may be code, whose indentation counts.
        cells = [cell if "\n" in cell else cell.strip() for cell in row.cells]
        rows[row.line] = dict(zip(names, cells, strict=False))
    return rows, notes + more


def _find_header(lines: list[str], suffix: str, wanted: Wanted) -> _Header:
    """The first line that has the names."""
    first = lines[:MOST_TITLE_LINES]
    tabs_only = suffix.lower() in TAB_SUFFIXES and any("\t" in line for line in first)
    problems: dict[tuple[int, int], str] = {}
    for number, line in enumerate(first, 1):
        for delimiter in "\t" if tabs_only else DELIMITERS:
            names = cut_line(line, delimiter)
            try:
                taken = wanted(list(filter(None, names)))
            except TinySQLError as problem:
                if len(names) > 1:
                    problems[number, -len(names)] = f"on line {number}, {problem}"
                continue
            if twice := [name for name in taken if names.count(name) > 1]:
                raise TinySQLError(f"line {number} names two columns “{twice[0]}”: rename one")
            return _Header(number, delimiter, names, taken)
    if not problems:
        raise TinySQLError("it is not JSON, nor has it commas, semicolons or tabs between columns")
    raise TinySQLError(
        f"{problems[min(problems)]} If that line is data, the names of the columns are missing:"
        " put a line of names above it."
    )
