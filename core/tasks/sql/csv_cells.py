"""Which columns of a CSV file hold numbers, and what those numbers are."""

import re
from collections.abc import Mapping, Sequence

from core.errors import TinySQLError

Cell = str | int | float | None
Numbers = dict[str, int | float]  # by how each is written

# Only among numbers: in a column of countries, NA is Namibia.
MISSING = {"", "na", "n/a", "nan", "null", "none", "-", "–", "—", "?", "\\n"}
MISSING |= {"#n/a", "#div/0!", "#value!", "#ref!", "#num!"}  # a spreadsheet's failed formulas
MOST_DIGITS = 15  # a longer whole number is a code, and a float would lose its end
_UNIT = re.compile(r"^([-+]?)[$€£¥₹]\s?|\s?[$€£¥₹%]$")
_GROUPING = {".": ",'’ \u00a0\u202f", ",": ".'’ \u00a0\u202f"}  # by the decimal mark
# No zero may lead, so that 00123 stays a code.
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(?=[{mark}]?\d)(0|[1-9]\d*|[1-9]\d{{0,2}}([{marks}]\d{{3}})+)?"
        rf"([{mark}]\d+)?([eE][-+]?\d\d?)?",
        re.ASCII,
    )
    for mark, marks in _GROUPING.items()
}
_TO_PLAIN = {mark: str.maketrans(mark, ".", marks) for mark, marks in _GROUPING.items()}


def is_number(text: str) -> bool:
    return any(_number(text, mark) is not None for mark in _NUMBER)


def typed(columns: Mapping[str, Sequence[str]], semicolons: bool) -> dict[str, list[Cell]]:
    """A column is of numbers if all that is not missing can be read with one decimal mark."""
    readings = {name: _readings(cells) for name, cells in columns.items()}
    proven = {mark for found in readings.values() if len(found) == 1 for mark in found}
    result: dict[str, list[Cell]] = {}
    for name, cells in columns.items():
        if not (found := readings[name]):
            result[name] = [cell or None for cell in cells]
            continue
        mark = next(iter(found))
        if len(found) == 2 and found["."] != found[","]:
            if semicolons and len(proven) != 1:
                cell = next(text for text in found["."] if found["."][text] != found[","][text])
                raise TinySQLError(
                    f"{cell}, under {name}, could be {found['.'][cell]} or {found[','][cell]}."
                    " Save it with no mark between thousands, or with commas between cells."
                )
            mark = "," if proven == {","} else "."
        result[name] = list(map(found[mark].get, cells))
    return result


def _readings(cells: Sequence[str]) -> dict[str, Numbers]:
    """For each decimal mark with which every cell is a number."""
    written = [cell for cell in dict.fromkeys(cells) if cell.lower() not in MISSING]
    readings = {}
    for mark in _NUMBER:
        numbers: Numbers = {}
        for text in written:
            if (number := _number(text, mark)) is None:
                break
            numbers[text] = number
        if numbers and len(numbers) == len(written):
            readings[mark] = numbers
    return readings


def _number(text: str, mark: str) -> int | float | None:
    if text.isascii() and text.isdigit():  # the commonest case, and many times quicker
        is_code = len(text) > MOST_DIGITS or (text[0] == "0" != text)
        return None if is_code else int(text)
    if text.startswith("(") and text.endswith(")"):  # accountants have two ways to write a minus
        text = f"-{text[1:-1]}"
    elif text.endswith("-"):
        text = f"-{text[:-1]}"
    text = _UNIT.sub(r"\1", text.replace("−", "-"))
    if not _NUMBER[mark].fullmatch(text):
        return None
    plain = text.translate(_TO_PLAIN[mark])
    if not (digits := plain.lstrip("-+")).isdigit():
        return float(plain)
    return int(plain) if len(digits) <= MOST_DIGITS else None
