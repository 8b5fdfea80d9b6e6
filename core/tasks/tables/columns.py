"""What each column holds: numbers, dates, versions or text, or something too unclear to use."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from core.tasks.tables.dates import iso_dates
from core.tasks.tables.numbers import CURRENCY, amount, is_code

Value = str | int | float
Kind = Literal["number", "date", "version", "text"]

# Only among numbers or dates: in a column of countries, NA is Namibia.
PLACEHOLDER = re.compile(
    rf"({CURRENCY})?[\W_]*|#.*[!?]|\W?(n\W?[/.]?[ad]|na[nt]|null|none|\\n|t\W?b\W?[acd]|unknown"
    r"|missing|pending|not \w+|no data)\W?",
    re.IGNORECASE,
)
FOR_MISSING = {"NA", "N/A", "n/a", "NULL", "null", "NaN", "nan", "#N/A", "\\N", "?"}
# These words stand for a value, so NULL would be wrong.
_MEANS_A_VALUE = re.compile(
    r"(?i:free|nil|zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen"
    r"|(twen|thir|for|fif|six|seven|eigh|nine)ty.*|.*(hundred|thousand|million|dozen)|half"
    r"|unlimited|.?inf(inity)?|today|yesterday|tomorrow|now|present|ongoing)"
)
_LABEL = re.compile(r"[A-Z]{1,2}|X+[SL]|\d{4}[-/]\d\d")  # chromosome X, or the season 2019-20
_CODE_NAMES = "id code zip postcode phone ticket sku isbn no ref room seat house model name title"
_VERSION_NAMES = "version ver release revision rev build firmware section chapter clause"
_SOFTWARE_NAMES = "python java node php ruby go perl ios android macos ubuntu kernel os sdk api"
_AMOUNT_NAMES = (
    "price cost amount total fee rate value score rating weight height length size sales"
)
_DIGIT = re.compile(r"\d")
_DOTTED = re.compile(r"v?\d+(\.\d+)*")
_FIXES = {
    "number": "Write its numbers with a decimal point, and no mark between thousands",
    "date": "Write its dates as year-month-day, such as 2024-03-31",
}


@dataclass(frozen=True)
class Column:
    kind: Kind
    # For numbers and dates, each cell's value by each way to read it: a decimal mark, or an order.
    readings: Mapping[str, Mapping[str, Value]] = field(default_factory=dict, repr=False)
    way: str = ""
    unit: str = ""
    placeholders: tuple[str, ...] = ()
    unusable: str = ""  # why

    def value(self, cell: str) -> Value | None:
        """Raises ValueError for a cell that does not fit, as one that was not sampled may not."""
        if self.kind in ("text", "version"):
            return cell if cell and cell not in self.placeholders else None
        if (ways := self.readings.get(cell)) is None:
            if cell in self.placeholders or PLACEHOLDER.fullmatch(cell):
                return None
            ways, unit = _reading(self.kind, cell)
            unclear = not self.way and len(set(ways.values())) > 1
            if not ways or unclear or _singular(unit) not in ("", _singular(self.unit)):
                raise ValueError(f"“{cell}” is not like the other {self.kind}s")
        return ways[self.way] if self.way in ways else next(iter(ways.values()))

    def notes(self, name: str) -> list[str]:
        if self.unusable:
            return [f"left out the column {name}: {self.unusable}"]
        notes = [f"{name} is in {self.unit}"] if self.unit else []
        if self.placeholders:
            listed = ", ".join(f"“{cell}”" for cell in self.placeholders[:8])
            notes.append(f"in {name}, read {listed} as missing")
        return notes


def read_columns(cells: Mapping[str, Sequence[str]], usual_mark: str = ".") -> dict[str, Column]:
    """What one column leaves unclear, such as 1.234 or 3/4/2024, the others may settle."""
    columns = {name: _column(name, Counter(filter(None, column))) for name, column in cells.items()}
    own = {name: _proven(column) for name, column in columns.items()}
    for name, column in columns.items():
        ways = own[name] or {
            way for other in columns if columns[other].kind == column.kind for way in own[other]
        }
        if len(ways) != 1 and not own[name] and column.kind == "number":
            ways = set(usual_mark)
        columns[name] = replace(column, way=min(ways)) if len(ways) == 1 else _unsettled(column)
    # A table that writes NA for a missing number means the same in text, unless among codes.
    marks = {cell for one in columns.values() for cell in one.placeholders} & FOR_MISSING
    for name, column in columns.items():
        used = marks.intersection(cells[name]) if marks and column.kind == "text" else set()
        if used and not any(len(cell) == 2 and cell.isupper() for cell in {*cells[name]} - used):
            columns[name] = replace(column, placeholders=tuple(sorted(used)))
    return columns


def _proven(column: Column) -> set[str]:
    return {way for ways in column.readings.values() if len(ways) == 1 for way in ways}


def _unsettled(column: Column) -> Column:
    for cell, ways in column.readings.items():
        if len(values := dict.fromkeys(ways.values())) > 1:
            either = " or ".join(map(str, values))
            return Column("text", unusable=f"“{cell}” could be {either}. {_FIXES[column.kind]}")
    return column


def _column(name: str, counts: Counter[str]) -> Column:
    said = set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
    filled = Counter({cell: n for cell, n in counts.items() if not PLACEHOLDER.fullmatch(cell)})
    with_digits = [cell for cell in filled if _DIGIT.search(cell)]
    if not with_digits or 2 * sum(filled[cell] for cell in with_digits) < filled.total():
        return Column("text")
    if any(map(is_code, with_digits)):
        return Column("text")
    if _are_versions(said, list(filled)):
        return Column("version")
    kind: Kind
    for kind in ("number", "date"):
        if not any(_reading(kind, cell)[0] for cell in with_digits[:100]):
            continue
        found = {cell: read for cell in with_digits if (read := _reading(kind, cell))[0]}
        words = filled.keys() - with_digits
        if 2 * sum(filled[cell] for cell in found) < filled.total() + (len(words) != 1):
            continue
        odd = [cell for cell in with_digits if cell not in found]
        is_named_code = kind == "number" and said & set(_CODE_NAMES.split())
        if any(map(_LABEL.fullmatch, [*words, *odd])) or (is_named_code and (odd or words)):
            return Column("text")
        if odd := odd + sorted(filter(_MEANS_A_VALUE.fullmatch, words)):
            why = f"“{odd[0]}” is not a {kind}, as most of its cells are. Correct it, or empty it"
            return Column("text", unusable=why)
        return _in_one_unit(kind, found, tuple(cell for cell in counts if cell not in found))
    return Column("text")


def _reading(kind: Kind, cell: str) -> tuple[Mapping[str, Value], str]:
    """Its values, if it is of that kind, and its unit."""
    if kind == "date":
        return iso_dates(cell), ""
    return amount(cell) or ({}, "")


def _in_one_unit(
    kind: Kind, found: dict[str, tuple[Mapping[str, Value], str]], placeholders: tuple[str, ...]
) -> Column:
    # Zero is zero in any unit, and people often leave a currency's sign off.
    examples = {
        _singular(unit): cell for cell, (ways, unit) in found.items() if unit or any(ways.values())
    }
    if any(re.fullmatch(CURRENCY, unit) for _, unit in map(found.__getitem__, examples.values())):
        examples.pop("", None)
    if len(examples) > 1:
        first, second, *_ = examples.values()
        why = f"“{first}” and “{second}” are in different units. Write them all in one"
        return Column("text", unusable=why)
    unit = next((found[cell][1] for cell in examples.values()), "")
    return Column(kind, {cell: ways for cell, (ways, _) in found.items()}, "", unit, placeholders)


def _singular(unit: str) -> str:
    return unit.lower().removesuffix("s") if len(unit) > 2 else unit.replace("K", "k")


def _are_versions(said: set[str], cells: list[str]) -> bool:
    """3.10 comes after 3.9, and is not 3.1."""
    if not all(map(_DOTTED.fullmatch, cells)) or not any("." in cell for cell in cells):
        return False
    if any(map(iso_dates, (cell for cell in cells if cell.count(".") == 2))):
        return False
    if said & set(_VERSION_NAMES.split()):
        return True
    if any(cell[0] == "v" or cell.count(".") > 1 for cell in cells):
        return not all(map(amount, cells))
    minors = {cell.partition(".")[2] for cell in cells}
    if said & set(_AMOUNT_NAMES.split()) or not minors <= set(map(str, range(25))):
        return False
    # Decimals are written all to one length, or with no zero at the end.
    uneven = minors & {"10", "20"} and any(len(minor) == 1 for minor in minors)
    return bool(uneven or said & set(_SOFTWARE_NAMES.split()))
