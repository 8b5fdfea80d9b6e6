"""Cutting CSV or TSV into cells. No line is lost, split wrongly or joined to another unsaid."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from core.data.files import MAX_PAIRS_BYTES
from core.errors import TinySQLError
from core.tasks.tables.places import places

DELIMITERS = {",": "a comma", ";": "a semicolon", "\t": "a tab", "|": "a bar"}
TAB_SUFFIXES = ".tsv", ".tab"
MOST_TITLE_LINES = 50


class Record(NamedTuple):
    lines: range
    cells: list[str]
    mended: bool = False  # whether it had a stray double quote

    @property
    def line(self) -> int:
        return self.lines[0]


class Layout(NamedTuple):
    delimiter: str
    width: int
    quotes_everything: bool
    may_hold_code: bool = True  # in which tabs and line breaks are usual


def lines_of(text: str) -> list[str]:
    csv.field_size_limit(MAX_PAIRS_BYTES)
    return [f"{line}\n" for line in text.split("\n")]


def cut_line(line: str, delimiter: str) -> list[str]:
    """By itself and leniently, to find out how a file is laid out."""
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def cut(lines: list[str], skipped: int, layout: Layout) -> tuple[list[Record], list[str]]:
    """The records that are not empty, after the first `skipped` lines, and notes on them."""
    read = _tab_records if layout.delimiter == "\t" else _quoted_records
    records = [row for row in read(lines, skipped, layout) if "".join(row.cells).strip()]
    notes = []
    if mended := [row.line for row in records if row.mended]:
        notes.append(f"the double quotes in {places(mended)} were read as text")
    if joined := [line for row in records if len(row.lines) > 1 for line in row.lines]:
        notes.append(f"cells in double quotes run on from line to line, in {places(joined)}")
    return records, notes


def has_row_names(names: list[str], rows: list[Record]) -> bool:
    """As R writes a table: each row begins with a name of its own, which the header lacks."""
    return (
        all(names)
        and all(len(row.cells) == len(names) + 1 for row in rows)
        and any(row.cells[-1].strip() for row in rows)
        and len({row.cells[0] for row in rows}) == len(rows)
    )


def fitted(
    names: list[str], rows: list[Record], delimiter: str, named: int, last_is_read: bool = True
) -> tuple[list[Record], list[str]]:
    """Without any repeat of the header. A row with text past `named` cells is refused."""
    widths = Counter(len(row.cells) for row in rows)
    usual = max([len(names), *(width for width, _ in widths.most_common(1))])
    for row in rows:
        pushed_along = not last_is_read and len(row.cells) > usual and row.cells[named - 1].strip()
        if pushed_along or "".join(row.cells[named:]).strip():
            raise TinySQLError(
                f"line {row.line} has {len(row.cells)} cells, and there are names for {named}."
                f" A cell with {DELIMITERS[delimiter]} in it needs double quotes around it,"
                " and every column needs a name."
            )
    notes = []
    if wide := [row.line for row in rows if len(row.cells) > usual]:
        notes.append(f"passed over an empty cell too many, in {places(wide)}")
    if repeats := {row.line for row in rows if list(map(str.strip, row.cells)) == names}:
        notes.append(f"passed over {places(repeats)}: the names of the columns again")
    return [row for row in rows if row.line not in repeats], notes


def _quoted_records(lines: list[str], skipped: int, layout: Layout) -> Iterator[Record]:
    remaining, done = islice(lines, skipped, None), skipped
    reader = csv.reader(remaining, delimiter=layout.delimiter, strict=True, skipinitialspace=True)
    while done < len(lines):
        first = done + 1
        try:
            cells, mended = next(reader), False
        except csv.Error:
            cells, mended = _despite_stray_quotes(lines[done], layout.delimiter), True
        done = skipped + reader.line_num
        if mended and (done > first or len(cells) != layout.width):
            raise TinySQLError(
                f"the row on line {first} has a double quote that is not closed, or not doubled"
            )
        yield Record(range(first, done + 1), cells, mended)


def _despite_stray_quotes(line: str, delimiter: str) -> list[str]:
    """A quote closes its cell only where the cell ends. Nothing, if they do not pair up."""
    cell = re.compile(rf' *(?:"(.*?)" *|([^{delimiter}]*))[{delimiter}]')
    cells = [quoted or bare for quoted, bare in cell.findall(line.rstrip("\n") + delimiter)]
    return [] if any(text.count('"') % 2 for text in cells) else cells


def _tab_records(lines: list[str], skipped: int, layout: Layout) -> list[Record]:
    """A spreadsheet quotes a TSV's cells as it does a CSV's. Most other programs quote nothing."""
    plain = {
        number: Record(range(number, number + 1), line.rstrip("\n").split("\t"), '"' in line)
        for number, line in islice(enumerate(lines, 1), skipped, None)
    }

    def is_whole(number: int) -> bool:
        cells = plain[number].cells
        return len(cells) == layout.width and bool(cells[0].strip())

    def is_needless(row: Record) -> bool:
        """Then the quotes around a cell are part of its text."""
        return any(
            as_written.strip() == f'"{cell}"' and not re.search(r'[,;"]|^\s|\s$', cell)
            for as_written, cell in zip(plain[row.line].cells, row.cells, strict=False)
        )

    try:
        quoted = list(_quoted_records(lines, skipped, layout))
    except TinySQLError:
        return list(plain.values())
    for row in quoted:
        swallows_rows = len(row.lines) > 1 and (
            all(map(is_whole, row.lines))
            or (not layout.may_hold_code and any("\t" in cell for cell in row.cells))
        )
        if not layout.quotes_everything and (row.mended or swallows_rows or is_needless(row)):
            return list(plain.values())
    return quoted
