"""From the tokens that a model wrote to a query, and any doubts about it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from core.tasks.questions.drafts import NEEDS_JOIN, NO_SUCH_COLUMN, TOO_HARD
from core.tasks.questions.english import words
from core.tasks.questions.meaning import meaning
from core.tasks.questions.query import Item, Query, parse
from core.tasks.questions.reader import NUMBERS, Read
from core.tasks.questions.tokenizer import VALUE
from core.tasks.sql.catalog import MOST_VALUES, NUMBER, Catalog, Column
from core.tasks.sql.lexer import quote_value, unquote
from core.tasks.wording import Reply

# The least probability of an answer that is given with no warning. An ignored word may matter.
SURE, SURE_DESPITE_IGNORING = 0.7, 0.9
REASONS = {
    NEEDS_JOIN: "This seems to need two tables at once, and it can ask only one.",
    NO_SUCH_COLUMN: "This seems to be about something that it cannot find in the tables.",
    TOO_HARD: "This seems to need a kind of query that it was not taught.",
}
NOT_FOUND = "“{}” was not found among the values of {}."
GARBLED = "It wrote no query that fits both your question and the tables."


def explained(reply: Reply, answer: Sequence[str], read: Read | None, catalog: Catalog) -> Reply:
    """`read` is what tidying made of the question. An open model reads it untidied."""
    if read:
        reply = replace(
            reply,
            ignored=tuple(read.ignored),
            respelled=tuple(read.respelled),
            stand_ins=tuple(read.stand_ins),
        )
    for mark, reason in REASONS.items():
        if "".join(answer).startswith(mark):
            return replace(reply, doubt=reason)
    query = parse(answer, catalog)
    filled = _filled(query, read or Read()) if query else None
    if not filled:
        return replace(reply, doubt=GARBLED)
    query, doubts = filled
    doubts += _misgivings(query, read or Read())
    if reply.confidence < (SURE_DESPITE_IGNORING if reply.ignored else SURE):
        doubts.insert(0, f"It gives this query a chance of only {reply.confidence:.0%}.")
    return replace(reply, sql=query.sql, meaning=meaning(query), doubt=" ".join(doubts) or None)


def _filled(query: Query, read: Read) -> tuple[Query, list[str]] | None:
    """With what was typed put back for the placeholders. None if one stands for nothing."""
    values = sorted(read.values, key=lambda value: not value.sure)
    unused, doubts = list(read.numbers), list[str]()

    def typed(item: Item | None, literal: str) -> str:
        if literal in NUMBERS:
            literal = read.numbers[NUMBERS.index(literal)]
            unused[:] = [number for number in unused if number != literal]
            is_code = len(literal) > 1 and literal[0] == "0" and literal.isdecimal()
            literal = literal if NUMBER.fullmatch(literal) and not is_code else quote_value(literal)
        if not item and not (literal.isdecimal() and len(literal) < 19):
            raise LookupError("LIMIT takes a whole number")
        if not (item and item.column):
            return literal
        if literal != VALUE:
            return _as_stored(literal, item.column, doubts)
        place = query.table.name, item.column.name
        fitting = [value for value in values if place in value.holders]
        value = (fitting or [value for value in values if not value.holders])[0]
        values.remove(value)
        if not fitting:
            doubts.append(NOT_FOUND.format(value.typed, item.column.name))
        spellings = value.holders.get(place, [value.typed])
        return quote_value(value.typed if value.typed in spellings else spellings[0])

    try:
        query = query.with_literals(typed)
    except LookupError:
        return None
    if VALUE in query.tokens():
        return None
    if left := [*(value.typed for value in values if value.sure), *unused]:
        doubts.append(f"The query makes no use of {', '.join(f'“{one}”' for one in left)}.")
    return query, doubts


def _as_stored(literal: str, column: Column, doubts: list[str]) -> str:
    """An open model spells a value as it was typed, and SQLite minds its capitals."""
    if column.kind != "text" or NUMBER.fullmatch(literal) or unquote(literal) in column.values:
        return literal
    said = words(unquote(literal))
    if alike := [value for value in column.values if words(value) == said]:
        return quote_value(alike[0])
    if len(column.values) < MOST_VALUES:  # so the sample has them all
        doubts.append(NOT_FOUND.format(unquote(literal), column.name))
    return literal


def _misgivings(query: Query, read: Read) -> Iterator[str]:
    for item in (*query.select, query.order):
        if (
            item
            and item.function in ("SUM", "AVG")
            and item.column
            and item.column.kind != "number"
        ):
            yield f"{item.column.name} holds no numbers to add up."
            break
    stored = [v for column in query.table.columns if column.kind == "text" for v in column.values]
    for typed in (*read.ignored, *(value.typed for value in read.values if not value.holders)):
        if fuller := [value for value in stored if set(words(typed)) < set(words(value))]:
            yield f"If “{typed}” means “{fuller[0]}”, say it in full."
