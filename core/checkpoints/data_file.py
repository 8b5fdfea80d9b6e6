"""The one file of a run that holds the user's data: the token ids, and all that came with them."""

import io
import json
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import accumulate, chain, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from core.atomic import write_atomically
from core.checkpoints import language
from core.checkpoints.header import DATA_FILE, GARBLED, damaged
from core.data.corpus import Corpus, Example, RecordCorpus, Stream, TextCorpus, compact_type
from core.data.tokenizers import Ids
from core.language_model import LanguageModel
from core.progress import with_pauses
from core.tasks.dataset import Dataset
from core.tasks.loading import limited
from core.tasks.source import Source, absolute, after_move
from core.tasks.sql.database import BUILTIN
from core.tasks.task import Task

MOST_BYTES, MOST_COMPRESSED = 2_000_000_000, 8_000_000  # compressing more would delay the start


class Private(NamedTuple):
    """What a run knows that its snapshots do not."""

    language: dict[str, Any]
    old_examples: list[Example]  # of its base model's data
    adapter_base: str | None  # the folder, in full
    read: Callable[[Task], Dataset]


def write_data(path: Path, lm: LanguageModel, dataset: Dataset) -> None:
    corpus = dataset.whole or dataset.corpus
    arrays = dict(zip(("train", "val"), corpus.streams, strict=True))
    if isinstance(corpus, RecordCorpus):
        arrays |= {"train.lengths": _lengths(corpus.train), "val.lengths": _lengths(corpus.val)}
    for name, examples in dataset.extras.items():
        records = [example.ids for example in examples]
        arrays[name] = np.fromiter(chain.from_iterable(records), compact_type(corpus.vocab_size))
        arrays[f"{name}.lengths"] = _lengths(records)
        arrays[f"{name}.firsts"] = np.array([example.first for example in examples], np.uint32)
    about = {
        "home": absolute(str(path.parent)),
        "language": language.whole(lm.task, bool(lm.adapter_base)),
        "old_examples": lm.base_model.examples if lm.base_model else [],
        "adapter_base": lm.adapter_base and lm.adapter_base.name,
    }
    more = {"answers": list(dataset.answers.items()), "extras": list(dataset.extras)}
    more_text = json.dumps(more | {"records": dataset.whole and len(dataset.corpus.train)})
    small = sum(array.nbytes for array in arrays.values()) < MOST_COMPRESSED
    method, content = zipfile.ZIP_DEFLATED if small else zipfile.ZIP_STORED, io.BytesIO()
    with zipfile.ZipFile(content, "w", method, compresslevel=1) as archive:
        archive.writestr("about.json", json.dumps(about))
        archive.writestr("more.json", more_text)
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as file:
                np.save(file, array)
    write_atomically(path, content.getvalue())


def private_to(snapshot: Path, shared: dict[str, Any]) -> Private | None:
    """None unless the snapshot lies in its own run. `shared` is its own account of its task."""
    folder = snapshot.absolute().parent
    path = (folder.parent if folder.name == "snapshots" else folder) / DATA_FILE
    if not path.is_file():
        return None
    found = _private(path, path.stat().st_mtime_ns)
    ours, theirs = (
        (one["sha256"], one["tokenizer"].get("vocabulary")) for one in (found.language, shared)
    )
    return found if ours == theirs else None


@lru_cache(maxsize=4)
def _private(path: Path, written: int) -> Private:
    with _opened(path) as file:
        about = json.loads(file["about.json"])
        find, task = partial(after_move, was=about["home"], now=path.parent), about["language"]
        if task["database"] not in (None, BUILTIN):
            task["database"] = find(task["database"])
        if task["source"]:
            source = msgspec.convert(task["source"], Source).with_each_file(find)
            task["source"] = msgspec.to_builtins(source)
        examples = msgspec.convert(about["old_examples"], list[Example])
        base = about["adapter_base"] and find(about["adapter_base"])
        return Private(task, examples, base, partial(_dataset, path, written))


@lru_cache(maxsize=1)
def _dataset(path: Path, written: int, task: Task) -> Dataset:
    size = len(task.tokenizer.vocabulary)
    with _opened(path) as file:
        if path.stat().st_mtime_ns != written:
            raise damaged(path, "another run has taken its place since this model was opened")

        def stream(name: str) -> Stream:
            ids: Stream = file[name]
            if ids.dtype.kind != "u" or ids.ndim != 1 or not len(ids) or ids.max() >= size:
                raise ValueError
            return ids

        def records(name: str) -> list[Ids]:
            ids, ends = stream(name).tolist(), accumulate(file[f"{name}.lengths"].tolist())
            return [tuple(ids[a:b]) for a, b in with_pauses(pairwise([0, *ends]), 5000)]

        corpus: Corpus
        if "train.lengths" in file:
            corpus = RecordCorpus(records("train"), size, records("val"), task.tokenizer.mark)
        else:
            train = stream("train")
            corpus = TextCorpus(np.concatenate([train, stream("val")]), size, len(train))
        more = json.loads(file["more.json"])
        extras = {
            name: list(map(Example, records(name), file[f"{name}.firsts"].tolist()))
            for name in more["extras"]
        }
        answers = {tuple(ids): text for ids, text in more["answers"]}
        return limited(Dataset(corpus, task, [], answers, extras), more["records"])


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with path.open("rb") as handle, np.load(handle, allow_pickle=False) as file:
            if sum(member.file_size for member in file.zip.infolist()) > MOST_BYTES:
                raise ValueError
            yield file
    except FileNotFoundError:
        raise damaged(path, "it is gone") from None
    except (*GARBLED, zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError):
        raise damaged(path, "it does not hold this run's data") from None


def _lengths(records: Sequence[Ids]) -> Stream:
    return np.fromiter(map(len, records), np.uint16)
