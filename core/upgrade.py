"""Format 1, as releases 1.0 to 1.3 stored it, turned into today's. No file is rewritten.

Those runs kept no token ids, so their corpus is read again from its files: by today's readers or,
where those would now cut it otherwise, by the old ones at the end of this module. A run that is
resumed is given its data file, and stands on its own from then on.
"""

# `Path.exists` raises on a name that is too long.
# ruff: noqa: PTH110

from __future__ import annotations

import copy
import csv
import hashlib
import io
import json
import os
import re
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from core.checkpoints.chat import ChatTemplate
from core.checkpoints.header import GARBLED, damaged, read_description
from core.data.files import MAX_PAIRS_BYTES, read_text
from core.data.framing import FramedTokenizer
from core.data.tokenizers import CharacterTokenizer
from core.errors import TinySQLError
from core.runs.planning import Sizes, plan_for, resolved
from core.settings import Settings, name_of_model
from core.stages.pretrain import FOR_RECORDS
from core.tasks.source import BPE, HUB_PREFIX, Source, absolute
from core.tasks.sources import kind_of
from core.tasks.sql import dialects, lexer
from core.training.plan import Tuning

if TYPE_CHECKING:
    from core.checkpoints.data_file import Private
    from core.data.tokenizers import Record, Tokenizer
    from core.tasks.dataset import Dataset
    from core.tasks.task import Task

Stored = dict[str, Any]
TUNING_1_0 = Tuning(5.0, 1.5, 0.45, 0.8, (0.98, 0.96), 0.05, 0.09, 0.1, 0.22, 0.045, 0.4, 0.14)


def record(stored: Stored, folder: Path) -> Stored:
    """run.json, with the plan that its settings stood for."""
    chosen = stored["settings"]
    source = _source(chosen["source"], folder)
    settings = resolved(msgspec.convert(chosen | {"source": asdict(source)}, Settings))
    described = _any_snapshot(folder)
    tokenizer = described.get("language", {}).get("tokenizer", {})
    has_answers = bool(tokenizer.get("mark")) or bool({"gaps", "phrasebook"} & tokenizer.keys())
    own_writing = described.get("first", {}).get("own_writing", False)
    size, weights = stored.get("vocabulary", 0), stored["parameters"]
    plan = plan_for(settings, Sizes(size, weights, weights, has_answers, own_writing))
    is_1_0 = "tuning" not in chosen
    if is_1_0 and plan.tuning and plan.tuning.momentum == FOR_RECORDS.momentum:
        plan = replace(plan, tuning=TUNING_1_0)
    if settings.start and plan.tuning:
        tuning = replace(plan.tuning, warm_up=0.03, hold=0.2, decay=0)
        plan = replace(plan, tuning=tuning, length_bands=1, prompts_in_turn=False)
    upgraded: Stored = {
        "settings": asdict(settings),
        "plan": asdict(plan),
        "home": absolute(str(folder)),
    }
    if data := described.get("language", {}).get("source"):  # a reward run's is its base model's
        source = _source(data, folder)
    upgraded["answers_english"] = kind_of(source).answers_english
    if is_1_0 or _old_reader(chosen["source"]):  # today's settings would train another model
        upgraded["content"] = "never the same"
    return stored | upgraded


def _any_snapshot(folder: Path) -> Stored:
    for path in sorted(folder.glob("snapshots/step-*.safetensors")):
        try:
            return read_description(path)
        except (TinySQLError, OSError):
            continue
    return {}


def snapshot(description: Stored, path: Path) -> tuple[Stored, Private]:
    """What today's would say, and the rest, which a run now keeps apart."""
    from core.checkpoints.data_file import Private
    from core.data.corpus import Example

    folder = path.parent.parent if path.parent.name == "snapshots" else path.parent
    language, upgraded, examples = dict(description["language"]), dict(description), []
    language["tokenizer"] = _tokenizer(language["tokenizer"])
    if written := language["source"]:
        source = _source(written, folder)
        language |= {"source": asdict(source), "database": source.db or language["database"]}
    if first := description.get("first"):
        examples = msgspec.convert(first["examples"], list[Example])
        stage = "reward" if first.get("reward") else "fine-tune"
        upgraded["base_model"] = first | {"name": name_of_model(first["name"]), "stage": stage}
    base = description.get("base", {}).get("name")
    if base and not base.startswith(HUB_PREFIX):
        upgraded["base"] = description["base"] | {"name": name_of_model(base)}
        base = _found(base, folder)
    wrote = tuple(examples) if first and first.get("reward") and first["own_writing"] else ()
    context, reader = description["config"]["context"], written and _old_reader(written)
    read = partial(_dataset, folder.absolute(), context, reader, wrote)
    return upgraded, Private(language, examples, base, read)


def _tokenizer(stored: Stored) -> Stored:
    if "inner" in stored:
        return stored | {"inner": _tokenizer(stored["inner"])}
    return stored | {"pattern": "split at marks"} if "merges" in stored else stored


def _source(stored: Stored, folder: Path) -> Source:
    if stored.get("task") == "ask" and "tables" not in stored:  # its name up to release 1.2
        stored = stored | {"task": "ask-narrow"}
    if stored.get("dialect") == "1.0":
        stored = stored | {"dialect": dialects.AUTO}
    return msgspec.convert(stored, Source).with_each_file(lambda name: _found(name, folder))


def _found(name: str, folder: Path) -> str:
    """These runs do not say where they were. If a file's project has moved, or has been copied,
    the end of its old path leads to it from the folder that holds `checkpoints`.
    """
    run = Path(absolute(str(folder)))
    project = next((one.parent for one in run.parents if one.name == "checkpoints"), run.parent)
    if Path(name).is_relative_to(project):
        return name
    parts = name.replace("\\", "/").split("/")  # it may have been stored on another system
    for cut in range(1, len(parts)):
        copied = Path("/".join(parts[:cut]), run.relative_to(project), "run.json")
        along = Path(project, *parts[cut:])
        if os.path.exists(along) and (os.path.exists(copied) or not os.path.exists(name)):
            return str(along)
    return name


def _old_reader(source: Stored) -> str | None:
    if source.get("pairs") and source.get("pairs_reader", 1) == 1:
        return "pairs"
    is_sql = any(name.lower().endswith(".sql") for name in source["data"])
    return "queries" if source.get("dialect", "1.0" if is_sql else None) == "1.0" else None


@lru_cache(maxsize=1)
def _dataset(folder: Path, context: int, reader: str | None, wrote: Any, task: Task) -> Dataset:
    """`wrote` is the base model's own writing, if that stood in for a reward run's data."""
    from core.data.corpus import Example
    from core.tasks.dataset import Dataset
    from core.tasks.loading import drawn_again, limited, load_dataset

    if wrote and not task.mark:
        return Dataset.of_writing(task, wrote)
    if not (source := task.source):
        raise TinySQLError("this checkpoint does not say what it was trained on")
    try:
        if task.grammar and not source.data:
            dataset = drawn_again(task)
        elif reader or (source.is_sql and not task.adapted):
            source.check_data()
            whole = (
                _pairs_of_1_1(source, task, context)
                if reader == "pairs"
                else _queries(source, task, context, of_1_0=bool(reader))
            )
            dataset = limited(whole, source.records)
        elif kind_of(source).in_windows:
            source.check_data()
            dataset = _text_as_it_was_cut(source, task)
        else:
            dataset = load_dataset(source, context, base=_as_it_cut(task))
    except (*GARBLED, IndexError, RecursionError, csv.Error):
        raise source.changed() from None  # it was read once, so it is not the file that it was
    if task.sha256 not in (None, dataset.task.sha256):
        raise source.changed()
    extras = {}
    if (path := folder / "old-data.json").is_file():
        try:
            extras["replayed"] = msgspec.json.decode(path.read_bytes(), type=list[Example])
        except ValueError:
            raise damaged(path, "it does not hold the examples to replay") from None
    return replace(dataset, task=task, extras=extras)


def _text_as_it_was_cut(source: Source, task: Task) -> Dataset:
    """By its own tokenizer. One that was learned now would have other tokens."""
    import numpy as np

    from core.data.corpus import TextCorpus, encode_text, training_share
    from core.tasks.adapting import PIECE
    from core.tasks.dataset import Dataset
    from core.tasks.sources.text import CHUNK, Text

    text, tokenizer, size = Text(source).text(), task.tokenizer, len(task.tokenizer.vocabulary)
    if task.sha256 not in (None, hashlib.sha256(text.encode()).hexdigest()):
        raise source.changed()
    assert isinstance(tokenizer, CharacterTokenizer)
    if source.tokenizer != BPE:
        return Dataset(TextCorpus(encode_text(tokenizer, text, PIECE), size), task, [])
    cut = training_share(len(text))
    train, val = (encode_text(tokenizer, part, CHUNK) for part in (text[:cut], text[cut:]))
    return Dataset(TextCorpus(np.concatenate([train, val]), size, len(train)), task, [])


def _as_it_cut(task: Task) -> Tokenizer | None:
    """A chat template that can think was left to do so."""
    if not isinstance(task.tokenizer, FramedTokenizer):
        return task.tokenizer if task.adapted else None
    inner = copy.copy(task.tokenizer.inner)
    if isinstance(chat := inner.chat, ChatTemplate):
        variables = {k: v for k, v in chat.variables.items() if k != "enable_thinking"}
        inner.chat = chat._replace(variables=variables)
    return inner


# A view's former name: the view that holds that place now, and the keys that lead to it.
_FORMER_VIEWS: dict[str, tuple[str, dict[str, object]]] = {
    "report": ("about", {"unfolded": True}),
    "gradients": ("step", {"phase": "history"}),
    "neighbours": ("forward", {"stage": "embed"}),
}


# The first editions of the lessons whose stops have changed: what each stop's question accepted.
FIRST_EDITIONS = {
    "basics": {4: ["No"]},
    "forward": {4: ["1", "one", "100%"]},
    "attention": {3: ["A token may not see later ones"]},
}


def stop(keys: dict[str, object]) -> dict[str, object]:
    """Of a lesson or a saved screen. A mistake is left as it is, for their reader to name."""
    upgraded = dict(keys)
    place: dict[str, object] = {}

    def renamed(name: object) -> object:
        place.pop("unfolded", None)  # opening any view folds the one before
        if not isinstance(name, str) or name not in _FORMER_VIEWS:
            return name
        view, there = _FORMER_VIEWS[name]
        place.update(there)
        return view

    if isinstance(beside := keys.get("beside"), list):
        upgraded["beside"] = [renamed(name) for name in beside]
    if "view" in keys:
        upgraded["view"] = renamed(keys["view"])
    if isinstance(solution := keys.get("solution"), dict):
        upgraded["solution"] = stop(solution)
    return place | upgraded


# How release 1.1 read a file of pairs, mistakes and all.

USUAL_NAMES = {
    "question": "question english_prompt sql_prompt prompt instruction q nl input text source",
    "answer": "answer sql_statement sql query completion response output a target",
    "context": "context create_statement sql_context schema input",
}


def _pairs_of_1_1(source: Source, task: Task, context: int) -> Dataset:
    from core.data.corpus import encode_records
    from core.data.words import ANSWER, QUESTION, STOP, WORD
    from core.tasks.dataset import Dataset
    from core.tasks.pairs.dataset import split_records

    text = read_text(Path(source.pairs or ""), source.encoding).strip("\n")
    rows = list(_json_rows(text) if text.lstrip()[0] in "[{" else _table_rows(text))
    fields = _fields(source, list(dict.fromkeys(name for row in rows for name in row)))
    pairs = [[_text(row.get(name)) for name in fields] for row in rows]
    pairs = [pair for pair in pairs if pair[0] and pair[1]]
    with_context, records = any(pair[2] for pair in pairs), []
    for question, answer, before in pairs:
        lead = [*WORD.findall(before), QUESTION] if with_context else []
        records.append((*lead, *WORD.findall(question), ANSWER, *WORD.findall(answer), STOP))
    seen, unseen = split_records(source, records, context, [])
    written = {record: pair[1] for record, pair in zip(records, pairs, strict=True)}
    answers = zip(
        encode_records(task.tokenizer, unseen), map(written.__getitem__, unseen), strict=True
    )
    return replace(Dataset.of_records(task, seen, [], unseen), answers=dict(answers))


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


# How release 1.0 read files of SQL.

_WORD = r"[^\W\d][\w$]*"
dialects.DIFFERENCES["1.0"] = {
    "comment": r"--[^\n]*|/\*.*?\*/",
    **dict.fromkeys(("template", "escaped", "dollars"), "(?!)"),
    "value": r"[xX]?'(?:[^']|'')*+'",
    "unclosed": r"""['"`]|/\*""",
    "symbol": r"<s>|->>|->|<=|>=|<>|!=|==|\|\||<<|>>|::|.",
    "word": rf"[:@$]?{_WORD}|[$?]?\d\w*",
}
_MAIN_CLAUSES = {"SELECT", "INSERT", "UPDATE", "DELETE", "VALUES"}
_OPENERS = {"SELECT", "INSERT", "UPDATE", "DELETE", "WITH", "CREATE", "DROP", "ALTER", "PRAGMA"}
_EXPECT_MORE = {"UNION", "ALL", "INTERSECT", "EXCEPT", "AS", "EXPLAIN", "PLAN", "DO", "FOR", "("}


def _queries(source: Source, task: Task, context: int, of_1_0: bool) -> Dataset:
    """No release up to 1.3 read the views in a mysqldump."""
    from core.tasks.dataset import Dataset
    from core.tasks.sql.script import split_queries

    spelling: dict[str, str] = {}  # names that differ only in case keep their first

    def spelled(token: str) -> str:
        is_name = token[0] == "`" or re.fullmatch(_WORD if of_1_0 else dialects.WORD, token)
        return spelling.setdefault(token.lower() if is_name else token, token)

    texts = (read_text(path, source.encoding, may_be_empty=True) for path in source.paths)
    queries = [
        tuple(spelled(token) for token in query if token != lexer.START)
        for text in texts
        for query in (_statements(text) if of_1_0 else split_queries(text, source.dialect))
    ]
    return Dataset.of_records(task, [query for query in queries if len(query) < context])


def _statements(sql: str) -> Iterator[Record]:
    query: list[str] = []
    depth, awaits_body, last_end = 0, False, 0
    for text, kind, start, end in lexer.lexemes(sql, "1.0"):
        if kind == "comment":
            continue
        if kind == "quoted" and text[0] not in '"`' and not re.fullmatch(_WORD, text):
            text = f"`{text}`"  # fewer names could then go bare
        opens_line, last_end = "\n" in sql[last_end:start], end
        continues = depth > 0 or awaits_body or not query or query[-1] in _EXPECT_MORE
        if text == lexer.STOP or (opens_line and text in _OPENERS and not continues):
            if query:
                yield (*query, lexer.STOP)
            query, depth, awaits_body = [], 0, False
        if text == lexer.STOP:
            continue
        if depth == 0 and (text == "INSERT" or (text == "WITH" and not query)):
            awaits_body = True
        elif depth == 0 and text in _MAIN_CLAUSES:
            awaits_body = False
        depth = max(0, depth + (text == "(") - (text == ")"))
        query.append(text)
    if query:
        yield (*query, lexer.STOP)
