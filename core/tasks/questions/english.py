"""Cutting a question into words and numbers, and bringing a word's forms together."""

import re
import unicodedata
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_ORDINAL = r"(?:st|nd|rd|th)?"
_WRITTEN_DATE = re.compile(
    rf"\b(?:(?P<before>\d\d?){_ORDINAL} (?:of )?)?{_MONTH} (?:(?P<after>\d\d?){_ORDINAL},? )?"
    r"(?:of )?(?P<year>\d{4})\b",
    re.IGNORECASE,
)
_YEAR = re.compile(r"\d{4}")  # far quicker to look for than a date
_PIECE = re.compile(
    r"\d{4}-\d\d(?:-\d\d)?\b"  # a date
    r"|(?:(?<![\w-])-)?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?<![\w.])(?=\.\d))(?:\.\d+)?"  # a number
    r"|[^\W\d_][^\W_]*"  # a word
    r"|[<>!]=|<>|[<>=+#$%]"
)
_QUOTED = re.compile(r'"([^"]+)"|“([^”]+)”|(?<!\w)[\'‘`](?!s\b)(.+?)[\'’`](?!\w)')
_NOT = re.compile(r"\b(do|does|did|is|are|was|were|has|have)n['’]?t\b", re.IGNORECASE)
_SAME = {
    **{"has": "have", "had": "have", "<>": "!=", "%": "percent", "ids": "id"},
    **{"people": "person", "men": "man", "women": "woman", "children": "child"},
    **{word: word for word in ("does", "series", "species", "news", "whats", "besides")},
    **{f"{word}s": word for word in ("movie", "cookie", "calorie", "rookie", "tie", "pie", "use")},
}
_COUNTING = "zero one two three four five six seven eight nine ten eleven twelve"
_COUNTING += " thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
NUMBER_WORDS = {word: number for number, word in enumerate(_COUNTING.split())}
NUMBER_WORDS |= {word: 20 + 10 * at for at, word in enumerate(_TENS.split())}
SCALES = {"hundred": 100, "k": 1000, "thousand": 1000, "million": 10**6, "billion": 10**9}
_BEFORE_A_COUNT = {"than", "least", "most", "over", "under", "above", "below", "exactly", "only"}


class Piece(NamedTuple):
    word: str  # small, singular and without accents
    start: int
    end: int


def normal(text: str) -> str:
    """With dates as SQL writes them, and "don't" as two words."""
    text = _NOT.sub(r"\1 not", " ".join(unicodedata.normalize("NFC", text).split()))
    return _WRITTEN_DATE.sub(_in_figures, text) if _YEAR.search(text) else text


def _in_figures(date: re.Match[str]) -> str:
    month, day = _MONTHS.index(date["month"][:3].casefold()) + 1, date["before"] or date["after"]
    return f"{date['year']}-{month:02}" + (f"-{int(day):02}" if day else "")


def pieces(text: str) -> list[Piece]:
    return [Piece(tidy(found[0]), *found.span()) for found in _PIECE.finditer(text)]


@lru_cache(maxsize=20_000)
def words(text: str) -> tuple[str, ...]:
    return tuple(map(tidy, _PIECE.findall(text)))


def quoted(text: str) -> list[tuple[int, int]]:
    return [found.span(found.lastindex or 0) for found in _QUOTED.finditer(text)]


@lru_cache(maxsize=20_000)
def tidy(word: str) -> str:
    letters = unicodedata.normalize("NFD", word.casefold())
    word = "".join(letter for letter in letters if not unicodedata.combining(letter))
    if word in _SAME:
        return _SAME[word]
    if len(word) <= 3 or not word.endswith("s") or word.endswith(("ss", "us", "is")):
        return word
    if word.endswith("ies"):
        return word[:-3] + "y"
    return word[:-2] if re.search(r"(ss|[cs]h|x|[^oa]us|to)es$", word) else word[:-1]


def plural(phrase: str) -> str:
    if phrase.endswith("s"):
        return phrase
    many = re.sub(r"(?<=[^aeiou])y$", "ie", phrase) + ("es" if phrase[-1] in "xh" else "s")
    return many if words(many) == words(phrase) else phrase


def root(word: str) -> str:
    """The same for open, opened, opening and opener."""
    bare = re.sub(r"(?<=\w{3})(ing|i?e[dr]|or|ment|ion|e|y)$", "", word)
    return re.sub(r"(\w)\1$", r"\1", bare)


def is_short_for(short: str, word: str) -> bool:
    """As sev is for severity, and stn for station."""
    if not 3 <= len(short) <= min(5, len(word) - 2) or short[0] != word[0]:
        return False
    letters = iter(word)
    is_skeleton = not set(short[1:]) & set("aeiouy") and all(one in letters for one in short)
    return is_skeleton or word.startswith(short)


def is_a_slip(typed: str, word: str) -> bool:
    """A letter too many or too few, or two swapped. In a long word, also a wrong one."""
    if min(len(typed), len(word)) < 4 or typed[0] != word[0] or abs(len(typed) - len(word)) > 1:
        return False
    at = next((at for at, (a, b) in enumerate(zip(typed, word, strict=False)) if a != b), None)
    if at is None or typed[at + 1 :] == word[at:] or typed[at:] == word[at + 1 :]:
        return len(word) >= 5
    swapped = typed[:at] + typed[at : at + 2][::-1] + typed[at + 2 :]
    return swapped == word or (len(word) >= 7 and typed[at + 1 :] == word[at + 1 :])


def number_at(said: list[str], at: int, scales: dict[str, int]) -> tuple[str, int] | None:
    """The number or date that begins at this word, and how many words it takes."""
    word, following = said[at], "".join(said[at + 1 : at + 2])
    if word[-1].isdecimal() and not word[0].isalpha():
        if "-" in word[1:] or (word.isascii() and word.isdecimal() and following not in scales):
            return word, 1  # 007 may be a code
        value, taken = Decimal(word.replace(",", "")), 1
        while at + taken < len(said) and said[at + taken] in scales:
            value, taken = value * scales[said[at + taken]], taken + 1
        return f"{value.normalize():f}", taken
    if word == "one" and said[at - 1] not in _BEFORE_A_COUNT and following not in scales:
        return None  # "the oldest one"
    if word in NUMBER_WORDS or (word in scales and len(word) > 1):
        return _spelled_number(said[at:], scales, joins="between" not in said[:at])
    return None


def _spelled_number(said: list[str], scales: dict[str, int], joins: bool) -> tuple[str, int]:
    """Such as "two thousand three hundred and five". "Two three" is two numbers."""
    total = part = taken = 0
    room = 100  # the next word for a number must be below this
    for at, word in enumerate(said):
        if (number := NUMBER_WORDS.get(word)) is not None and number < room:
            part, room = part + number, 10 if number >= 20 else 0
        elif scales.get(word) == 100 and part < 100:
            part, room = 100 * (part or 1), 100
        elif word in scales and word != "hundred":
            total, part, room = total + (part or 1) * scales[word], 0, 100
        elif word == "and" and joins and room == 100 and at == taken:
            continue
        else:
            break
        taken = at + 1
    return str(total + part), taken
