"""The words on the screen, each explained in place and with its value now."""

import re
import tomllib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from core.errors import TinySQLError
from tinysql_tui.drawing.canvas import Canvas
from tinysql_tui.inference.jobs import Pending
from tinysql_tui.lessons import figures
from tinysql_tui.panes import name_of
from tinysql_tui.state.view_state import ViewState

THIS_VIEW = "this view"


class Place(NamedTuple):
    y: int
    columns: range
    term: str


@cache
def glossary() -> dict[str, dict[str, Any]]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))


@cache
def _pattern() -> re.Pattern[str]:
    """One group for each term. An earlier one wins where two begin at the same place."""
    terms = "|".join(f"({entry.get('match', name)})" for name, entry in glossary()["terms"].items())
    return re.compile(rf"(?<![\w-])(?:{terms})(?![\w-])")


def places(canvas: Canvas, rows: int) -> list[Place]:
    """Where each term stands, in reading order."""
    names = list(glossary()["terms"])
    return [
        Place(y, range(*match.span()), names[(match.lastindex or 1) - 1])
        for y, row in enumerate(canvas.cells[:rows])
        for match in _pattern().finditer("".join(cell[:1] or " " for cell in row))
    ]


def explanation(term: str, state: ViewState) -> str:
    view = glossary()["pages"].get(name_of(state.subject), glossary()["views"][state.subject.view])
    entry = view if term == THIS_VIEW else glossary()["terms"][term]
    with suppress(Pending, TinySQLError):
        return f"{entry['text']} {figures.filled(entry.get('now', ''), state)}".strip()
    return str(entry["text"])


def search(text: str) -> dict[str, str]:
    """Terms and their meanings: those so spelled, then those so begun, then any that mention it."""
    wanted, ranks = text.casefold(), {}
    for term, entry in glossary()["terms"].items():
        if re.fullmatch(entry.get("match", term), text, re.IGNORECASE):
            ranks[term] = 0
        elif term.casefold().startswith(wanted):
            ranks[term] = 1
        elif wanted in f"{term} {entry['text']}".casefold():
            ranks[term] = 2
    ordered = sorted(ranks, key=lambda term: (ranks[term], term.casefold()))
    return {term: glossary()["terms"][term]["text"] for term in ordered}
