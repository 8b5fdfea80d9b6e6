"""One cell as a date or a time, written as ISO 8601 does, so that it sorts."""

import re
from contextlib import suppress
from datetime import date

DAY_FIRST, MONTH_FIRST = ORDERS = "day first", "month first"
LAST_SHORT_YEAR = 40  # 40 is 2040, and 41 is 1941
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:length]: number for number, name in enumerate(_MONTHS.split(), 1) for length in (3, 4, 9)
}
_ISO = re.compile(r"\d{4}-(0[1-9]|1[0-2])(-[0-3]\d([T ]\d\d:\d\d[\d:.]* ?(Z|UTC|[-+][\d:]+)?)?)?")
_TIME = re.compile(
    r"(?:^|,? (?:at )?)(\d\d?)(:\d\d(?::\d\d(?:\.\d+)?)?) ?(?:([ap])\.?m\.?)?(?: gmt| utc)?$"
)
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<year>\d{4}|\d\d)"
_MONTH, _NAME, _GAP = r"(?P<month>\d\d?)", r"(?P<month>[a-z]{3,9})", r"(?:[-/ ]|[.,] ?| of )"
_FORMS = [
    (re.compile(pattern), orders)
    for pattern, orders in [
        (rf"(?P<year>\d{{4}})[-/.年](?P<month>\d\d?|[a-z]{{3}})[-/.月]{_DAY}日?", ORDERS),
        (rf"{_DAY}[-/]{_MONTH}[-/]{_YEAR}", (DAY_FIRST,)),
        (rf"{_MONTH}[-/]{_DAY}[-/]{_YEAR}", (MONTH_FIRST,)),
        (rf"{_DAY}\. ?{_MONTH}\. ?(?P<year>\d{{4}}|(?<=\d\d\.\d\d\.)\d\d)", ORDERS),
        (rf"{_DAY}{_GAP}?{_NAME}{_GAP}?{_YEAR}", ORDERS),
        (rf"{_NAME}{_GAP}{_DAY}{_GAP}{_YEAR}", ORDERS),
        (rf"(?P<month>[a-z]{{3,9}}|\d\d?(?=/)){_GAP}(?P<year>(19|20)\d\d)", ORDERS),
        (rf"{_NAME}-(?P<year>\d\d)", ORDERS),  # as Excel writes a month
    ]
]


def iso_dates(text: str) -> dict[str, str]:
    """By each order of day and month in which it can be read."""
    if _ISO.fullmatch(text):
        return dict.fromkeys(ORDERS, text)
    text, clock = _WEEKDAY.sub("", " ".join(text.lower().split())), ""
    if time := _TIME.search(text):
        hour = int(time[1]) % 12 + 12 * (time[3] == "p") if time[3] else int(time[1])
        text, clock = text[: time.start()], f"{hour:02}{time[2]}"
        if not text:
            return dict.fromkeys(ORDERS, clock)
    dates: dict[str, str] = {}
    for form, orders in _FORMS:
        if found := form.fullmatch(text):
            with suppress(ValueError):
                dates |= dict.fromkeys(orders, f"{_iso(**found.groupdict())} {clock}".strip())
    return dates


def _iso(year: str, month: str, day: str = "") -> str:
    century = 0 if len(year) == 4 else 2000 if int(year) <= LAST_SHORT_YEAR else 1900
    whole = date(century + int(year), _MONTH_NUMBERS.get(month) or int(month), int(day or 1))
    return whole.isoformat()[: 10 if day else 7]
