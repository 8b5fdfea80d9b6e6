"""Rows from JSON: a record a line, a list of records, or an object that wraps such a list."""

import json
import re
from collections.abc import Iterator
from typing import Any

from core.errors import TinySQLError
from core.tasks.pairs.chats import holds_chat, is_chat
from core.tasks.pairs.rows import Row, Rows
from core.tasks.tables.delimited import MOST_TITLE_LINES
from core.tasks.tables.places import places

OPENING = re.compile(r'^[ \t]*(\{\s*["}]|\[\s*[\[{\]])', re.MULTILINE)
_SPACE, _BETWEEN_MEMBERS = re.compile(r"\s*"), re.compile(r"[\s,:]*")
# Numbers stay as they were written, and pandas's NaN is a missing value.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=lambda _: None)
Placed = tuple[int, Any]  # where a value begins in the text, and the value


def json_rows(text: str) -> Rows:
    start, notes = _start(text), list[str]()
    if title := text[:start].strip():
        lines = range(1, text.count("\n", 0, start) + 1)
        notes.append(f"passed over {places(lines)}, above the JSON: {title[:40]!r}")
    values = list(_values(text, start))
    if len(values) == 1 and isinstance(values[0][1], dict) and not holds_chat(values[0][1]):
        values = _unwrapped(text, values[0], notes)
    rows, line, counted = list[Row](), 1, 0
    for at, record in (record for value in values for record in _records(text, value)):
        line, counted = line + text.count("\n", counted, at), at
        if not isinstance(record, dict):
            raise TinySQLError(
                f"record {len(rows) + 1}, on line {line}, is not an object with named fields"
            )
        rows.append(Row(line, record))
    if len({row.place for row in rows}) == len(rows):
        return Rows(rows, notes)
    return Rows([Row(n, row.fields) for n, row in enumerate(rows, 1)], notes, "record")


def _start(text: str) -> int:
    """After any title or comments. A broken first record is not taken for one."""
    found = OPENING.search(text)
    above = text[: found.start()] if found else ""
    is_title = above.count("\n") <= MOST_TITLE_LINES and not re.search(r"(?m)^\s*[\[{]", above)
    return len(above) if is_title else 0


def _values(text: str, at: int) -> Iterator[Placed]:
    while (began := _after(_SPACE, text, at)) < len(text):
        try:
            value, at = _DECODER.raw_decode(text, began)
        except json.JSONDecodeError as error:
            # A record that lacks its closing brace is found out only where the next one begins.
            first = text.count("\n", 0, began) + 1
            is_unclosed = text[began] == "{" and error.colno == 1 and error.lineno > first
            line = first if is_unclosed else error.lineno
            raise TinySQLError(f"line {line} is not JSON: {error.msg}") from None
        except RecursionError:
            raise TinySQLError("its JSON is nested too deeply") from None
        yield began, value


def _members(text: str, opening: int) -> Iterator[Placed]:
    """Of a list or an object that is known to be sound. An object's keys and values alternate."""
    at = opening + 1
    while text[began := _after(_BETWEEN_MEMBERS, text, at)] not in "]}":
        value, at = _DECODER.raw_decode(text, began)
        yield began, value


def _records(text: str, placed: Placed) -> Iterator[Placed]:
    found = _members(text, placed[0]) if isinstance(placed[1], list) else [placed]
    for at, record in [placed] if is_chat(placed[1]) else found:
        yield at, {"messages": record} if is_chat(record) else record


def _unwrapped(text: str, wrapper: Placed, notes: list[str]) -> list[Placed]:
    """The one list of records in an object or, of several, the one to train on."""
    members = list(_members(text, wrapper[0]))
    lists = {
        name: (at, value)
        for (_, name), (at, value) in zip(members[::2], members[1::2], strict=True)
        if isinstance(value, list) and value and isinstance(value[0], dict)
    }
    if len(lists) < 2:
        return list(lists.values()) or [wrapper]
    training = [name for name in lists if name.casefold().startswith("train")]
    chosen = training or [name for name in lists if name in ("data", "examples", "pairs")]
    if len(chosen) != 1:
        raise TinySQLError(
            f"it holds several lists ({', '.join(lists)[:200]}): name the one to learn “train”"
        )
    others = ", ".join(f"“{name}”" for name in lists if name != chosen[0])
    notes.append(f"read the list “{chosen[0]}”, and not {others}")
    return [lists[chosen[0]]]


def _after(pattern: re.Pattern[str], text: str, at: int) -> int:
    match = pattern.match(text, at)
    return match.end() if match else at
