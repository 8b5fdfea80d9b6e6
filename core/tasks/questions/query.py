"""The queries that answer a question: as a value, as tokens, and read back from tokens."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from core.tasks.sql.catalog import DATE, NUMBER, Catalog, Column, Table
from core.tasks.sql.lexer import quote_value, unquote

FUNCTIONS = "COUNT", "SUM", "AVG", "MAX", "MIN"
OPERATORS = "=", "!=", ">", "<", ">=", "<=", "BETWEEN"
KEYWORDS = (
    *("SELECT", "DISTINCT", *FUNCTIONS, "FROM", "WHERE", "AND", "OR", "BETWEEN"),
    *("GROUP", "BY", "HAVING", "ORDER", "ASC", "DESC", "LIMIT"),
)
SYMBOLS = ("*", "(", ")", ",", *OPERATORS[:-1], ";")
_TOKEN = re.compile(r"""'(?:[^']|'')*'|`(?:[^`]|``)*`|"[^"]*"|-?\d+\.?\d*\b|\w+|[!<>]=|<>|\S""")
_PART_OF_A_DATE = re.compile(r"substr \( (`[^`]*`|\w+) , 1 , \d+ \)")


class Item(NamedTuple):
    """A column, or a function of one. With no column it is COUNT ( * )."""

    column: Column | None
    function: str | None = None
    distinct: bool = False

    def tokens(self) -> list[str]:
        inner = ["DISTINCT"] if self.distinct else []
        inner.append(self.column.token if self.column else "*")
        return [self.function, "(", *inner, ")"] if self.function else inner


class Condition(NamedTuple):
    item: Item
    operator: str
    literals: tuple[str, ...]  # as SQL writes them, or placeholders. BETWEEN has two

    def tokens(self) -> list[str]:
        left, literals = self.item.tokens(), self.literals
        dated = self.item.column and self.item.column.kind == "date" and not self.item.function
        if dated and re.fullmatch(rf"\d{{4}}|{DATE.pattern}", date := unquote(literals[0])):
            # A year or a month is compared with just so much of the date.
            left = ["substr", "(", *left, ",", "1", ",", str(len(date)), ")"]
            literals = tuple(quote_value(unquote(literal)) for literal in literals)
        return [*left, self.operator, *_between("AND", [[literal] for literal in literals])]


class Query(NamedTuple):
    table: Table
    select: tuple[Item, ...] = ()  # none means whole rows
    distinct: bool = False
    where: tuple[Condition, ...] = ()
    either: bool = False  # whether OR joins the conditions
    group: tuple[Column, ...] = ()
    having: Condition | None = None
    order: Item | None = None
    direction: str = "ASC"
    limit: str | None = None

    def tokens(self) -> list[str]:
        tokens = ["SELECT", "DISTINCT"] if self.distinct else ["SELECT"]
        tokens += _between(",", [item.tokens() for item in self.select]) or ["*"]
        tokens += ["FROM", self.table.token]
        if self.where:
            joint = "OR" if self.either else "AND"
            tokens += ["WHERE", *_between(joint, [one.tokens() for one in self.where])]
        if self.group:
            tokens += ["GROUP", "BY", *_between(",", [[column.token] for column in self.group])]
        if self.having:
            tokens += ["HAVING", *self.having.tokens()]
        if self.order:
            tokens += ["ORDER", "BY", *self.order.tokens(), self.direction]
        if self.limit:
            tokens += ["LIMIT", self.limit]
        return [*tokens, ";"]

    @property
    def sql(self) -> str:
        return " ".join(self.tokens())

    @property
    def is_sound(self) -> bool:
        """SQLite would run some of the others, and give rows that mean nothing."""
        plain = {item.column for item in self.select if not item.function}
        if len(set(self.select)) < len(self.select) or (self.either and len(self.where) != 2):
            return False
        if self.group:
            ordered = self.order and not self.order.function and self.order.column
            return plain == set(self.group) and ordered in (None, False, *self.group)
        if any(item.function for item in self.select):
            return not (plain or self.order or self.having)
        return not (self.having or (self.order and self.order.function))

    def with_literals(self, change: Callable[[Item | None, str], str]) -> "Query":
        """Each in turn, with what it is compared to. LIMIT's is compared to nothing."""

        def changed(one: Condition) -> Condition:
            return Condition(*one[:2], tuple(change(one.item, text) for text in one.literals))

        return self._replace(
            where=tuple(map(changed, self.where)),
            having=self.having and changed(self.having),
            limit=self.limit and change(None, self.limit),
        )


def _between(joint: str, parts: Sequence[list[str]]) -> list[str]:
    return [token for part in parts for token in (joint, *part)][1:]


def sql_tokens(sql: str) -> list[str]:
    return _TOKEN.findall(_PART_OF_A_DATE.sub(r"\1", " ".join(_TOKEN.findall(sql))))


def parse(tokens: Sequence[str], catalog: Catalog) -> Query | None:
    """None unless it is a sound query of these forms, on columns that its table has."""
    try:
        query = _Parser(tokens, catalog).query()
    except (LookupError, ValueError):
        return None
    return query if query.is_sound else None


class _Parser:
    def __init__(self, tokens: Sequence[str], catalog: Catalog) -> None:
        self.rest = list(reversed(tokens))
        tables = {table.name.casefold(): table for table in catalog.tables}
        self.table = tables[unquote(tokens[tokens.index("FROM") + 1]).casefold()]
        self.columns = {column.name.casefold(): column for column in self.table.columns}

    def query(self) -> Query:
        self.expect("SELECT")
        distinct = self.take("DISTINCT")
        select = () if self.take("*") else tuple(self.item() for _ in self.listed(","))
        self.expect("FROM", self.rest[-2])
        query = Query(self.table, select, distinct)
        if self.take("WHERE"):
            either = "OR" in self.rest
            where = tuple(self.condition() for _ in self.listed("OR" if either else "AND"))
            if any(condition.item.function for condition in where):
                raise ValueError("a function in WHERE")
            query = query._replace(where=where, either=either)
        if self.take("GROUP"):
            self.expect("BY")
            query = query._replace(group=tuple(self.column() for _ in self.listed(",")))
        if self.take("HAVING"):
            query = query._replace(having=self.condition())
        if self.take("ORDER"):
            self.expect("BY")
            order = self.item()
            direction = self.rest.pop() if self.rest[-1] in ("ASC", "DESC") else "ASC"
            query = query._replace(order=order, direction=direction)
        if self.take("LIMIT"):
            query = query._replace(limit=self.literal())
        self.expect(";")
        return query

    def item(self) -> Item:
        if self.rest[-1] not in FUNCTIONS or self.rest[-2] != "(":
            return Item(self.column())
        function, _ = self.rest.pop(), self.rest.pop()
        distinct = function == "COUNT" and self.take("DISTINCT")
        column = None if function == "COUNT" and not distinct and self.take("*") else self.column()
        self.expect(")")
        return Item(column, function, distinct)

    def condition(self) -> Condition:
        item, operator = self.item(), self.rest.pop().replace("<>", "!=")
        literals = [self.literal()]
        if operator not in OPERATORS:
            raise ValueError(operator)
        if operator == "BETWEEN":
            self.expect("AND")
            literals.append(self.literal())
        return Condition(item, operator, tuple(literals))

    def column(self) -> Column:
        return self.columns[unquote(self.rest.pop()).casefold()]

    def literal(self) -> str:
        token = self.rest.pop()
        if not (NUMBER.fullmatch(token) or re.fullmatch(r"'.*'|<(value|number\d)>", token)):
            raise ValueError(token)
        return token

    def listed(self, joint: str) -> Iterator[None]:
        yield
        while self.take(joint):
            yield

    def take(self, token: str) -> bool:
        return self.rest[-1] == token and bool(self.rest.pop())

    def expect(self, *tokens: str) -> None:
        if not all(map(self.take, tokens)):
            raise ValueError(tokens)
