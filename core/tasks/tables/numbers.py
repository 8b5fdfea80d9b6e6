"""One cell as a number and its unit."""

import re
from typing import NamedTuple

MOST_DIGITS = 15  # a longer whole number is a code, and a float would lose its end
CURRENCY = r"[A-Z]{0,2}[$€£¥₹₩₽₺₪₫₱฿¢]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|kr|zł|Rs\.?"
# Any word in small letters is a unit after a space. These are with none, or have capitals.
UNIT = (
    rf"{CURRENCY}|[%‰]|° ?[CF]?|[mk]?g|[mck]?m[²³23]?|[mc]?[lL]|lbs?|oz|ft|in|mi|t|m?s|sec|mins?"
    r"|h|hrs?|d|[kKM]|bn|[kKMGT]i?B|[kMG]?(?:Wh?|Hz)|mph|km/h|px|K[gGm]|KM|LBS?"
)
_AMOUNT = re.compile(
    rf"(?P<sign>[-+]?) ?(?P<before>{CURRENCY})? ?(?P<inner_sign>-?)"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,'’ ]*[0-9])?(?:[eE][-+]?[0-9]{1,3})?)\.?"
    rf"(?: ?(?P<after>{UNIT})| (?P<word>[a-zµ][a-z/²³]*))?"
)
_PLAINEST = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(\.(?:[0-9][0-9]?|[0-9]{4,}))?")
_GROUPING = {".": ",'’ ", ",": ".'’ "}  # by the decimal mark
# No zero may lead, so that 00123 stays a code. India groups its digits in twos.
_DIGITS = {
    mark: re.compile(
        rf"(0|[1-9]\d*|[1-9]\d{{0,2}}([{marks}]\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}})?"
        rf"([{mark}]\d+)?([eE][-+]?\d+)?"
    )
    for mark, marks in _GROUPING.items()
}
_TO_PLAIN = {mark: str.maketrans(mark, ".", marks) for mark, marks in _GROUPING.items()}
_USUAL_SIGNS = str.maketrans("−–－\u00a0\u202f\u2009．，０１２３４５６７８９", "---   .,0123456789")


class Amount(NamedTuple):
    values: dict[str, int | float]  # by each decimal mark with which it can be read
    unit: str


def amount(text: str) -> Amount | None:
    if plainest := _PLAINEST.fullmatch(text):  # the commonest case, and many times quicker
        return Amount({".": float(text)} if plainest[1] else {".": int(text), ",": int(text)}, "")
    text = text.translate(_USUAL_SIGNS)
    # Accountants have two more ways to write a minus.
    if bracketed := re.fullmatch(r"([^\d(]*)\((.+)\)([^\d)]*)", text):
        text = "-" + "".join(bracketed.groups())
    elif text.endswith("-"):
        text = f"-{text[:-1]}"
    if not (found := _AMOUNT.fullmatch(text)):
        return None
    sign = -1 if "-" in found["sign"] + found["inner_sign"] else 1
    values: dict[str, int | float] = {}
    for mark, pattern in _DIGITS.items():
        plain = found["digits"].translate(_TO_PLAIN[mark])
        if pattern.fullmatch(found["digits"]) and not is_code(plain) and plain.count(".") < 2:
            values[mark] = sign * (int(plain) if plain.isdigit() else float(plain))
    unit = " ".join(filter(None, found.group("before", "after", "word")))
    return Amount(values, unit) if values else None


def is_code(text: str) -> bool:
    return text.isdigit() and (len(text) > MOST_DIGITS or text[0] == "0" != text)
