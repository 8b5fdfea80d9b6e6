"""Building the corpus that a source names."""

import hashlib
import json
from dataclasses import asdict, replace
from pathlib import Path

from core.atomic import check_ours, write_together
from core.data.corpus import RecordCorpus
from core.data.tokenizers import Tokenizer
from core.errors import TinySQLError
from core.tasks.adapting import adapted
from core.tasks.dataset import Dataset, as_text, fingerprint
from core.tasks.kind import Fits
from core.tasks.source import (
    MANIFEST_FILE,
    QUERIES_FILE,
    Source,
)
from core.tasks.sources import kind_of
from core.tasks.sql.grammar import SQLGrammar
from core.tasks.sql.schema import builtin_schema
from core.tasks.task import Task


def load_dataset(
    source: Source, context: int, fits: Fits = lambda *_: True, base: Tokenizer | None = None
) -> Dataset:
    """`base` is the tokenizer of a model that is to be trained further on it."""
    source.check_data()
    kind = kind_of(source)
    if source.records and kind.in_windows:
        raise TinySQLError("--records counts queries or pairs, and a text has none")
    dataset = adapted(kind, base, context) if base else kind.dataset(context, fits)
    return limited(replace(dataset, task=replace(dataset.task, source=source)), source.records)


def drawn_again(task: Task) -> Dataset:
    """For a model with no run around it. Only a grammar's corpus can be had so."""
    if task.grammar and task.source and not task.source.data:
        dataset = limited(Dataset.drawn(task), task.source.records)
        if task.sha256 in (None, dataset.task.sha256):
            return dataset
    raise TinySQLError("this checkpoint does not hold what it was trained on; only a run does")


def limited(dataset: Dataset, count: int | None) -> Dataset:
    """Those kept are spread evenly over the data. What validates stays the same."""
    corpus, task = dataset.corpus, dataset.task
    if task.source and task.source.records != count:
        dataset = replace(dataset, task=replace(task, source=replace(task.source, records=count)))
    if not count or not isinstance(corpus, RecordCorpus):
        return dataset
    total, count = len(corpus.train), min(count, len(corpus.train))
    kept = [corpus.train[at * total // count] for at in range(count)]
    fewer = RecordCorpus(kept, corpus.vocab_size, corpus.val, corpus.mark)
    note = f"training on {count:,} of its {total:,} examples"
    return replace(dataset, corpus=fewer, notes=[*dataset.notes, note], whole=corpus)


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
