"""Rows from CSV or TSV. No line is lost, split wrongly or joined to another without a word."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from core.data.files import MAX_PAIRS_BYTES
from core.errors import TinySQLError
from core.tasks.pairs.rows import MOST_TITLE_LINES, Row, Rows, places

DELIMITERS = {",": "a comma", ";": "a semicolon", "\t": "a tab"}
TAB_SUFFIXES = ".tsv", ".tab"


class _Header(NamedTuple):
    line: int
    delimiter: str
    names: list[str]
    taken: list[str]  # those that will be read


class _Cells(NamedTuple):
    lines: range
    cells: list[str]
    mended: bool = False  # whether it had a stray double quote


def table_rows(text: str, path: Path, wanted: Callable[[list[str]], list[str]]) -> Rows:
    csv.field_size_limit(MAX_PAIRS_BYTES)
    lines = [f"{line}\n" for line in text.split("\n")]
    header, notes = _find_header(lines, path, wanted), list[str]()
    above = [n for n in range(1, header.line) if lines[n - 1].strip(" \t\n,;")]
    if above:
        notes.append(f"passed over {places(above)}, above the names of the columns")
    read = _tab_cells if header.delimiter == "\t" else _quoted_cells
    found = [row for row in read(lines, header) if "".join(row.cells).strip()]
    if wide := _wide_rows(found, header):
        notes.append(f"passed over an empty cell too many, in {places(wide)}")
    if mended := [row.lines[0] for row in found if row.mended]:
        notes.append(f"the double quotes in {places(mended)} were read as text")
    if joined := [line for row in found if len(row.lines) > 1 for line in row.lines]:
        notes.append(f"cells in double quotes run on from line to line, in {places(joined)}")
    rows, repeats = [], []
    for row in found:
        # A cell of several lines may be code, whose indentation counts.
        cells = [cell if "\n" in cell else cell.strip() for cell in row.cells]
        if cells == header.names:
            repeats.append(row.lines[0])
        else:
            rows.append(Row(row.lines[0], dict(zip(header.names, cells, strict=False))))
    if repeats:
        notes.append(f"passed over {places(repeats)}: the names of the columns again")
    return Rows(rows, notes)


def _find_header(lines: list[str], path: Path, wanted: Callable[[list[str]], list[str]]) -> _Header:
    """The first line that names a question's column and an answer's."""
    named_tsv = path.suffix.lower() in TAB_SUFFIXES
    tabs_only = named_tsv and any("\t" in line for line in lines[:MOST_TITLE_LINES])
    problems: dict[tuple[int, int], str] = {}
    for number, line in enumerate(lines[:MOST_TITLE_LINES], 1):
        for delimiter in "\t" if tabs_only else DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            names = [cell.strip() for cell in cells]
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
        f"{problems[min(problems)]} If that line is a pair, the names of the columns are missing:"
        " put a line above it, with question and answer in it."
    )


def _quoted_cells(lines: list[str], header: _Header) -> Iterator[_Cells]:
    remaining, done = islice(lines, header.line, None), header.line
    reader = csv.reader(remaining, delimiter=header.delimiter, strict=True, skipinitialspace=True)
    while done < len(lines):
        first = done + 1
        try:
            cells, mended = next(reader), False
        except csv.Error:
            cells, mended = _despite_stray_quotes(lines[done], header.delimiter), True
        done = header.line + reader.line_num
        if mended and (done > first or len(cells) != len(header.names)):
            raise TinySQLError(
                f"the row on line {first} has a double quote that is not closed, or not doubled"
            )
        yield _Cells(range(first, done + 1), cells, mended)


def _despite_stray_quotes(line: str, delimiter: str) -> list[str]:
    """A quote closes its cell only where the cell ends. Nothing, if they do not pair up."""
    cell = re.compile(rf' *(?:"(.*?)" *|([^{delimiter}]*)){delimiter}')
    cells = [quoted or bare for quoted, bare in cell.findall(line.rstrip("\n") + delimiter)]
    return [] if any(text.count('"') % 2 for text in cells) else cells


def _tab_cells(lines: list[str], header: _Header) -> list[_Cells]:
    """A spreadsheet quotes a TSV's cells as it does a CSV's. Most other programs quote nothing."""
    plain = {
        number: _Cells(range(number, number + 1), line.rstrip("\n").split("\t"), '"' in line)
        for number, line in islice(enumerate(lines, 1), header.line, None)
    }

    def is_whole(number: int) -> bool:
        cells = plain[number].cells
        return len(cells) == len(header.names) and bool(cells[0].strip())

    def is_needless(row: _Cells) -> bool:
        """Then the quotes around a cell are part of its text."""
        written = plain[row.lines[0]].cells
        return any(
            as_written.strip() == f'"{cell}"' and not re.search(r'[,;"]|^\s|\s$', cell)
            for as_written, cell in zip(written, row.cells, strict=False)
        )

    try:
        quoted = list(_quoted_cells(lines, header))
    except TinySQLError:
        return list(plain.values())
    quotes_everything = lines[header.line - 1].startswith('"')
    for row in quoted:
        swallows_rows = len(row.lines) > 1 and all(map(is_whole, row.lines))
        if not quotes_everything and (row.mended or swallows_rows or is_needless(row)):
            return list(plain.values())
    return quoted


def _wide_rows(rows: list[_Cells], header: _Header) -> list[int]:
    """Those with more cells than most. One in which a delimiter has cut a cell is refused."""
    named = max(place for place, name in enumerate(header.names, 1) if name)
    widths = Counter(len(row.cells) for row in rows)
    usual = max([len(header.names), *(width for width, _ in widths.most_common(1))])
    may_hide_an_end = header.names[named - 1] not in header.taken
    for row in rows:
        pushed_along = may_hide_an_end and len(row.cells) > usual and row.cells[named - 1].strip()
        if pushed_along or "".join(row.cells[named:]).strip():
            raise TinySQLError(
                f"line {row.lines[0]} has {len(row.cells)} cells, and there are names for {named}."
                f" A cell with {DELIMITERS[header.delimiter]} in it needs double quotes around it."
            )
    return [row.lines[0] for row in rows if len(row.cells) > usual]
