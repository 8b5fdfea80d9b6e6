"""From the tokens that a model wrote to a query that is safe to show, or the reason for none."""

from collections.abc import Sequence
from dataclasses import replace

from core.tasks.questions.audit import audit
from core.tasks.questions.audit.claims import Claims, Unaccounted
from core.tasks.questions.audit.lookups import Lookups
from core.tasks.questions.drafts import NEEDS_JOIN, NO_SUCH_COLUMN, TOO_HARD
from core.tasks.questions.english import words
from core.tasks.questions.meaning import meaning
from core.tasks.questions.phrasebook import Phrasebook
from core.tasks.questions.query import Item, Query, parse
from core.tasks.questions.reader import NUMBERS, Read
from core.tasks.questions.tokenizer import VALUE
from core.tasks.sql.catalog import NUMBER
from core.tasks.sql.database import Database
from core.tasks.sql.lexer import quote_value, unquote
from core.tasks.wording import Reply

REASONS = {
    NEEDS_JOIN: "This seems to need two tables at once, and it can ask only one.",
    NO_SUCH_COLUMN: "This seems to be about something that it cannot find in the tables.",
    TOO_HARD: "This seems to need a kind of query that it was not taught.",
}
GARBLED = "It wrote no query that fits both your question and the tables."


def explained(
    reply: Reply, answer: Sequence[str], read: Read, book: Phrasebook, database: Database | None
) -> Reply:
    """With its `sql` only if that accounts for the question."""
    doubt = next((why for mark, why in REASONS.items() if "".join(answer).startswith(mark)), None)
    if not doubt and (query := parse(answer, book.catalog)) and (query := _filled(query, read)):
        lookups = Lookups(database, query.table)
        try:
            audit(Claims(read.said, query, book, lookups))
        except Unaccounted as fault:
            doubt = str(fault)
        else:
            units = {item.column: lookups.unit(item.column) for item in query.select if item.column}
            notes = [f" {column.name} is in {unit}." for column, unit in units.items() if unit]
            sql = _without_blanks(query, lookups)
            return replace(reply, sql=sql, meaning=meaning(query) + "".join(notes))
    doubt = doubt or GARBLED
    unknown = [*read.ignored, *(value.typed for value in read.values if not value.holders)]
    if unsaid := [f"“{typed}”" for typed in unknown if f"“{typed}”" not in doubt]:
        doubt += f" It does not know {', '.join(unsaid)}."
    stored = [value for table in book.catalog.tables for c in table.columns for value in c.values]
    for typed in unknown:
        if fuller := [value for value in stored if set(words(typed)) < set(words(value))]:
            doubt += f" If “{typed}” means “{fuller[0]}”, say it in full."
    return replace(reply, doubt=doubt)


def _filled(query: Query, read: Read) -> Query | None:
    """With what was typed put back for the placeholders. None if one stands for nothing."""
    values = sorted(read.values, key=lambda value: not value.sure)
    numbers = [one for one in read.said if one.number]

    def typed(item: Item | None, literal: str) -> str:
        column = item and not item.function and item.column
        if literal in NUMBERS:
            number = numbers[NUMBERS.index(literal)]
            literal = str(number.number)
            if column and column.kind == "text":  # version 3.10 is not 3.1
                return quote_value(number.typed)
            literal = literal if NUMBER.fullmatch(literal) else quote_value(literal)
        if not item and not (literal.isdecimal() and len(literal) < 19):
            raise LookupError("LIMIT takes a whole number")
        if not column or not (literal == VALUE or column.kind == "text"):
            return literal
        place = query.table.name, column.name
        # An open model spells a value as it was typed.
        said = [v for v in values if literal == VALUE or words(v.typed) == words(unquote(literal))]
        if not said:
            return literal
        value = max(said, key=lambda value: place in value.holders)
        values.remove(value)
        spellings = value.holders.get(place, [value.typed])
        return quote_value(value.typed if value.typed in spellings else spellings[0])

    try:
        query = query.with_literals(typed)
    except LookupError:
        return None
    return None if VALUE in query.tokens() else query


def _without_blanks(query: Query, lookups: Lookups) -> str:
    """To SQLite a blank is lowest of all, and blanks make a group that may be the largest."""
    tokens, order = query.tokens(), query.order
    if not order:
        return query.sql
    at = len(tokens) - 1 - tokens[::-1].index("ORDER")
    if query.direction == "ASC" and order.column and lookups.has_blanks(order.column):
        tokens[tokens.index("ASC", at) + 1 : 0] = ["NULLS", "LAST"]
    blank = [column for column in query.group if query.limit and lookups.has_blanks(column)]
    if blank:
        known = " AND ".join(f"{column.token} IS NOT NULL" for column in blank)
        tokens.insert(at, f"{'AND' if query.having else 'HAVING'} {known}")
    return " ".join(tokens)
