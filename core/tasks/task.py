"""What a model's tokens mean, and what there is to judge it by."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from typing import Any

from core.data.tokenizers import Record, Tokenizer
from core.tasks.grammar import Grammar, Truth
from core.tasks.questions.catalog import Catalog
from core.tasks.questions.grammar import QuestionGrammar
from core.tasks.questions.tokenizer import QuestionTokenizer, split_prompt
from core.tasks.rule_grammar import RuleGrammar
from core.tasks.source import Source
from core.tasks.sql.database import BUILTIN, Database
from core.tasks.sql.grammar import SQLGrammar
from core.tasks.sql.schema import Schema, builtin_schema
from core.tasks.sql.tokenizer import SQLTokenizer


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
    adapted: bool = False  # whether its tokens are a first model's, and then any new ones
    catalog: Catalog | None = None  # the tables, if it takes questions on them in free wording

    def __post_init__(self) -> None:
        if isinstance(self.tokenizer, QuestionTokenizer):
            self.tokenizer.database = self.database

    def question_part(self, prompt: str) -> str:
        """Without the mark that ends it, or any answer after that."""
        return split_prompt(prompt)[0]

    def runnable(self, ids: Sequence[int]) -> str:
        """A record's answer, for a database. Typical values stand in for any placeholders."""
        tokenizer = self.tokenizer
        if not isinstance(self.grammar, QuestionGrammar):
            return tokenizer.answer_in(ids)
        answer = ids[tokenizer.answer_at(ids) :]
        return self.grammar.typical_sql([tokenizer.vocabulary[index] for index in answer])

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

    def to_json(self) -> dict[str, Any]:
        return {
            "tokenizer": self.tokenizer.to_json(),
            "examples": self.examples,
            "schema": None,
            **(self.grammar.to_json() if self.grammar else {}),
            **({"specimens": self.specimens} if self.specimens else {}),
            **({"adapted": True} if self.adapted else {}),
            **({"catalog": asdict(self.catalog)} if self.catalog else {}),
            "database": self.database and self.database.location,
            "source": self.source and asdict(self.source),
            "sha256": self.sha256,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any], tokenizer: Tokenizer) -> "Task":
        return cls(
            tokenizer,
            stored["examples"],
            _grammar_in(stored, tokenizer),
            stored["database"] and Database(stored["database"]),
            stored["source"] and Source.from_json(stored["source"]),
            stored["sha256"],
            [tuple(record) for record in stored.get("specimens", ())],
            stored.get("adapted", False),
            Catalog.from_json(stored["catalog"]) if "catalog" in stored else None,
        )

    @classmethod
    def of_grammar(cls, schema: Schema, database: Database, source: Source) -> "Task":
        grammar = SQLGrammar(schema)
        tokenizer = SQLTokenizer(sorted(grammar.kinds))
        return cls(tokenizer, grammar.examples(), grammar, database, source)


def _grammar_in(stored: dict[str, Any], tokenizer: Tokenizer) -> Grammar | None:
    if isinstance(tokenizer, QuestionTokenizer):
        return QuestionGrammar(tokenizer, **stored["questions"])
    if stored.get("grammar"):
        return RuleGrammar(**stored["grammar"])
    return SQLGrammar(Schema.from_json(stored["schema"])) if stored["schema"] else None


def hashed_fraction(question: str) -> float:
    """A number from 0 to 1 that depends on the question alone."""
    return int.from_bytes(hashlib.sha256(question.encode()).digest()[:4]) / 2**32


@cache
def builtin_task() -> Task:
    return Task.of_grammar(builtin_schema(), Database(BUILTIN), Source())
