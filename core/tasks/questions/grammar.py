"""Questions to train on, in wordings varied enough that people's own are not far from them."""

import random
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from core.data.tokenizers import Record
from core.progress import with_pauses
from core.tasks.grammar import Grammar
from core.tasks.questions.drafts import Drafts
from core.tasks.questions.english import plural
from core.tasks.questions.query import Item, Query, parse
from core.tasks.questions.reader import NUMBERS
from core.tasks.questions.tokenizer import MARK, STOP, VALUE, QuestionTokenizer
from core.tasks.sql.lexer import quote_value, unquote

LONGEST = 56  # tokens
# The share of questions that get a stray word, and that lose a joining one.
STRAY_WORD, LOST_WORD = 0.12, 0.08
JOINING = "of", "in", "for", "with", "and", "to", "on", "at", "which", "who", "have", "what"


class Asked(NamedTuple):
    question: str  # as a person might type it
    answer: str  # ready to run, or the reason why there is none
    record: Record  # both, as a tiny model reads them


class QuestionGrammar(Grammar):
    """Tidying and stray words leave no exact probability for a question, so it has no truth."""

    truth = None
    unseen = 0.03

    def __init__(self, tokenizer: QuestionTokenizer, longest: int, records: int) -> None:
        self.tokenizer, self.longest, self.records = tokenizer, longest, records
        self.kinds, self.checks = tokenizer.kinds, {}

    def to_json(self) -> dict[str, Any]:
        return {"questions": {"longest": self.longest, "records": self.records}}

    def sample(self, count: int, seed: int) -> list[Record]:
        return [asked.record for asked in with_pauses(islice(self.asked(seed), count), 100)]

    def asked(self, seed: int) -> Iterator[Asked]:
        rng, book, reader = random.Random(seed), self.tokenizer.book, self.tokenizer.reader
        drafts = Drafts(book, reader, rng)
        strays = [word for kind in ("unknown", "verb-ed") for word in book.unknown_words[kind]]
        strays += [*JOINING] * 2
        while True:
            said, answer = drafts.draw()
            if rng.random() < STRAY_WORD:
                said.insert(rng.randint(0, len(said)), rng.choice(strays))
            if rng.random() < LOST_WORD and said[at := rng.randrange(len(said))] in JOINING:
                del said[at]
            question = re.sub(r" (?=[,.?]|'s\b)|(?<=\$) ", "", " ".join(said))
            read = reader.read(question)
            if isinstance(answer, str):
                tokens, text = [answer, STOP], answer
            elif query := _with_placeholders(answer, read.numbers, self.kinds.keys()):
                tokens, text = query.tokens(), answer.sql
            else:
                continue
            if read.tokens and len(read.tokens) + 1 + len(tokens) < self.longest:
                yield Asked(question, text, (*read.tokens, MARK, *tokens))

    def typical_sql(self, answer: Sequence[str]) -> str:
        """With typical values for its placeholders, so that a record's rows can be compared."""
        used: list[Item | None] = []

        def typical(item: Item | None, literal: str) -> str:
            if not literal.startswith("<"):
                return literal
            used.append(item)
            nth = used.count(item) - 1 if literal == VALUE else NUMBERS.index(literal)
            if not (item and item.column and item.column.values):
                return str(nth + 3)
            values, kind = item.column.values, item.column.kind
            value = values[nth % len(values) if kind == "text" else (nth + 2) * len(values) // 6]
            return value if kind == "number" else quote_value(value)

        query = parse(answer, self.tokenizer.book.catalog)
        return query.with_literals(typical).sql if query else " ".join(answer)

    def examples(self) -> list[str]:
        """Plain questions about the table that has most to ask about."""

        def best(role: str, but: Any = None) -> Any:
            fit = [term for term in topic.terms if role in term.roles and term is not but]
            return max(fit, key=lambda t: (t.roles[role], "sign" in t.own), default=None)

        topic = max(
            self.tokenizer.book.topics,
            key=lambda t: (
                sum(
                    any(term.roles.get(r, 0) >= 1 for term in t.terms) for r in ("amount", "group")
                ),
                t.table.name == "sales",
            ),
        )
        rows, amount, group = plural(topic.phrases[0]), best("amount"), best("group")
        measure, each = amount.phrases[0], group.phrases[0]
        examples = [f"average {measure} of {rows} by {each}?", f"how many {rows} are there?"]
        if text := best("text", but=group):
            value = text.columns[0].values[0]
            examples.append(f"how many {rows} have {text.phrases[0]} {value}?")
        return [*examples, f"top 5 {rows} by {measure}?"]


def _with_placeholders(query: Query, numbers: list[str], tokens: Any) -> Query | None:
    """None if a number was not read as it was meant, or is said twice."""
    lost = len(set(numbers)) < len(numbers)

    def placeholder(item: Item | None, literal: str) -> str:
        nonlocal lost
        if unquote(literal) in numbers:
            return NUMBERS[numbers.index(unquote(literal))]
        if literal in tokens:  # LIMIT 1, or a column's yes or no
            return literal
        lost |= not literal.startswith("'")
        return VALUE

    changed = query.with_literals(placeholder)
    return None if lost else changed
