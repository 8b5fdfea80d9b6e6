"""Reading questions and answers from JSONL, JSON, CSV or TSV."""

import csv
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from core.data.files import MAX_PAIRS_BYTES, read_text
from core.errors import TinySQLError
from core.tasks.source import Source

USUAL_NAMES = {
    "question": (
        "question",
        "english_prompt",
        "sql_prompt",
        "prompt",
        "instruction",
        "q",
        "nl",
        "input",
        "text",
        "source",
    ),
    "answer": (
        "answer",
        "sql_statement",
        "sql",
        "query",
        "completion",
        "response",
        "output",
        "a",
        "target",
    ),
    "context": ("context", "create_statement", "sql_context", "schema", "input"),
}
DELIMITERS = "\t,;"
Row = tuple[str, dict[str, Any]]  # where it is, and its fields


class Pair(NamedTuple):
    question: str
    answer: str
    context: str


def read_pairs(source: Source) -> tuple[list[Pair], list[str]]:
    """The pairs, and notes on how they were read."""
    path = Path(source.pairs or "")
    text = read_text(path, source.encoding).strip("\n")
    try:
        rows = list(_json_rows(text) if text.lstrip()[0] in "[{" else _table_rows(text))
        if not rows:
            raise TinySQLError("it holds no pairs")
        names = list(dict.fromkeys(name for _, row in rows for name in row))
        fields = _fields(source, names)
        pairs = [Pair(*(_text(row, fields.get(role)) for role in Pair._fields)) for row in rows]
    except TinySQLError as error:
        raise TinySQLError(f"{path}: {error}") from None
    whole = [pair for pair in pairs if pair.question and pair.answer]
    which = ", ".join(f"the {role} from “{name}”" for role, name in fields.items())
    notes = [f"read {len(whole):,} pairs: {which}"]
    if len(whole) < len(pairs):
        notes.append(f"left out {len(pairs) - len(whole):,} with no question or no answer")
    return whole, notes


def _fields(source: Source, names: list[str]) -> dict[str, str]:
    given = {
        "question": source.question_field,
        "answer": source.answer_field,
        "context": source.context_field,
    }
    by_key = {_key(name): name for name in reversed(names)}
    named = {_key(name) for name in given.values() if name}
    fields: dict[str, str] = {}
    for role, name in given.items():
        keys = [_key(name)] if name else [key for key in USUAL_NAMES[role] if key not in named]
        found = [
            by_key[key] for key in keys if key in by_key and by_key[key] not in fields.values()
        ]
        if found:
            fields[role] = found[0]
        elif name or role != "context":
            problem = (
                f"it has no field {name}"
                if name
                else f"no field is named like {'an' if role == 'answer' else 'a'} {role}"
            )
            raise TinySQLError(
                f"{problem}. Name one with --{role}-field: it has {', '.join(names)[:200]}."
                " A table needs a first line of names."
            )
    return fields


def _key(name: str) -> str:
    return name.strip().casefold().replace(" ", "_")


def _text(row: Row, field: str | None) -> str:
    value = row[1].get(field) if field else None
    if isinstance(value, list | dict):
        raise TinySQLError(f"in {row[0]}, {field} is not text")
    return "" if value is None else str(value).encode(errors="replace").decode().strip()


def _json_rows(text: str) -> Iterator[Row]:
    """One value after another, be it a line at a time, a list, or an object that wraps a list."""
    decoder, at, count = json.JSONDecoder(parse_float=str, parse_int=str), 0, 0
    while at < len(text):
        if text[at].isspace():
            at += 1
            continue
        began = at
        try:
            value, at = decoder.raw_decode(text, at)
        except json.JSONDecodeError as error:
            raise TinySQLError(f"line {error.lineno} is not JSON: {error.msg}") from None
        except RecursionError:
            raise TinySQLError("its JSON is nested too deeply") from None
        if isinstance(value, dict) and count == 0 and not text[at:].strip():
            value = next(
                (v for v in value.values() if isinstance(v, list) and v and isinstance(v[0], dict)),
                value,
            )
        for row in value if isinstance(value, list) else [value]:
            count += 1
            if not isinstance(row, dict):
                line = text.count("\n", 0, began) + 1
                raise TinySQLError(
                    f"record {count}, from line {line} on, is not an object with named fields"
                )
            yield f"record {count}", row


def _table_rows(text: str) -> Iterator[Row]:
    heading, _, rest = text.partition("\n")
    delimiter, skipped = max(DELIMITERS, key=heading.count), 0
    if heading.lower().startswith("sep=") and len(heading) == 5:  # as Excel writes
        delimiter, text, skipped = heading[4], rest, 1
    csv.field_size_limit(MAX_PAIRS_BYTES)
    try:
        lines = _lines(text, delimiter, quoted=True)
    except TinySQLError:
        if delimiter != "\t":
            raise
        lines = _lines(text, delimiter, quoted=False)  # in most TSV files a quote is just a quote
    names = [name.strip() for name in lines[0][1]] if lines else []
    for line, cells in lines[1:]:
        if any(cell.strip() for cell in cells[len(names) :]):
            raise TinySQLError(
                f"line {line + skipped} has {len(cells)} cells, and the first has {len(names)}."
                f" A cell with {delimiter!r} in it needs double quotes around it."
            )
        yield f"line {line + skipped}", dict(zip(names, cells, strict=False))


def _lines(text: str, delimiter: str, quoted: bool) -> list[tuple[int, list[str]]]:
    reader = csv.reader(
        io.StringIO(text),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        strict=True,
        skipinitialspace=True,
    )
    lines: list[tuple[int, list[str]]] = []
    try:
        lines.extend((reader.line_num, cells) for cells in reader if "".join(cells).strip())
    except csv.Error:
        raise TinySQLError(
            f"the row after line {lines[-1][0] if lines else 0} has a double quote that is"
            " not closed, or not doubled"
        ) from None
    return lines
