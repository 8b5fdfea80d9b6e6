"""From a file to its pairs, with a note on whatever was left out."""

import json
import re
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from core.data.files import read_text
from core.errors import TinySQLError
from core.tasks.pairs.chats import ANSWERERS, ASKERS, holds_chat, turns_of, usual_role
from core.tasks.pairs.fields import choose_fields
from core.tasks.pairs.json_rows import OPENING, json_rows
from core.tasks.pairs.rows import Row, Rows
from core.tasks.source import Source
from core.tasks.tables.named_rows import named_rows
from core.tasks.tables.places import places

JSON_SUFFIXES = ".json", ".jsonl", ".ndjson"
SHOWN = 60  # characters of each field of the first pair
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")


class Pair(NamedTuple):
    place: int
    question: str
    answer: str
    context: str
    turns: tuple[tuple[str, str], ...] = ()  # in a chat, the context as (role, text)


class Pairs(NamedTuple):
    pairs: list[Pair]
    notes: list[str]
    unit: str  # what a pair's place counts


class _LeftOut(NamedTuple):
    place: int
    why: str


def read_pairs(source: Source) -> Pairs:
    path = Path(source.pairs or "")
    rows, notes, unit = read_rows(
        path, source.encoding, lambda names: list(choose_fields(source, names).values())
    )
    try:
        if not rows:
            raise TinySQLError("it holds no pairs")
        chat = holds_chat(rows[0].fields)
        if chat and not (source.question_field or source.answer_field):
            found = [pair for row in rows for pair in exchanges(row)]
            which = f"each reply in “{chat[-1]}” answers the turn before, and earlier turns are"
            which += " the context"
        else:
            fields = _text_fields(source, rows, unit)
            found = [_pair(row, fields) for row in rows]
            which = ", ".join(f"the {role} from “{name}”" for role, name in fields.items())
    except TinySQLError as error:
        raise TinySQLError(f"{path}: {error}") from None
    pairs = [pair for pair in found if isinstance(pair, Pair)]
    left_out: dict[str, list[int]] = {}
    for pair in found:
        if isinstance(pair, _LeftOut):
            left_out.setdefault(pair.why, []).append(pair.place)
    notes += [
        f"left out {len(at):,} with {why}: {places(at, unit)}" for why, at in left_out.items()
    ]
    first = [_shown(pair) for pair in pairs[:1]]
    return Pairs(pairs, [f"read {len(pairs):,} pairs: {which}", *first, *notes], unit)


def read_rows(path: Path, encoding: str, wanted: Callable[[list[str]], list[str]]) -> Rows:
    """From JSON, JSONL, CSV or TSV. A table's cells stay text.

    `wanted` is given the names on a line that may be a table's header. It returns those that will
    be read, or raises TinySQLError if they are not the names that it needs.
    """
    text = read_text(path, encoding)
    named_json = path.suffix.lower() in JSON_SUFFIXES
    try:
        if OPENING.match(text.lstrip()) or (named_json and re.search(r"(?m)^\s*[\[{]", text)):
            return json_rows(text)
        rows, notes = named_rows(text, path.suffix, wanted)
    except TinySQLError as error:
        raise TinySQLError(f"{path}: {error}") from None
    return Rows([Row(line, fields) for line, fields in rows.items()], notes)


def _text_fields(source: Source, rows: list[Row], unit: str) -> dict[str, str]:
    """One that holds text is preferred: Spider has its SQL as `query`, and a tree as `sql`."""
    names = list(dict.fromkeys(name for row in rows for name in row.fields))
    with_text = {name for row in rows for name, value in row.fields.items() if type(value) is str}
    try:
        return choose_fields(source, [name for name in names if name in with_text])
    except TinySQLError:
        fields = choose_fields(source, names)
    for name in fields.values():
        if name not in with_text and isinstance(rows[0].fields.get(name), list | dict):
            raise TinySQLError(f"in {unit} {rows[0].place}, {name} is not text")
    return fields


def _pair(row: Row, fields: dict[str, str]) -> Pair | _LeftOut:
    values = {role: row.fields.get(name) for role, name in fields.items()}
    for role, value in values.items():
        if isinstance(value, list | dict):
            return _LeftOut(row.place, f"a “{fields[role]}” that is not text")
    return _checked(
        row.place, *(_text(values.get(role)) for role in ("question", "answer", "context"))
    )


def exchanges(row: Row) -> Iterator[Pair | _LeftOut]:
    turns = list(turns_of(row.fields))
    said = [turn.text or "" for turn in turns]
    for at, turn in enumerate(turns):
        if turn.role not in ANSWERERS:
            continue
        if any(earlier.text is None for earlier in turns[: at + 1]):
            yield _LeftOut(row.place, "a turn that is not text")
        elif at == 0 or turns[at - 1].role not in ASKERS:
            yield _LeftOut(row.place, "no question")
        else:
            pair = _checked(row.place, said[at - 1], said[at], "\n".join(said[: at - 1]))
            earlier = tuple((usual_role(role), text or "") for role, text in turns[: at - 1])
            yield pair._replace(turns=earlier) if isinstance(pair, Pair) else pair
    if not turns or turns[-1].role not in ANSWERERS:
        yield _LeftOut(row.place, "no answer")


def _checked(place: int, question: str, answer: str, context: str) -> Pair | _LeftOut:
    if not question.strip() or not answer.strip():
        return _LeftOut(place, "no answer" if question.strip() else "no question")
    if _HALF_A_CHARACTER.search(question + answer + context):
        return _LeftOut(place, "half of a \\u escape")
    texts = question.strip(), answer, context.strip()
    question, answer, context = (unicodedata.normalize("NFC", text) for text in texts)
    return Pair(place, question, answer, context)


def _text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value)


def _shown(pair: Pair) -> str:
    def short(text: str) -> str:
        return f"“{text[:SHOWN]}…”" if len(text) > SHOWN else f"“{text}”"

    context = f", with the context {short(pair.context)}" if pair.context else ""
    return f"the first is {short(pair.question)} → {short(pair.answer)}{context}"
