"""A table of which nothing is known beforehand: its header is found by how it looks."""

import re
from collections import Counter
from itertools import count, islice, zip_longest
from typing import NamedTuple

from core.errors import TinySQLError
from core.tasks.tables.columns import PLACEHOLDER, Column, read_columns
from core.tasks.tables.dates import iso_dates
from core.tasks.tables.delimited import (
    MOST_TITLE_LINES,
    Layout,
    Record,
    cut,
    cut_line,
    fitted,
    has_row_names,
    lines_of,
)
from core.tasks.tables.numbers import UNIT, amount
from core.tasks.tables.places import places
from core.tasks.tables.totals import total_rows, totals_note, without_rows

MAX_COLUMNS = 500
ROWS_COMPARED = 20  # under a line, to see whether it names them
_YEAR = re.compile(r"(19|20)\d\d")
_A_UNIT = re.compile(rf"{UNIT}|\(.+\)|\[.+\]|years?|days?|hours?|minutes?|seconds?|-|")
_A_REMARK = re.compile(
    r"(?i)[#*†©]|```|(sources?|notes?)\b.*:|(generated|exported|printed) |\W?\d+ rows"
)


class Table(NamedTuple):
    cells: dict[str, tuple[str, ...]]  # by column
    columns: dict[str, Column]
    notes: list[str]


def read_table(text: str) -> Table:
    lines = lines_of(text)
    layout = _layout(lines)
    if layout.width > MAX_COLUMNS:
        raise TinySQLError(f"its {layout.width:,} columns are past the limit of {MAX_COLUMNS}")
    records, notes = cut(lines, 0, layout)
    if not records:
        raise TinySQLError("all of its cells are empty")
    for record in records:
        record.cells[:] = map(str.strip, record.cells)
    names, rows = _under_the_header(records, notes)
    rows = _above_the_footnotes(rows, len(names), notes)
    if len(names) > 1 and (rules := [row.line for row in rows if _is_a_rule(row)]):
        notes.append(f"passed over {places(rules)}, of nothing but dashes")
        rows = [row for row in rows if not _is_a_rule(row)]
    if has_row_names(names, rows):
        if _may_be_otherwise(lines, rows, layout):
            raise TinySQLError(
                f"line {rows[0].line} has {len(names) + 1} cells, as every row has, and there are"
                f" names for {len(names)}. Name each column, put double quotes around any cell with"
                " a comma in it, such as 1,5, or delete the line above if it is a title."
            )
        names = ["row_name", *names]
        notes.append("the header is one name short, as R writes it: the first column is row_name")
    rows, more = fitted(names, rows, layout.delimiter, named=len(names))
    if not rows:
        raise TinySQLError("it has no rows under the names of the columns")
    padded = (row.cells + [""] * (len(names) - len(row.cells)) for row in rows)
    written = zip(names, zip(*padded, strict=False), strict=False)
    kept = [(name, column) for name, column in written if name or any(column)]
    cells = dict(zip(_distinct([name for name, _ in kept]), (c for _, c in kept), strict=True))
    usual_mark = "" if layout.delimiter == ";" else "."
    columns = read_columns(cells, usual_mark)
    if totals := total_rows(cells, columns):
        more.append(totals_note({rows[at].line: label for at, label in totals.items()}, "line"))
        cells = without_rows(cells, totals)
        columns = read_columns(cells, usual_mark)
    return Table(cells, columns, notes + more)


def _layout(lines: list[str]) -> Layout:
    """The delimiter cuts most of the first rows alike. Commas come last: they occur in numbers."""
    first = list(islice(filter(str.strip, lines), 2 * MOST_TITLE_LINES))
    found = []
    for delimiter in "\t;|,":
        widths = Counter(
            line.count("\t") + 1 if delimiter == "\t" else len(cut_line(line, delimiter))
            for line in first
        )
        del widths[1]
        alike, width = max(((n, width) for width, n in widths.items()), default=(0, 1))
        found.append((alike, width, delimiter))
    alike, width, delimiter = max(found, key=lambda one: one[0])
    # In one column of 1,5 and 2,5 under a name, the comma is no delimiter.
    if delimiter == "," not in first[0] and all(amount(line.strip()) for line in first[1:]):
        width, delimiter = 1, "\t"
    quoted = any(re.search(r'(^|\t)"[^"\t]*"(\t|$)', line) for line in first[:1] + first[-1:])
    starts_quoted = next((line[0] == '"' for line in first if delimiter in line), False)
    all_quoted = all('"' in line for line in first[1:]) and quoted
    quotes_everything = starts_quoted or all_quoted or width == 1
    return Layout(delimiter if alike else ",", width, quotes_everything, may_hold_code=False)


def _under_the_header(records: list[Record], notes: list[str]) -> tuple[list[str], list[Record]]:
    at = _header_place(records)
    header = records[at]
    names, first, last = header.cells, at, at
    if number := next((cell for cell in names if _is_bare_number(cell)), None):
        raise TinySQLError(
            f"line {header.line} should name the columns, but it holds the number {number}."
            " Put a line of names above it."
        )
    if at and _adjoin(records[at - 1], header) and _spans(records[at - 1].cells, names):
        names, first = _joined(records[at - 1].cells, names), at - 1
        notes.append(f"joined {places([records[first].line, header.line])} into the columns' names")
    below = records[at + 1].cells if records[at + 1 :] else []
    if _are_units(below) and _names_the_rows_below(records, at + 1):
        last = at + 1
        notes += [
            f"{name} is in {unit}"
            for name, unit in zip(names, below, strict=False)
            if unit.strip("-")
        ]
    if first:
        above = places(line for record in records[:first] for line in record.lines)
        notes.append(f"passed over {above}, above the names of the columns")
    return names, records[last + 1 :]


def _header_place(records: list[Record]) -> int:
    """The first line that is full enough, unless a line below it is more like a header."""
    top = records[: 2 * MOST_TITLE_LINES]
    widths = Counter(max(n for n, cell in enumerate(row.cells, 1) if cell) for row in top)
    width = max(widths, key=lambda width: (widths[width], width))
    filled = [sum(map(bool, row.cells)) for row in top]
    # pandas and R leave the first name blank.
    named = [
        n + (not row.cells[0] and bool(row.cells[-1])) for n, row in zip(filled, top, strict=True)
    ]
    best = next((at for at, n in enumerate(named) if 2 * n > width), 0)
    for at in range(best + 1, min(len(top) - 1, MOST_TITLE_LINES)):
        cells, above = top[at].cells, top[at - 1]
        after_a_gap = not _adjoin(above, top[at])
        is_data = filled[at - 1] >= width and any(map(_is_figure, above.cells))
        if is_data and not after_a_gap and at > best + 1:
            break
        if any(map(_is_figure, cells)) or _are_units(cells) or 2 * filled[at] <= width:
            continue
        held = top[best].cells
        is_flawed = len(set(filter(None, held))) < width or any(
            _is_figure(cell) or _YEAR.search(cell) for cell in held
        )
        if _names_the_rows_below(top, at):
            if cells != held and (is_flawed or after_a_gap or _names_the_rows_below(top, at) > 1):
                best = at
        elif at == best + 1 and filled[at] >= width > filled[best] and held[0]:
            # With only text below, a title is known by its gap, or by its empty end.
            is_title = after_a_gap or (len(held) >= width and not held[width - 1])
            best = at if is_title and not _names_the_rows_below(top, best) else best
    return best


def _names_the_rows_below(records: list[Record], at: int) -> int:
    """How many different words it has over columns of numbers or dates."""
    below, words = records[at + 1 : at + 1 + ROWS_COMPARED], set()
    for place, cell in enumerate(records[at].cells):
        under = [row.cells[place] for row in below if any(row.cells[place : place + 1])]
        if 2 * sum(map(_is_figure, under)) > len(under):
            if _is_figure(cell):
                return 0
            if re.fullmatch(UNIT, cell) or not PLACEHOLDER.fullmatch(cell):
                words.add(cell)
    is_data = any(map(_YEAR.fullmatch, words)) and not all(map(_YEAR.fullmatch, words))
    return 0 if is_data or (len(words) == 1 and _YEAR.fullmatch(min(words))) else len(words)


def _is_figure(cell: str) -> bool:
    """A year, as in `2024` or `2024 sales`, is as likely to be a name."""
    return bool((amount(cell) and not _YEAR.fullmatch(cell.split()[0])) or iso_dates(cell))


def _is_bare_number(cell: str) -> bool:
    """A name may be 2024, `30 days` or `25%`."""
    found = amount(cell)
    return found is not None and not found.unit and not _YEAR.fullmatch(cell)


def _is_a_rule(row: Record) -> bool:
    return not "".join(row.cells).strip("-–—=")


def _are_units(cells: list[str]) -> bool:
    return any(cells) and all(map(_A_UNIT.fullmatch, cells))


def _adjoin(upper: Record, lower: Record) -> bool:
    return upper.lines.stop == lower.line


def _spans(upper: list[str], lower: list[str]) -> bool:
    """Whether it is the first of two rows of names, and not a title."""
    groups = list(filter(None, upper))
    if not any(upper[1:]):
        return False
    if len(set(lower)) < len(lower) or not all(lower[: len(groups)]):
        return True
    return len(groups) > 1 and list(dict.fromkeys(groups)) != upper[: len(groups)]


def _joined(upper: list[str], lower: list[str]) -> list[str]:
    """A merged cell is saved as its text and then empty cells."""
    names, group = [], ""
    for above, name in zip_longest(upper, lower, fillvalue=""):
        group = above or group
        names.append(above if name in ("", group) else f"{group} {name}".strip())
    return names


def _above_the_footnotes(rows: list[Record], width: int, notes: list[str]) -> list[Record]:
    """They are the last lines, of one cell each, from a gap or from one such as `Source:`."""
    end = len(rows)
    for at in range(len(rows) - 1, 0, -1):
        text, *rest = rows[at].cells
        if any(rest) or width == 1:
            break
        is_apart = not _adjoin(rows[at - 1], rows[at]) and (width > 2 or text.count(" ") > 1)
        if is_apart or _A_REMARK.match(text):
            end = at
    if end < len(rows):
        notes.append(f"passed over {places(row.line for row in rows[end:])}, below the table")
    return rows[:end]


def _may_be_otherwise(lines: list[str], rows: list[Record], layout: Layout) -> bool:
    """Whether the cell too many in every row could come from `1,5`, `Smith, Jo` or a title."""
    if layout.delimiter != "," or layout.quotes_everything:
        return False
    return all(re.search(r"(^|,)\W?\d+,\d|, |^\D*$", lines[row.line - 1]) for row in rows)


def _distinct(written: list[str]) -> list[str]:
    """SQLite needs each column to have a name, and takes no notice of capitals."""
    names: dict[str, str] = {}
    for place, cell in enumerate(written, 1):
        name = base = " ".join(cell.split()) or f"column_{place}"
        numbers = count(2)
        while name.lower() in names:
            name = f"{base}_{next(numbers)}"
        names[name.lower()] = name
    return list(names.values())
