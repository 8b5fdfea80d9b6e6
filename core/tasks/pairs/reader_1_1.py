"""How version 1.1 read a file of pairs, mistakes and all, so that its runs still resume."""

import csv
import io
import json
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from core.data.files import MAX_PAIRS_BYTES, read_text
from core.data.tokenizers import Record
from core.data.words import ANSWER, QUESTION, STOP, WORD, joints
from core.tasks.pairs.reading import Pair
from core.tasks.source import Source

USUAL_NAMES = {
    "question": "question english_prompt sql_prompt prompt instruction q nl input text source",
    "answer": "answer sql_statement sql query completion response output a target",
    "context": "context create_statement sql_context schema input",
}


def read_pairs(source: Source) -> list[Pair]:
    text = read_text(Path(source.pairs or ""), source.encoding).strip("\n")
    try:
        rows = list(_json_rows(text) if text.lstrip()[0] in "[{" else _table_rows(text))
        fields = _fields(source, list(dict.fromkeys(name for row in rows for name in row)))
        texts = ([_text(row.get(name)) for name in fields] for row in rows)
        pairs = [Pair(0, question, answer, context) for question, answer, context in texts]
    except (ValueError, TypeError, AttributeError, IndexError, RecursionError, csv.Error):
        raise source.changed() from None  # it was read once, so it is not the file that it was
    return [pair for pair in pairs if pair.question and pair.answer]


def records_of(pairs: list[Pair]) -> list[Record]:
    with_context, records = any(pair.context for pair in pairs), []
    for pair in pairs:
        lead = [*WORD.findall(pair.context), QUESTION] if with_context else []
        question, answer = WORD.findall(pair.question), WORD.findall(pair.answer)
        records.append((*lead, *question, ANSWER, *answer, STOP))
    return records


def tight_joints(pairs: list[Pair]) -> set[str]:
    """Those at which the answers mostly have no space."""
    votes: Counter[str] = Counter()
    for pair in pairs[:: len(pairs) // 5000 + 1]:
        found = list(WORD.finditer(pair.answer))
        for joint, (a, b) in zip(joints(word[0] for word in found), pairwise(found), strict=True):
            votes[joint] += 1 if a.end() == b.start() else -1
    return {joint for joint, lead in votes.items() if lead > 0}


def _fields(source: Source, names: list[str]) -> list[str | None]:
    given = source.question_field, source.answer_field, source.context_field
    by_key = {_key(name): name for name in reversed(names)}
    named = {_key(name) for name in given if name}
    fields: list[str | None] = []
    for name, usual in zip(given, USUAL_NAMES.values(), strict=True):
        keys = [_key(name)] if name else [key for key in usual.split() if key not in named]
        found = (by_key[key] for key in keys if key in by_key and by_key[key] not in fields)
        fields.append(next(found, None))
    return fields


def _key(name: str) -> str:
    return name.strip().casefold().replace(" ", "_")


def _text(value: Any) -> str:
    return "" if value is None else str(value).encode(errors="replace").decode().strip()


def _json_rows(text: str) -> Iterator[Any]:
    decoder, at, first = json.JSONDecoder(parse_float=str, parse_int=str), 0, True
    while at < len(text):
        if text[at].isspace():
            at += 1
            continue
        value, at = decoder.raw_decode(text, at)
        if isinstance(value, dict) and first and not text[at:].strip():
            lists = (v for v in value.values() if isinstance(v, list) and v)
            value = next((v for v in lists if isinstance(v[0], dict)), value)
        first = False
        yield from value if isinstance(value, list) else [value]


def _table_rows(text: str) -> Iterator[Any]:
    heading, _, rest = text.partition("\n")
    delimiter = max("\t,;", key=heading.count)
    if heading.lower().startswith("sep=") and len(heading) == 5:
        delimiter, text = heading[4], rest
    csv.field_size_limit(MAX_PAIRS_BYTES)
    style: dict[str, Any] = {"delimiter": delimiter, "strict": True, "skipinitialspace": True}
    try:
        lines = list(csv.reader(io.StringIO(text), **style))
    except csv.Error:
        lines = list(csv.reader(io.StringIO(text), quoting=csv.QUOTE_NONE, **style))
    names, *rows = [cells for cells in lines if "".join(cells).strip()]
    for cells in rows:
        yield dict(zip(map(str.strip, names), cells, strict=False))
