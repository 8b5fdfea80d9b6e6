"""Other people's tokenizers, whose tokens are pieces of words."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Self

from core.checkpoints.chat import ChatPrompt, ChatTemplate
from core.checkpoints.tokenizer_files import (
    END_OF_TEXT,
    MISSING_EXTRA,
    TokenizerFiles,
    is_byte_level,
    read_settings,
    read_tokenizer_files,
)
from core.data.bpe import Pair, Pieces
from core.data.tokenizers import ByteTokenizer
from core.errors import TinySQLError

GENERATION = "generation_config.json"
# GPT-2 spells each byte as a printable character: most as themselves, the rest from U+0100.
_PLAIN = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTE_OF = {chr(byte): bytes([byte]) for byte in _PLAIN}
_BYTE_OF |= {chr(0x100 + n): bytes([b]) for n, b in enumerate(sorted({*range(256)} - {*_PLAIN}))}
_SPELLED_BYTE = re.compile(r"<0x([0-9A-F]{2})>")  # SentencePiece's, for what it has no piece for


class SubwordTokenizer(ByteTokenizer):
    kind = "byte pairs"
    slides = False

    def __init__(self, files: TokenizerFiles, size: int, stated_ends: list[int], bos: Any) -> None:
        backend = self._backend = files.backend
        self._files = files
        self._byte_level = is_byte_level(backend)
        # SentencePiece puts a space before the first word, unless its decoder says otherwise.
        self._adds_space = not self._byte_level and (
            backend.decoder is None or backend.decoder.decode(["▁a"]) == "a"
        )
        spellings = [backend.id_to_token(index) or f"<|unused{index}|>" for index in range(size)]
        added = self._added = backend.get_added_tokens_decoder()
        super().__init__([self._bytes(s, i in added) for i, s in enumerate(spellings)])
        words = {
            self.vocabulary[i] for i, s in enumerate(spellings) if not _SPELLED_BYTE.fullmatch(s)
        }
        self.vocabulary = tuple(  # a byte that is also a piece keeps its own spelling
            s if label in words and _SPELLED_BYTE.fullmatch(s) else label
            for s, label in zip(spellings, self.vocabulary, strict=True)
        )
        self.start = files.start
        if files.template:
            self.chat = ChatTemplate(files.template, files.named)
        own_ends = [files.named.get("eos_token", END_OF_TEXT), END_OF_TEXT]
        ends = stated_ends or _ids([*map(backend.token_to_id, own_ends)], size)
        self.ends = tuple(dict.fromkeys(ends))
        self._first = _ids([self.start, bos, *self.ends, 0], size)[0]

    def _bytes(self, spelling: str, added: bool) -> bytes:
        if self._byte_level and added:
            return spelling.encode()
        if self._byte_level:
            return b"".join(_BYTE_OF.get(c) or c.encode() for c in spelling)
        byte = _SPELLED_BYTE.fullmatch(spelling)
        return bytes.fromhex(byte[1]) if byte else spelling.replace("▁", " ").encode()

    @cached_property
    def ranks(self) -> dict[Pair, int]:
        merges = json.loads(self._backend.to_str())["model"].get("merges", ())
        pairs = (merge.split(" ") if isinstance(merge, str) else merge for merge in merges)
        return {
            (self._bytes(left, False), self._bytes(right, False)): rank
            for rank, (left, right) in enumerate(pairs)
        }

    def unmerged(self, index: int) -> Pieces:
        spelling = self._backend.id_to_token(index)
        if not spelling or index in self._added or _SPELLED_BYTE.fullmatch(spelling):
            return super().unmerged(index)
        return tuple(self._bytes(character, False) for character in spelling)

    def encode(self, text: str) -> list[int]:
        ids = super().encode(text)
        # A chat template writes the start token itself, if its model is to have one.
        if self.start is not None and ids[:1] != [self.start] and not isinstance(text, ChatPrompt):
            ids.insert(0, self.start)
        return ids or self.blank_prompt()

    def _encode(self, text: str) -> list[int]:
        ids: list[int] = self._backend.encode(text, add_special_tokens=False).ids
        return ids

    def stream(self, ids: Iterable[int]) -> Iterator[str]:
        """Without the start token, or the space that SentencePiece puts before the first word."""
        later = iter(ids)
        first = [index for index in [next(later, self.start)] if index not in (None, self.start)]
        pieces = super().stream(chain(first, later))
        opening = next(pieces, "")
        if self._adds_space:
            opening = opening.removeprefix(" ")
        if opening:
            yield opening
        yield from pieces

    def blank_prompt(self) -> list[int]:
        return [self._first]

    def knowing(self, characters: Iterable[str], marks: Sequence[str] = ()) -> Self:
        return self

    def to_json(self) -> dict[str, Any]:
        files = self._files._replace(backend=self._backend.to_str())
        own = {"size": len(self.vocabulary), "stated_ends": self.ends, "bos": self._first}
        return {"kind": self.kind, "files": files._asdict(), **own}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        try:
            from tokenizers import Tokenizer
        except ImportError:
            raise TinySQLError(MISSING_EXTRA) from None
        files = TokenizerFiles(**stored["files"])
        try:
            files = files._replace(backend=Tokenizer.from_str(files.backend))
        except Exception as error:  # the library raises nothing more specific
            raise ValueError(error) from None
        return cls(files, stored["size"], stored["stated_ends"], stored["bos"])


def read_tokenizer(folder: Path, size: int, config: Mapping[str, Any]) -> SubwordTokenizer:
    """`size` is the number of tokens that the model has, and `config` its config.json."""
    files, generation = (
        read_tokenizer_files(folder, size, config),
        read_settings(folder / GENERATION),
    )
    ends = _ids(generation.get("eos_token_id"), size) or _ids(config.get("eos_token_id"), size)
    return SubwordTokenizer(files, size, ends, config.get("bos_token_id"))


def _ids(stated: object, size: int) -> list[int]:
    """Of one value or a list of them, those that are tokens of the model."""
    listed = stated if isinstance(stated, list) else [stated]
    return [index for index in listed if type(index) is int and 0 <= index < size]
