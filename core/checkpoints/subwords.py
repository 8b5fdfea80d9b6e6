"""Other people's tokenizers, whose tokens are pieces of words."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from core.checkpoints.chat import ChatPrompt, ChatTemplate
from core.checkpoints.tokenizer_files import (
    TokenizerFiles,
    import_extra,
    is_byte_level,
    read_settings,
    read_tokenizer_files,
)
from core.data.bpe import Pair, Pieces
from core.data.tokenizers import ByteTokenizer

GENERATION = "generation_config.json"
END_OF_TEXT = "<|endoftext|>"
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
        # Some kinds put one after an added token too.
        self._before_a_space = {
            index
            for index, token in added.items()
            if self._adds_space
            and "".join(
                backend.encode(f"{token.content}a", add_special_tokens=False).tokens
            ).endswith("▁a")
        }
        super().__init__([self._bytes(s, i in added) for i, s in enumerate(spellings)])
        words = {
            self.vocabulary[i] for i, s in enumerate(spellings) if not _SPELLED_BYTE.fullmatch(s)
        }
        # How each token reads. Two may read alike, and an adapter's base is checked against these.
        self.readings = tuple(  # a byte that is also a piece keeps its own spelling
            s if label in words and _SPELLED_BYTE.fullmatch(s) else label
            for s, label in zip(spellings, self.vocabulary, strict=True)
        )
        self.vocabulary = self._distinct(self.readings)
        self.start = files.start
        if files.template:
            self.chat = ChatTemplate(files.template, files.named)
        own_ends = [files.named.get("eos_token", END_OF_TEXT), END_OF_TEXT]
        ends = stated_ends or _ids([*map(backend.token_to_id, own_ends)], size)
        self.ends = tuple(dict.fromkeys(ends))
        self._first = _ids([self.start, bos, *self.ends, 0], size)[0]

    def _distinct(self, readings: Sequence[str]) -> tuple[str, ...]:
        """Records are rebuilt from labels, so of tokens that read alike all but one show their id.

        That one is the piece of a character, as Qwen's byte 0xAA is beside its text `\\xaa`; or
        else the last, as Pythia's added runs of spaces are. It is the one that text is cut into.
        """
        owner = {reading: index for index, reading in enumerate(readings)}
        owner |= {one: i for i, one in enumerate(readings) if one.encode() != self.bytes_of(i)}
        labels = list(readings)
        for index in range(len(labels)):
            while owner.setdefault(labels[index], index) != index:
                labels[index] += f"<|{index}|>"
        return tuple(labels)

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
        return codecs.iterdecode(self._as_written(ids), "utf-8", "replace")

    def _as_written(self, ids: Iterable[int]) -> Iterator[bytes]:
        """Without the start token, or the spaces that SentencePiece put in."""
        spaced = self._adds_space
        for place, index in enumerate(ids):
            if place or index != self.start:
                yield self._pieces[index].removeprefix(b" " if spaced else b"")
                spaced = index in self._before_a_space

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
        tokenizers = import_extra("tokenizers")
        files = TokenizerFiles(**stored["files"])
        try:
            files = files._replace(backend=tokenizers.Tokenizer.from_str(files.backend))
        except Exception as error:  # the library raises nothing more specific
            raise ValueError(error) from None
        return cls(files, stored["size"], stored["stated_ends"], stored["bos"])


def read_tokenizer(folder: Path, size: int, config: Mapping[str, Any]) -> SubwordTokenizer:
    """`size` is the number of tokens that the model has, and `config` its config.json."""
    files = read_tokenizer_files(folder, size, config)
    generation = read_settings(folder / GENERATION)
    ends = _ids(generation.get("eos_token_id"), size) or _ids(config.get("eos_token_id"), size)
    return SubwordTokenizer(files, size, ends, config.get("bos_token_id"))


def _ids(stated: object, size: int) -> list[int]:
    """Of one value or a list of them, those that are tokens of the model."""
    listed = stated if isinstance(stated, list) else [stated]
    return [index for index in listed if type(index) is int and 0 <= index < size]
