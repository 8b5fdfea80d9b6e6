"""`--data` with any other text, which is read a character at a time."""

from __future__ import annotations

import hashlib
from dataclasses import replace
from typing import TYPE_CHECKING

from core.data.files import names, read_text
from core.data.tokenizers import CharacterTokenizer
from core.errors import TinySQLError
from core.tasks.source import PAIRS_SUFFIXES, Source
from core.tasks.sources.kind import DataKind, Fits, Pace

if TYPE_CHECKING:
    from core.tasks.dataset import Dataset

CHUNK = 1 << 22  # characters converted at a time, so that a large text is never held as 32-bit ids


class Text(DataKind):
    noun = "text"
    in_windows = True

    @staticmethod
    def holds(source: Source) -> bool:
        return bool(source.data)

    def pace(self, size: str, copy_head: bool, vocab_size: int) -> Pace:
        return Pace(230, 12, 0.01)

    def text(self) -> str:
        return "".join(read_text(path, self.source.encoding) for path in self.source.paths)

    def dataset(self, context: int, fits: Fits) -> Dataset:
        import numpy as np

        from core.data.corpus import TextCorpus, check_vocabulary, compact_type, training_share
        from core.tasks.dataset import Dataset
        from core.tasks.task import Task

        source = self.source
        text = self.text()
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

        places = [
            text.find("\n", at, at + 200) + 1 or at for at in range(0, len(text), len(text) // 4)
        ]
        examples = [text[:24]] + [text[at : at + 24] for at in places[1:4]]
        task = Task(CharacterTokenizer(vocabulary), examples, source=source)
        tables = [path for path in source.paths if path.suffix.lower() in PAIRS_SUFFIXES]
        notes = []
        if tables:
            advice = "If it holds questions and answers, use --pairs."
            notes.append(f"{names(tables)} is read by character. {advice}")
        return Dataset(
            TextCorpus(ids, len(vocabulary)), replace(task, sha256=digest.hexdigest()), notes
        )
