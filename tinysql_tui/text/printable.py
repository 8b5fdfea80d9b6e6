"""Text from users, files and models, made safe to show: nothing in it can command a terminal."""

import re
import unicodedata
from functools import lru_cache

_PICTURES = {"\n": "⏎", "\t": "⇥", "\x7f": "␡"}
_ESCAPES = {"n": "\n", "t": "\t", "\\": "\\"}
_VARIATION_SELECTORS = re.compile("[\ufe0e\ufe0f]")  # terminals disagree on the width they give


def printable(text: str, keep: str = "") -> str:
    """Control and format characters become visible, apart from those in `keep`."""
    if text.isprintable() and (text.isascii() or not _VARIATION_SELECTORS.search(text)):
        return text
    return "".join(c if c in keep or _is_safe(c) else _picture(c) for c in text)


@lru_cache(maxsize=8192)
def token_label(token: str) -> str:
    """A token on its own, where a space or a lone accent would otherwise not be seen."""
    if unicodedata.category(token[0]).startswith("M") and _is_safe(token[0]):
        token = "◌" + token
    return printable(token).replace(" ", "␣")


def to_editable(text: str) -> str:
    """One line in which whatever cannot be typed is a backslash escape."""
    return "".join(
        c if c != "\\" and _is_safe(c) else c.encode("unicode_escape").decode() for c in text
    )


def from_editable(line: str) -> str:
    def character(match: re.Match[str]) -> str:
        return _ESCAPES.get(match[1]) or ("\r" if match[1] == "r" else chr(int(match[1][1:], 16)))

    return re.sub(
        r"\\([ntr\\]|x[\da-f]{2}|u[\da-f]{4}|U00(?:0[\da-f]|10)[\da-f]{4})", character, line
    )


def _is_safe(character: str) -> bool:
    return character.isprintable() and not _VARIATION_SELECTORS.match(character)


def _picture(character: str) -> str:
    code = ord(character)
    return _PICTURES.get(character) or (chr(0x2400 + code) if code < 0x20 else f"‹{code:04X}›")
