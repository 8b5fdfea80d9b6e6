"""Building the corpus that a source names."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

from core.atomic import check_ours, write_together
from core.errors import TinySQLError
from core.tasks.dataset import Dataset, as_text, fingerprint
from core.tasks.source import (
    MANIFEST_FILE,
    QUERIES_FILE,
    Source,
)
from core.tasks.sources import kind_of
from core.tasks.sources.kind import Fits
from core.tasks.sql.grammar import SQLGrammar
from core.tasks.sql.schema import builtin_schema
from core.tasks.task import Task


def load_dataset(source: Source, context: int, fits: Fits = lambda *_: True) -> Dataset:
    source.check_data()
    return kind_of(source).dataset(context, fits)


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
