"""The tokens of somebody else's model, of which only the names are known, if even those."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from core.data.tokenizers import Tokenizer
from core.errors import TinySQLError

LONGEST_NAME = 64


class NamedTokenizer(Tokenizer):
    kind, slides = "tokens", True

    def __init__(self, names: Sequence[str], size: int, separator: str, end: int | None) -> None:
        """With no names, the tokens are their numbers."""
        self.is_named, self.separator = bool(names), separator if names else " "
        self._names = [
            *names[:size],
            *(f"<{n}>" if names else f"{n}" for n in range(len(names), size)),
        ]
        first = {name: index for index, name in reversed(list(enumerate(self._names)))}
        super().__init__(
            [
                name if name and first[name] == n else f"{name}<|{n}|>"
                for n, name in enumerate(self._names)
            ]
        )
        self.ends = () if end is None else (end,)
        self.known: Mapping[str, Sequence[int]] = {}  # texts whose own tokens are known
        self.opening = 0  # the token with which its samples begin
        self.its_own: Callable[[str], list[int] | None] = lambda _: None  # its owner's way to cut

    def kind_of(self, token: str) -> str:
        return super().kind_of(token) if self.is_named else "unnamed"

    def _encode(self, text: str) -> list[int]:
        if not text:
            return self.blank_prompt()
        if ids := self.known.get(text) or self.its_own(text):
            return list(ids)
        if self.separator:
            return [index for word in text.split() for index in self._longest_first(word)]
        return self._longest_first(text)

    def _longest_first(self, text: str) -> list[int]:
        ids, at = [], 0
        while at < len(text):
            ends = range(min(len(text), at + LONGEST_NAME), at, -1)
            end = next((end for end in ends if text[at:end] in self.ids), None)
            is_part_of_a_word = (
                self.separator and end and re.match(r"\w\w", text[end - 1 : end + 1])
            )
            if end is None or is_part_of_a_word:
                unknown = text if self.separator else text[at]
                hint = "" if self.is_named else " Its tokens have no names, so type their numbers."
                raise TinySQLError(f"{unknown[:80]!r} is not a token of this model.{hint}")
            ids.append(self.ids[text[at:end]])
            at = end
        return ids

    def stream(self, ids: Iterable[int]) -> Iterator[str]:
        for place, index in enumerate(ids):
            yield self.separator * bool(place) + self._names[index]

    def blank_prompt(self) -> list[int]:
        return [self.opening]

    def to_json(self) -> dict[str, Any]:
        raise TinySQLError("this model is somebody else's, so it cannot be stored")
