"""`--data` with any other text, which is cut into characters or into learned byte pairs."""

from __future__ import annotations

import hashlib
from typing import TYPE_CHECKING

from core.data.files import names, read_text
from core.data.tokenizers import END_OF_TEXT, CharacterTokenizer, Tokenizer
from core.errors import TinySQLError
from core.tasks.kind import DataKind, Fits, Pace
from core.tasks.source import BPE, PAIRS_SUFFIXES, VOCABULARY, Source

if TYPE_CHECKING:
    from core.data.corpus import TextCorpus
    from core.tasks.dataset import Dataset

CHUNK = 1 << 22  # characters converted at a time, so that a large text is never held as 32-bit ids
STAND_IN = "\ud800"  # for an end of text, as one character. No text can hold it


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
        from core.data.corpus import training_share
        from core.tasks.dataset import Dataset
        from core.tasks.task import Task

        source, text, notes = self.source, self.text(), list[str]()
        plain = text.replace(END_OF_TEXT, "")
        if len(plain) - training_share(len(plain)) <= context:
            raise TinySQLError(
                f"{names(source.paths)} is too short: {len(plain):,} characters, and a context of"
                f" {context} needs {10 * context + 1:,}. Add text, or lower --context."
            )
        tokenizer, corpus = (
            self._in_pairs(text, context, notes)
            if source.tokenizer == BPE
            else self._in_characters(text.replace(END_OF_TEXT, STAND_IN))
        )
        digest = hashlib.sha256()
        for start in range(0, len(text), CHUNK):
            digest.update(text[start : start + CHUNK].encode())
        quarters = range(0, len(plain), len(plain) // 4)[1:4]
        places = [0, *(plain.find("\n", at, at + 200) + 1 or at for at in quarters)]
        examples = [plain[at : at + 24] for at in places]
        if tables := [path for path in source.paths if path.suffix.lower() in PAIRS_SUFFIXES]:
            advice = "If it holds questions and answers, use --pairs."
            notes.append(f"{names(tables)} is read by character. {advice}")
        return Dataset(
            corpus, Task(tokenizer, examples, source=source, sha256=digest.hexdigest()), notes
        )

    def _in_characters(self, text: str) -> tuple[Tokenizer, TextCorpus]:
        import numpy as np

        from core.data.corpus import TextCorpus, check_vocabulary, compact_type

        def code_points(start: int) -> np.typing.NDArray[np.uint32]:
            wide = text[start : start + CHUNK].encode("utf-32-le", "surrogatepass")
            return np.frombuffer(wide, np.uint32)

        starts, present = range(0, len(text), CHUNK), np.zeros(0x110000, bool)
        for start in starts:
            present[code_points(start)] = True
        vocabulary = [chr(code).replace(STAND_IN, END_OF_TEXT) for code in np.flatnonzero(present)]
        check_vocabulary(names(self.source.paths), len(vocabulary))
        id_of = (present.cumsum() - 1).astype(compact_type(len(vocabulary)))
        ids = np.empty(len(text), id_of.dtype)
        for start in starts:
            ids[start : start + CHUNK] = id_of[code_points(start)]
        return CharacterTokenizer(vocabulary), TextCorpus(ids, len(vocabulary))

    def _in_pairs(self, text: str, context: int, notes: list[str]) -> tuple[Tokenizer, TextCorpus]:
        """The same tenth validates as with characters, and no merge is learned from it."""
        import numpy as np

        from core.data.bpe import BYTES, learn
        from core.data.bpe_tokenizer import BPETokenizer
        from core.data.corpus import TextCorpus, encode_text, outside_a_mark, training_share

        cut = outside_a_mark(text, training_share(len(text)))
        wanted, marks = self.source.vocabulary or VOCABULARY, [END_OF_TEXT] * (END_OF_TEXT in text)
        merges = [top[0][0] for top in learn(text[:cut], wanted - len(BYTES) - len(marks))]
        tokenizer = BPETokenizer(merges, marks)
        size = len(tokenizer.vocabulary)
        train, val = (encode_text(tokenizer, part, CHUNK) for part in (text[:cut], text[cut:]))
        if len(train) <= context or len(val) < 2:
            raise TinySQLError(
                f"{names(self.source.paths)} is too short: it makes only {len(train) + len(val):,}"
                f" tokens, for a context of {context}. Add text, or lower --context."
            )
        each = len(text[:cut].encode()) / len(train)
        notes.append(f"learned {len(merges):,} merges: a token is {each:.2f} bytes on average")
        if size < wanted:
            notes.append(
                f"no other pair comes twice, so there are {size:,} tokens and not {wanted:,}"
            )
        return tokenizer, TextCorpus(np.concatenate([train, val]), size, len(train))
