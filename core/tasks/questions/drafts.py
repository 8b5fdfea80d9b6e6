"""Writing a question and its query together, by following a wording's actions."""

import random
from bisect import bisect
from collections.abc import Callable
from itertools import accumulate
from typing import NamedTuple

from core.tasks.questions.english import plural, words
from core.tasks.questions.phrasebook import Phrasebook, Term
from core.tasks.questions.query import Condition, Item, Query
from core.tasks.questions.reader import Reader
from core.tasks.questions.strays import MADE_UP, inventions, strangers
from core.tasks.questions.templates import Choice, Template
from core.tasks.sql.catalog import Column
from core.tasks.sql.lexer import quote_value

NEEDS_JOIN, NO_SUCH_COLUMN, TOO_HARD = REFUSALS = "<needs-join>", "<no-such-column>", "<too-hard>"
STRAYING = 0.09  # of questions reach for a column that their table does not have
TRIES = 6  # alternatives of a wording, before it is given up
MOST_CONDITIONS = 3


class Unfit(Exception):
    """This wording does not suit the table, or what the question has said so far."""


class State(NamedTuple):
    query: Query
    function: str = "AVG"  # the last that was said
    direction: str = "ASC"
    literals: tuple[str, ...] = ()  # said, and not yet used
    named: bool = False  # whether the table has been
    refusal: str | None = None


class Drafts:
    def __init__(self, book: Phrasebook, reader: Reader, rng: random.Random) -> None:
        self.book, self.reader, self.rng, self.random = book, reader, rng, rng.random
        self._by_role = {topic: _by_role(topic.terms) for topic in book.topics}
        self._foreign = {topic: _by_role(strangers(book, topic)) for topic in book.topics}
        self._invented = _by_role(inventions(book))
        sizes = (sum(term.roles["shown"] for term in topic.terms) for topic in book.topics)
        self._topic_ends = list(accumulate(size**0.8 for size in sizes))
        self._actions: dict[str, Callable[..., str | None]] = {
            name.removeprefix("do_").replace("_", "-"): getattr(self, name)
            for name in dir(self)
            if name.startswith("do_")
        }

    def draw(self) -> tuple[list[str], Query | str]:
        """A question in pieces, and the query that answers it or the reason why none does."""
        while True:
            self.topic = self.book.topics[self._index(self._topic_ends)]
            self.state, self.said = State(Query(self.topic.table)), list[str]()
            self.term: Term | None = None
            self.straying = self.random() < STRAYING
            try:
                self._expand("start")
            except Unfit:
                continue
            query, named, refusal = self.state.query, self.state.named, self.state.refusal
            if refusal == NEEDS_JOIN and not named:  # it may be a fair question of the other table
                continue
            if refusal or (query.is_sound and (named or query.where or _has_columns(query))):
                return self.said, refusal or query

    def _expand(self, name: str) -> None:
        """A column that is picked stays so until the end of the wording that picked it."""
        term, state, length = self.term, self.state, len(self.said)
        choice = (term and term.own.get(name)) or self.book.wordings.get(name)
        for _ in range(TRIES if choice else 0):
            assert choice
            try:
                self._follow(choice.options[self._index(choice.ends)])
                return
            except Unfit:
                self.state = state
                del self.said[length:]
            finally:
                self.term = term
        raise Unfit

    def _follow(self, template: Template) -> None:
        for part in template:
            if isinstance(part, str):
                self.said.append(part)
            elif isinstance(part, Choice):
                self._follow(part.options[self._index(part.ends)])
            elif action := self._actions.get(part.name):
                if text := action(*part.arguments):
                    self.said.append(text)
            elif unknown := self.book.unknown_words.get(part.name):
                self.said.append(self._any(unknown))
            else:
                self._expand(part.name)

    # Actions that choose and say.

    def do_pick(self, role: str) -> None:
        query, pool = self.state.query, self._by_role[self.topic]
        earlier = {
            "selected": [item.column for item in query.select[:1]],
            "only-selected": [item.column for item in query.select if len(query.select) == 1],
            "grouped": query.group,
        }.get(role)
        if earlier is not None:
            self.term = next((t for t in self.topic.terms if t.columns == tuple(earlier)), None)
            if not self.term:
                raise Unfit
            return
        if self.straying and not self.state.refusal and self.random() < 0.5:
            foreign = self.random() < 0.55
            strays = self._foreign[self.topic] if foreign else self._invented
            if role in strays:
                pool = strays
                self._set(refusal=NEEDS_JOIN if foreign else NO_SUCH_COLUMN)
        if role not in pool:
            raise Unfit
        terms, ends = pool[role]
        self.term = terms[self._index(ends)]

    def do_table(self) -> str:
        self._set(named=True)
        return self._in_any_number(self._any(self.topic.phrases))

    def do_other_table(self) -> str:
        phrase = self._any(self.rng.choice(self.book.topics).phrases)
        if set(words(phrase)) <= self.topic.words:
            raise Unfit
        return plural(phrase)

    def do_people(self) -> None:
        if not self.topic.of_people:
            raise Unfit

    def do_column(self) -> str:
        assert self.term
        return self._in_any_number(self._any(self.term.phrases), 0.25)

    def do_value(self) -> str:
        if self._column.kind != "text":
            return self.do_number()
        value = self._any(self._column.values)
        self._said_literal(quote_value(value))
        if (others := self.reader.values.aliases.get(value)) and self.random() < 0.5:
            return self._any(others)
        return self._any([value, value, value, value.lower(), f'"{value}"', f"'{value}'"])

    def do_text(self) -> str:
        self._said_literal(quote_value(text := self._any(MADE_UP)))
        return self._any([text, f'"{text}"'])

    def do_number(self) -> str:
        column = self._column
        number = self._any(column.values) if column.kind != "text" else str(self._small_number())
        if column.kind == "date":
            number = number[: self.rng.choice([4, 4, 4, 10])]
        if number in self.state.literals:
            raise Unfit
        self._said_literal(number if "-" not in number[1:] else quote_value(number))
        return number

    def do_count(self) -> str:
        self._said_literal(count := str(self._small_number()))
        return count

    def do_flag(self, answer: str) -> str:
        assert self.term and self.term.flag
        self._said_literal(self.term.flag[answer == "no"])
        self.do_where("=")
        return self._any(self.term.phrases)

    def do_repeat(self) -> str:
        """The aggregate once more, as a second sentence names it."""
        column, function, _ = self._last_aggregate()
        term = next((term for term in self.topic.terms if term.columns == (column,)), None)
        word = {"AVG": "average", "SUM": "total", "MAX": "maximum", "MIN": "minimum"}
        return f"{word[function]} {self._any(term.phrases)}" if term and function else "number"

    # Actions that build the query.

    def do_select(self, function: str | None = None) -> None:
        if function == "COUNT":
            items = [Item(None, "COUNT")]
        elif function == "COUNT-DISTINCT":
            items = [Item(self._column, "COUNT", distinct=True)]
        else:
            assert self.term
            items = [Item(column, function) for column in self.term.columns]
        if any(item in self.state.query.select for item in items):
            raise Unfit
        self._change(select=(*self.state.query.select, *items))

    def do_function(self, function: str) -> None:
        self._set(function=function)

    def do_apply(self) -> None:
        self.do_select(self.state.function)

    def do_labels(self) -> None:
        """What the rows are known by, or else all of them."""
        self._change(select=(*map(Item, self.topic.label), *self.state.query.select))

    def do_label(self) -> None:
        if not self.topic.label:
            raise Unfit
        self.do_labels()

    def do_rows(self) -> None:
        """Whole rows, unless a column has the table's own name."""
        if [words(column.name) for column in self.topic.label] == [words(self.topic.table.name)]:
            self.do_labels()

    def do_distinct(self) -> None:
        self._change(distinct=True)

    def do_where(self, operator: str) -> None:
        where = (*self.state.query.where, self._condition(Item(self._column), operator))
        if len(where) > MOST_CONDITIONS or where[-1] in where[:-1]:
            raise Unfit
        self._change(where=where)

    def do_either(self) -> None:
        self._change(either=True)

    def do_group(self) -> None:
        query, count = self.state.query, len(self.state.query.group)
        select = (*query.select[:count], Item(self._column), *query.select[count:])
        self._change(select=select, group=(*query.group, self._column))

    def do_having(self, operator: str) -> None:
        self._change(having=self._condition(self._last_aggregate(), operator))

    def do_hide(self) -> None:
        """The aggregate that picks the groups was not itself asked for."""
        self._change(select=self.state.query.select[:-1])

    def do_direction(self, direction: str) -> None:
        self._set(direction=direction)

    def do_order(self) -> None:
        self._order_by(Item(self._column))

    def do_rank(self) -> None:
        self._order_by(self._last_aggregate())

    def do_limit(self, count: str | None = None) -> None:
        if self.state.query.limit:
            raise Unfit
        self._change(limit=count or self._take(1)[0])

    def do_refuse(self, reason: str) -> None:
        self._set(refusal=f"<{reason}>")

    # What they share.

    @property
    def _column(self) -> Column:
        assert self.term
        return self.term.columns[0]

    def _set(self, **changes: object) -> None:
        self.state = self.state._replace(**changes)  # type: ignore[arg-type]

    def _change(self, **changes: object) -> None:
        self._set(query=self.state.query._replace(**changes))  # type: ignore[arg-type]

    def _said_literal(self, literal: str) -> None:
        self._set(literals=(*self.state.literals, literal))

    def _take(self, count: int) -> tuple[str, ...]:
        literals = self.state.literals
        self._set(literals=literals[:-count])
        return literals[-count:]

    def _condition(self, item: Item, operator: str) -> Condition:
        return Condition(item, operator, self._take(2 if operator == "BETWEEN" else 1))

    def _order_by(self, item: Item) -> None:
        if self.state.query.order:
            raise Unfit
        self._change(order=item, direction=self.state.direction)

    def _last_aggregate(self) -> Item:
        if not (select := self.state.query.select) or not select[-1].function:
            raise Unfit
        return select[-1]

    def _index(self, ends: list[float]) -> int:
        return bisect(ends, self.random() * ends[-1])

    def _any(self, texts: list[str] | tuple[str, ...]) -> str:
        if not texts:
            raise Unfit
        return texts[int(self.random() * len(texts))]

    def _small_number(self) -> int:
        return 2 + int(self.random() ** 3 * 24)

    def _in_any_number(self, phrase: str, share: float = 0.7) -> str:
        return plural(phrase) if self.random() < share else phrase


def _by_role(terms: list[Term]) -> dict[str, tuple[list[Term], list[float]]]:
    pools: dict[str, list[Term]] = {}
    for term in terms:
        for role in term.roles:
            pools.setdefault(role, []).append(term)
    return {
        role: (pool, list(accumulate(term.roles[role] for term in pool)))
        for role, pool in pools.items()
    }


def _has_columns(query: Query) -> bool:
    return any(item and item.column for item in (*query.select, query.order))
