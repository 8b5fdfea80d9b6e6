"""Building the corpus that a source names."""

import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from core.atomic import check_ours, write_together
from core.data.corpus import (
    MAX_VOCABULARY,
    TextCorpus,
    check_vocabulary,
    compact_type,
    training_share,
)
from core.data.files import names, read_text
from core.data.tokenizers import CharacterTokenizer
from core.errors import TinySQLError
from core.tasks.dataset import Dataset, as_text, fingerprint
from core.tasks.grammar_files import grammar_dataset
from core.tasks.pairs.dataset import pairs_dataset
from core.tasks.source import (
    MANIFEST_FILE,
    PAIRS_SUFFIXES,
    QUERIES_FILE,
    Source,
)
from core.tasks.sql.database import Database
from core.tasks.sql.dialects import word_of
from core.tasks.sql.grammar import SQLGrammar
from core.tasks.sql.introspect import read_schema
from core.tasks.sql.lexer import START, STOP, Query, is_name
from core.tasks.sql.schema import builtin_schema
from core.tasks.sql.script import split_queries
from core.tasks.sql.shapes import LONGEST_QUERY
from core.tasks.sql.tokenizer import SQLTokenizer
from core.tasks.task import Task, builtin_task

MIN_QUERIES = 2  # one to train on, one to validate
CHUNK = 1 << 22  # characters converted at a time, so that a large text is never held as 32-bit ids


Fits = Callable[[int, int], bool]  # whether a model of this context and vocabulary can be trained


def load_dataset(source: Source, context: int, fits: Fits = lambda *_: True) -> Dataset:
    source.check_data()
    if source.task:
        return grammar_dataset(source, context)
    if source.pairs:
        return pairs_dataset(source, context)
    if source.is_text:
        return _text_dataset(source, context)
    if source.is_sql:
        return _sql_dataset(source, context, fits)
    if context < LONGEST_QUERY:
        raise TinySQLError(f"the grammar's queries need a --context of at least {LONGEST_QUERY}")
    if source.is_folder:
        return _folder_dataset(source)
    if source.db is None:
        return Dataset.drawn(builtin_task(), [])
    database = Database(source.db)
    schema, notes = read_schema(database)
    return Dataset.drawn(Task.of_grammar(schema, database, source), notes)


def reload_dataset(task: Task, context: int) -> Dataset:
    """The very corpus that a model was trained on."""
    source = task.source
    if source is None:
        raise TinySQLError("this checkpoint does not say what it was trained on")
    # A database may have moved or grown since, but the grammar made from it is in the checkpoint.
    dataset = load_dataset(source, context) if source.data or source.pairs else Dataset.drawn(task)
    if task.sha256 not in (None, dataset.task.sha256):
        raise source.changed()
    return dataset


def write_corpus(folder: Path, count: int, seed: int) -> dict[str, object]:
    """Write `count` queries of the built-in grammar, and return their manifest."""
    schema = builtin_schema()
    queries = SQLGrammar(schema).sample(count, seed)
    manifest: dict[str, object] = {
        "seed": seed,
        "count": count,
        "distinct": len(set(queries)),
        "sha256": fingerprint(queries),
        "held_out": [[table.name, column] for table, column in schema.held_out],
        "schema": asdict(schema),
    }
    text = as_text(queries).encode()
    try:
        earlier = json.loads((folder / MANIFEST_FILE).read_bytes())
    except (OSError, ValueError):
        earlier = None
    ours = isinstance(earlier, dict) and earlier.keys() == manifest.keys()

    def replaceable(old: bytes) -> bool:  # what we last wrote, or the start of what we write now
        return text.startswith(old) or (
            ours and hashlib.sha256(old).hexdigest() == earlier["sha256"]
        )

    check_ours(folder / MANIFEST_FILE, lambda _: ours)
    check_ours(folder / QUERIES_FILE, replaceable)
    folder.mkdir(parents=True, exist_ok=True)
    described = json.dumps(manifest, indent=2).encode() + b"\n"
    write_together({folder / QUERIES_FILE: text, folder / MANIFEST_FILE: described})
    return manifest


def _folder_dataset(source: Source) -> Dataset:
    path = source.paths[0] / QUERIES_FILE
    task = replace(builtin_task(), source=source)
    assert task.truth
    lines = read_text(path, source.encoding).splitlines()
    parsed = {line: tuple(line.split()) for line in dict.fromkeys(lines)}
    for line, query in parsed.items():
        if query and task.truth.next(query) != {}:
            raise TinySQLError(
                f"line {lines.index(line) + 1} of {path} is not a query of the built-in grammar."
                " To train on your own queries, name the file .sql and pass it to --data."
            )
    queries = [parsed[line] for line in lines if parsed[line]]
    if len(queries) < MIN_QUERIES:
        raise TinySQLError(f"{path} is too short: training needs at least {MIN_QUERIES} queries")
    return Dataset.of_records(task, queries)


def read_queries(source: Source) -> Iterator[Query]:
    """Names differing only in case are one name to SQL, so each keeps its first spelling."""
    first_spelling: dict[str, str] = {}
    spelled: dict[str, str] = {}
    for path in source.paths:
        text = read_text(path, source.encoding, may_be_empty=len(source.paths) > 1)
        try:
            for query in split_queries(text, source.dialect):
                for token in query:
                    if token not in spelled:
                        key = token.lower() if is_name(token, word_of(source.dialect)) else token
                        spelled[token] = first_spelling.setdefault(key, token)
                yield tuple(spelled[token] for token in query if token != START)
        except TinySQLError as error:
            raise TinySQLError(f"{path}: {error}") from None


def _sql_dataset(source: Source, context: int, fits: Fits) -> Dataset:
    found = list(read_queries(source))
    queries = [query for query in found if len(query) < context]  # `<s>` takes one place
    notes = [f"read {len(found):,} queries"]
    if len(queries) < len(found):
        notes.append(
            f"left out {len(found) - len(queries):,} too long for a context of {context} tokens"
            + _longer_context(found, context, fits)
        )
    if len(queries) < MIN_QUERIES:
        raise TinySQLError(
            f"{names(source.paths)} is too short: training needs at least {MIN_QUERIES} queries"
            f" ({'; '.join(notes)})"
        )
    vocabulary = sorted({START}.union(*queries))
    check_vocabulary(names(source.paths), len(vocabulary))
    database = Database(source.db) if source.db else None
    picks = queries[:: max(1, len(queries) // 4)][:4]
    examples = [
        " ".join(query[: max(1, min(query.index(STOP), len(query) * 2 // 3))]) for query in picks
    ]
    task = Task(SQLTokenizer(vocabulary), examples, None, database, source)
    return Dataset.of_records(task, queries, notes)


def _longer_context(queries: list[Query], context: int, fits: Fits) -> str:
    """Advice that names only a context that would be accepted."""
    vocabulary, advice = {START}, ""
    ordered = sorted(queries, key=len)
    for kept, query in enumerate(ordered, 1):
        vocabulary.update(query)
        if len(query) < context or (kept < len(ordered) and len(ordered[kept]) == len(query)):
            continue
        if len(vocabulary) > MAX_VOCABULARY or not fits(len(query) + 1, len(vocabulary)):
            break
        which = "them all" if kept == len(ordered) else f"all but {len(ordered) - kept:,}"
        advice = f"; --context {len(query) + 1} would keep {which}"
    return advice


def _text_dataset(source: Source, context: int) -> Dataset:
    text = "".join(read_text(path, source.encoding) for path in source.paths)
    if len(text) - training_share(len(text)) <= context:
        raise TinySQLError(
            f"{names(source.paths)} is too short: {len(text):,} characters, and a context of"
            f" {context} needs {10 * context + 1:,}. Add text, or lower --context."
        )
    starts = range(0, len(text), CHUNK)

    def code_points(start: int) -> np.typing.NDArray[np.uint32]:
        return np.frombuffer(text[start : start + CHUNK].encode("utf-32-le"), np.uint32)

    present, digest = np.zeros(0x110000, bool), hashlib.sha256()
    for start in starts:
        present[code_points(start)] = True
        digest.update(text[start : start + CHUNK].encode())
    vocabulary = [chr(code) for code in np.flatnonzero(present)]
    check_vocabulary(names(source.paths), len(vocabulary))
    id_of = (present.cumsum() - 1).astype(compact_type(len(vocabulary)))
    ids = np.empty(len(text), id_of.dtype)
    for start in starts:
        ids[start : start + CHUNK] = id_of[code_points(start)]

    places = [text.find("\n", at, at + 200) + 1 or at for at in range(0, len(text), len(text) // 4)]
    examples = [text[:24]] + [text[at : at + 24] for at in places[1:4]]
    task = Task(CharacterTokenizer(vocabulary), examples, source=source)
    tables = [path for path in source.paths if path.suffix.lower() in PAIRS_SUFFIXES]
    notes = [
        f"{names(tables)} is read by character. If it holds questions and answers, use --pairs."
    ] * bool(tables)
    return Dataset(
        TextCorpus(ids, len(vocabulary)), replace(task, sha256=digest.hexdigest()), notes
    )
