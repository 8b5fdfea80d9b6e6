"""What a model's tokens mean, and what there is to judge it by."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from typing import Any

from core.data.tokenizers import CharacterTokenizer, Tokenizer
from core.tasks.source import Source
from core.tasks.sql.database import BUILTIN, Database
from core.tasks.sql.grammar import Grammar
from core.tasks.sql.schema import Schema, builtin_schema
from core.tasks.sql.tokenizer import SQLTokenizer
from core.tasks.sql.truth import Truth

TOKENIZERS: dict[str, type[Tokenizer]] = {
    kind.kind: kind for kind in (SQLTokenizer, CharacterTokenizer)
}


@dataclass(frozen=True, eq=False)
class Task:
    """Ask for the capability (a truth, a database, a stop token), not for the kind of corpus."""

    tokenizer: Tokenizer
    examples: list[str]  # prompts to open on
    grammar: Grammar | None = None
    database: Database | None = None
    source: Source | None = None  # the corpus, where it is known
    sha256: str | None = None

    @cached_property
    def truth(self) -> Truth | None:
        return Truth(self.grammar) if self.grammar else None

    def true_next(self, ids: Sequence[int]) -> dict[int, float] | None:
        """The truth after a prompt, by token id. None without a grammar, or off it."""
        words, tokenizer = None, self.tokenizer
        if self.truth:
            words = self.truth.next(tuple(tokenizer.vocabulary[index] for index in ids[1:]))
        return None if words is None else {tokenizer.ids[word]: p for word, p in words.items()}

    def prefixes_like(
        self, ids: Sequence[int], token: int, count: int, seed: int
    ) -> Iterator[tuple[list[int], int]]:
        """From fresh records: prefixes that end as `ids` does, each with an answer like `token`."""
        if not self.grammar:
            return
        kinds, tokenizer, seen = self.grammar.kinds, self.tokenizer, {tuple(ids)}

        def form(some: Sequence[int]) -> list[str]:
            words = (tokenizer.vocabulary[index] for index in some)
            return [
                word if kinds[word] in ("keywords", "symbols") else kinds[word] for word in words
            ]

        wanted = form([*ids[-2:], token])
        for record in self.grammar.sample(count, seed):
            whole = [*tokenizer.blank_prompt(), *map(tokenizer.ids.__getitem__, record)]
            for end in range(1, len(whole)):
                if (
                    form(whole[max(0, end - 2) : end + 1]) == wanted
                    and tuple(whole[:end]) not in seen
                ):
                    seen.add(tuple(whole[:end]))
                    yield whole[:end], whole[end]

    @property
    def cannot_execute(self) -> str | None:
        if self.database:
            return self.database.unavailable
        if self.tokenizer.stop is None:
            return "this model writes text, so there is nothing to run"
        return "this run has no database (train with --db to run its queries)"

    @cached_property
    def groups(self) -> dict[str, list[int]]:
        """The whole vocabulary's ids, by kind."""
        tokenizer = self.tokenizer
        kinds = self.grammar.kinds if self.grammar else {}
        groups: dict[str, list[int]] = {}
        for token, kind in kinds.items():
            groups.setdefault(kind, []).append(tokenizer.ids[token])
        for index, token in enumerate(tokenizer.vocabulary):
            if token not in kinds:
                groups.setdefault(tokenizer.kind_of(token), []).append(index)
        return groups

    def to_json(self) -> dict[str, Any]:
        return {
            "tokenizer": self.tokenizer.to_json(),
            "examples": self.examples,
            "schema": self.grammar and asdict(self.grammar.schema),
            "database": self.database and self.database.location,
            "source": self.source and asdict(self.source),
            "sha256": self.sha256,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Task":
        return cls(
            TOKENIZERS[stored["tokenizer"]["kind"]](stored["tokenizer"]["vocabulary"]),
            stored["examples"],
            stored["schema"] and Grammar(Schema.from_json(stored["schema"])),
            stored["database"] and Database(stored["database"]),
            stored["source"] and Source.from_json(stored["source"]),
            stored["sha256"],
        )

    @classmethod
    def of_grammar(cls, schema: Schema, database: Database, source: Source) -> "Task":
        grammar = Grammar(schema)
        tokenizer = SQLTokenizer(sorted(grammar.kinds))
        return cls(tokenizer, grammar.examples(), grammar, database, source)


@cache
def builtin_task() -> Task:
    return Task.of_grammar(builtin_schema(), Database(BUILTIN), Source())
