"""Other people's tokenizers, whose tokens are pieces of words."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from core.checkpoints.chat import ChatTemplate
from core.checkpoints.header import damaged
from core.data.tokenizers import ByteTokenizer
from core.errors import TinySQLError

TOKENIZER, SETTINGS, TEMPLATE = "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"
VOCABULARY, MERGES = "vocab.json", "merges.txt"  # the older layout's tokenizer
END_OF_TEXT = "<|endoftext|>"
MISSING_EXTRA = (
    "this model needs the models extra. In a clone run `make models`;"
    ' elsewhere, `pip install huggingface_hub "tokenizers<1"`.'
)
# GPT-2 spells each byte as a printable character: most as themselves, the rest from U+0100.
_PLAIN = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTE_OF = {chr(byte): bytes([byte]) for byte in _PLAIN}
_BYTE_OF |= {chr(0x100 + n): bytes([b]) for n, b in enumerate(sorted({*range(256)} - {*_PLAIN}))}
_SPELLED_BYTE = re.compile(r"<0x([0-9A-F]{2})>")  # SentencePiece's, for what it has no piece for


class SubwordTokenizer(ByteTokenizer):
    kind = "byte pairs"
    slides = False

    def __init__(
        self, backend: Any, size: int, fields: Mapping[str, Any], chat: ChatTemplate | None
    ) -> None:
        spellings = [backend.id_to_token(index) or f"<|unused{index}|>" for index in range(size)]
        added, self._marks_spaces = backend.get_added_tokens_decoder(), "Ġ" not in spellings
        super().__init__(
            [s.encode() if i in added else self._bytes(s) for i, s in enumerate(spellings)]
        )
        words = {
            self.vocabulary[i] for i, s in enumerate(spellings) if not _SPELLED_BYTE.fullmatch(s)
        }
        self.vocabulary = tuple(  # a byte that is also a piece keeps its own spelling
            s if label in words and _SPELLED_BYTE.fullmatch(s) else label
            for s, label in zip(spellings, self.vocabulary, strict=True)
        )
        self._backend, self.chat = backend, chat.render if chat else None
        self.start = next(iter(backend.encode("").ids), None)
        ends = [*_listed(fields.get("eos_token_id")), self.ids.get(END_OF_TEXT)]
        ends.append(self.ids.get(chat.tokens.get("eos_token", "")) if chat else None)
        self.ends = tuple(dict.fromkeys(end for end in ends if type(end) is int and end < size))
        firsts = [self.start, *_listed(fields.get("bos_token_id")), *self.ends, 0]
        self._first = next(first for first in firsts if first in range(size))

    def _bytes(self, spelling: str) -> bytes:
        if not self._marks_spaces:
            return b"".join(_BYTE_OF.get(c) or c.encode() for c in spelling)
        byte = _SPELLED_BYTE.fullmatch(spelling)
        return bytes.fromhex(byte[1]) if byte else spelling.replace("▁", " ").encode()

    def _encode(self, text: str) -> list[int]:
        ids: list[int] = self._backend.encode(text, add_special_tokens=False).ids
        if self.start is not None and ids[:1] != [self.start]:
            ids.insert(0, self.start)
        return ids or self.blank_prompt()

    def stream(self, ids: Iterable[int]) -> Iterator[str]:
        """Without the start token, or the space that SentencePiece puts before the first word."""
        later = iter(ids)
        first = [index for index in [next(later, self.start)] if index not in (None, self.start)]
        pieces = super().stream(chain(first, later))
        if opening := next(pieces, "").removeprefix(" " * self._marks_spaces):
            yield opening
        yield from pieces

    def blank_prompt(self) -> list[int]:
        return [self._first or 0]


def read_tokenizer(folder: Path, size: int, fields: Mapping[str, Any]) -> SubwordTokenizer:
    try:
        import tokenizers
    except ImportError:
        raise TinySQLError(MISSING_EXTRA) from None
    if not tokenizers.__version__.startswith("0."):
        raise TinySQLError(f"tokenizers {tokenizers.__version__} is too new: {MISSING_EXTRA}")
    try:
        if (folder / TOKENIZER).is_file():
            backend = tokenizers.Tokenizer.from_file(str(folder / TOKENIZER))
        else:
            older = tokenizers.ByteLevelBPETokenizer(str(folder / VOCABULARY), str(folder / MERGES))
            older.add_special_tokens([END_OF_TEXT])
            backend = tokenizers.Tokenizer.from_str(older.to_str())
    except Exception:  # the library raises nothing more specific
        raise TinySQLError(
            f"{folder} has no readable {TOKENIZER}, nor {VOCABULARY} and {MERGES}"
        ) from None
    backend.no_padding()  # a file saved after training keeps that training's settings
    backend.no_truncation()
    if backend.get_vocab_size() > size:
        raise damaged(folder, f"its tokenizer has more than the model's {size:,} tokens")
    return SubwordTokenizer(backend, size, fields, _chat_template(folder))


def _chat_template(folder: Path) -> ChatTemplate | None:
    try:
        settings = (
            json.loads((folder / SETTINGS).read_bytes()) if (folder / SETTINGS).is_file() else {}
        )
        source = settings.get("chat_template")
        if (folder / TEMPLATE).is_file():
            source = (folder / TEMPLATE).read_text("utf-8")
        elif isinstance(source, list):
            source = {one["name"]: one["template"] for one in source}.get("default")
        named = {key: value for key, value in settings.items() if key.endswith("_token")}
        tokens = {key: v["content"] if isinstance(v, dict) else v for key, v in named.items()}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise damaged(folder / SETTINGS, "it is not a tokenizer's settings") from None
    return (
        ChatTemplate(str(source), {k: v for k, v in tokens.items() if isinstance(v, str)})
        if source
        else None
    )


def _listed(ids: int | list[int] | None) -> list[int | None]:
    return [*ids] if isinstance(ids, list) else [ids]
