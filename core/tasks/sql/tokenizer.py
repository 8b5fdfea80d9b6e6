"""SQL to token ids, a word at a time, however it is spelled."""

import difflib
import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property

from core.data.tokenizers import Tokenizer
from core.errors import TinySQLError
from core.tasks.sql.dialects import DIFFERENCES
from core.tasks.sql.lexer import KEYWORDS, START, STOP, is_name, lex, quote_value, unquote

NUMBER = re.compile(r"-?\d+(\.\d+)?")


class SQLTokenizer(Tokenizer):
    kind = "words"
    separator = " "

    def __init__(self, vocabulary: Sequence[str]) -> None:
        super().__init__(vocabulary)
        self.start = self.ids[START]
        self.stop, self.ends = self.ids[STOP], (self.ids[STOP],)

    def _encode(self, text: str) -> list[int]:
        """The vocabulary may come from files in any dialect, so a prompt may be in any too."""
        faults = []
        subscripts = ["postgres"] if "[" in self.ids else []  # elsewhere, [this] is a name
        for dialect in (*subscripts, *DIFFERENCES):
            try:
                return self._look_up(lex(unicodedata.normalize("NFC", text), dialect))
            except TinySQLError as fault:
                faults.append(fault)
        raise faults[0]

    def _look_up(self, words: list[str]) -> list[int]:
        if words[:1] != [START]:
            words.insert(0, START)
        return [self.find(word) for word in words]

    def kind_of(self, token: str) -> str:
        if token in KEYWORDS:
            return "keywords"
        if is_name(token):
            return "names"
        if token[-1] in "'\"":
            return "values"
        return "numbers" if token[-1].isdigit() else "symbols"

    @cached_property
    def _spellings(self) -> dict[str, int]:
        """Other ways to type each token: SQL ignores the case and quoting of a name."""
        spellings: dict[str, int] = {}
        keywords_last = sorted(self.ids.items(), key=lambda item: item[0] in KEYWORDS)
        for token, index in keywords_last:
            composed = unicodedata.normalize("NFC", token)
            spellings.setdefault(unquote(composed).lower() if is_name(token) else composed, index)
        return spellings

    def find(self, token: str) -> int:
        if token in self.ids or not token:
            return super().find(token)
        bare = unquote(token)
        readings = [bare.lower()] if is_name(token) else [token]
        if token[0] == '"':  # as in SQLite: a name if there is one, and otherwise a value
            readings = [bare.lower(), quote_value(bare)]
        for reading in readings:
            if reading in self._spellings:
                return self._spellings[reading]
        hint = f" Did you mean {' or '.join(near)}?" if (near := self._near(bare[:80])) else ""
        raise TinySQLError(f"{token[:80]} is not in this model's vocabulary.{hint}")

    def _near(self, word: str) -> list[str]:
        numbers = [token for token in self.vocabulary if NUMBER.fullmatch(token)]
        if numbers and NUMBER.fullmatch(word):
            return sorted(numbers, key=lambda number: abs(float(number) - float(word)))[:3]
        by_bare = {unquote(token).lower(): token for token in self.vocabulary}
        return [by_bare[match] for match in difflib.get_close_matches(word.lower(), by_bare)]
