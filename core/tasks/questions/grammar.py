"""Questions to train on, in wordings varied enough that people's own are not far from them."""

import random
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from core.data.tokenizers import Record
from core.progress import with_pauses
from core.tasks.grammar import Grammar
from core.tasks.questions.drafts import Drafts
from core.tasks.questions.english import plural
from core.tasks.questions.phrasebook import Term, Topic
from core.tasks.questions.query import Item, Query, parse
from core.tasks.questions.reader import NUMBERS
from core.tasks.questions.tokenizer import MARK, STOP, VALUE, QuestionTokenizer
from core.tasks.sql.catalog import Catalog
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
            read = reader.read(question, to_audit=False)
            if isinstance(answer, str):
                tokens, text = [answer, STOP], answer
            elif query := _with_placeholders(answer, read.numbers, self.kinds.keys()):
                tokens, text = query.tokens(), answer.sql
            else:
                continue
            if read.tokens and len(read.tokens) + 1 + len(tokens) < self.longest:
                yield Asked(question, text, (*read.tokens, MARK, *tokens))

    def examples(self) -> list[str]:
        """Plain questions about the table that has most to ask about."""
        topic = max(self.tokenizer.book.topics, key=_promise)
        amount = max(topic.terms, key=_as_amount)
        groups = sorted(topic.terms, key=_as_group, reverse=True)
        rows, measure = plural(topic.phrases[0]), amount.phrases[0]
        examples = [
            f"average {measure} of {rows} by {groups[0].phrases[0]}?",
            f"how many {rows} are there?",
        ]
        for term in [term for term in groups[1:] if "text" in term.roles][:1]:
            examples.append(f"how many {rows} have {term.phrases[0]} {term.columns[0].values[0]}?")
        return [*examples, f"top 5 {rows} by {measure}?"]


def typical_sql(answer: Sequence[str], catalog: Catalog) -> str:
    """With typical values for its placeholders, so that a record's rows can be compared."""
    used: list[Item | None] = []

    def typical(item: Item | None, literal: str) -> str:
        if not literal.startswith("<"):
            return literal
        used.append(item)
        nth = NUMBERS.index(literal) if literal in NUMBERS else used.count(item) - 1
        if not (item and item.column and item.column.values):
            return str(nth + 3)
        values, kind = item.column.values, item.column.kind
        place = nth if kind == "text" else (nth + 2) * len(values) // 6
        value = values[place % len(values)]
        return value if kind == "number" else quote_value(value)

    query = parse(answer, catalog)
    return query.with_literals(typical).sql if query else " ".join(answer)


def _as_amount(term: Term) -> tuple[float, bool]:
    """Money makes the best example."""
    return term.roles.get("amount", 0), "sign" in term.own


def _as_group(term: Term) -> tuple[float, int]:
    return term.roles.get("group", 0), -abs(len(term.columns[0].values) - 8)


def _promise(topic: Topic) -> tuple[float, float, bool]:
    amount, money = max(map(_as_amount, topic.terms))
    return amount, max(map(_as_group, topic.terms))[0], money


def _with_placeholders(query: Query, numbers: list[str], tokens: Collection[str]) -> Query | None:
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
