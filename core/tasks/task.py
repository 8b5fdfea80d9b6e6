"""What a model's tokens mean, and what there is to judge it by."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from core.data.tokenizers import Record, Tokenizer
from core.tasks.grammar import Grammar, Truth
from core.tasks.rule_grammar import RuleGrammar
from core.tasks.source import Source
from core.tasks.sql.catalog import Catalog
from core.tasks.sql.database import BUILTIN, Database
from core.tasks.sql.grammar import SQLGrammar
from core.tasks.sql.schema import Schema, builtin_schema
from core.tasks.sql.tokenizer import SQLTokenizer
from core.tasks.wording import Wording


@dataclass(frozen=True, eq=False)
class Task:
    """Ask for the capability (a truth, a database, a stop token), not for the kind of corpus."""

    tokenizer: Tokenizer
    examples: list[str]  # prompts to open on
    grammar: Grammar | None = None
    database: Database | None = None
    source: Source | None = None  # the corpus, where it is known
    sha256: str | None = None
    specimens: Sequence[Record] = ()  # where there is no grammar to draw fresh records from
    adapted: bool = False  # whether its tokens are a base model's, and then any new ones
    wording: Wording | None = None  # if it takes questions in free wording
    detached: bool = False  # whether its database is known only to a run that is not here

    @property
    def catalog(self) -> Catalog | None:
        return self.wording.catalog if self.wording else None

    def runnable(self, ids: Sequence[int]) -> str:
        """A record's answer, for a database."""
        if self.wording:
            return self.wording.runnable(self.tokenizer, ids)
        return self.tokenizer.answer_in(ids)

    @property
    def truth(self) -> Truth | None:
        return self.grammar.truth if self.grammar else None

    @property
    def mark(self) -> str | None:
        """The token that ends a question. Where there is one, only answers are taught."""
        return "".join(self.tokenizer.vocabulary[index] for index in self.tokenizer.mark) or None

    def is_unseen(self, record: Record) -> bool:
        """Whether a record of the grammar has a question that is kept from training."""
        assert self.grammar
        return hashed_fraction(" ".join(record[: record.index(self.mark)])) < self.grammar.unseen

    def records(self, count: int, seed: int) -> list[Record]:
        """Ordinary ones, to measure a model on. There may be fewer than asked for, or none."""
        return self.grammar.sample(count, seed) if self.grammar else list(self.specimens[:count])

    def unseen_records(self, count: int, seed: int) -> list[Record]:
        if not self.grammar:
            return self.records(count, seed)
        drawn = self.records(min(100 * count, round(2 * count / self.grammar.unseen)), seed)
        return list(dict.fromkeys(filter(self.is_unseen, drawn)))[:count]

    def true_next(self, ids: Sequence[int]) -> dict[int, float] | None:
        """The truth after a prompt, by token id. None without a grammar, or off it."""
        words, tokenizer = None, self.tokenizer
        if self.truth:
            words = self.truth.next(tuple(tokenizer.vocabulary[index] for index in ids[1:]))
        return None if words is None else {tokenizer.ids[word]: p for word, p in words.items()}

    def may_follow(self, ids: Sequence[int], token: int) -> bool:
        """Whether there is a grammar, and it can write `token` after this prompt."""
        *prefix, word = (self.tokenizer.vocabulary[index] for index in (*ids[1:], token))
        return self.truth is not None and self.truth.probability(tuple(prefix), word) > 0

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
                word if kinds.get(word, "symbols") in ("keywords", "symbols") else kinds[word]
                for word in words
            ]

        wanted = form([*ids[-2:], token])
        for record in self.grammar.sample(count, seed):
            whole = [*tokenizer.blank_prompt(), *map(tokenizer.ids.__getitem__, record)]
            for end in range(record.index(self.mark) + 2 if self.mark else 1, len(whole)):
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
        if self.detached:
            return "this snapshot is away from its run, and only the run names its database"
        if self.tokenizer.stop is None:
            return "this model writes text, so there is nothing to run"
        if isinstance(self.grammar, RuleGrammar):
            return "this task has no database"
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

    @classmethod
    def of_grammar(cls, schema: Schema, database: Database, source: Source) -> "Task":
        grammar = SQLGrammar(schema)
        tokenizer = SQLTokenizer(sorted(grammar.kinds))
        return cls(tokenizer, grammar.examples(), grammar, database, source)


def hashed_fraction(question: str) -> float:
    """A number from 0 to 1 that depends on the question alone."""
    return int.from_bytes(hashlib.sha256(question.encode()).digest()[:4]) / 2**32


@cache
def builtin_task() -> Task:
    return Task.of_grammar(builtin_schema(), Database(BUILTIN), Source())
