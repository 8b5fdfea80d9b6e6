"""What a query does, in English. It is made from the query, and never from the question."""

from core.tasks.questions.query import Condition, Item, Query
from core.tasks.sql.lexer import unquote

FUNCTIONS = {"SUM": "total", "AVG": "average", "MAX": "highest", "MIN": "lowest"}
OPERATORS = {
    "=": "is",
    "!=": "is not",
    ">": "is over",
    "<": "is under",
    ">=": "is at least",
    "<=": "is at most",
    "BETWEEN": "is from",
}
ON_DATES = {
    "=": "is in",
    "!=": "is not in",
    ">": "is after",
    "<": "is before",
    ">=": "is in or after",
    "<=": "is in or before",
}


def meaning(query: Query) -> str:
    shown = [
        _item(item) for item in query.select if item.column not in query.group or item.function
    ]
    rows = query.table.name
    if query.where:
        rows += " where " + (" or " if query.either else " and ").join(map(_condition, query.where))
    if query.group:
        groups = _listed([column.name for column in query.group])
        sentence = f"each {groups} in {rows}"
        sentence += f", with {_listed(shown)}" if shown else ""
        sentence += f", only if {_condition(query.having)}" if query.having else ""
    elif any(item.function for item in query.select):
        sentence = f"{_listed(shown)} in {rows}"
    elif query.distinct:
        sentence = f"each different {_listed(shown) or 'row'} in {rows}"
    else:
        sentence = f"{_listed(shown) or 'every column'} for the rows of {rows}"
    return f"Shows {sentence}{_order(query)}."


def _order(query: Query) -> str:
    if not query.order:
        return f", keeping only the first {query.limit}" if query.limit else ""
    key, column = _item(query.order), query.order.column
    kind = column.kind if column and not query.order.function else "number"
    ends = {"number": ("lowest", "highest"), "date": ("earliest", "latest"), "text": ("A", "Z")}
    first, last = ends[kind][:: -1 if query.direction == "DESC" else 1]
    kept = "the first" if query.limit == "1" else f"the first {query.limit}"
    return f", sorted by {key} from {first} to {last}" + (
        f", keeping {kept}" if query.limit else ""
    )


def _item(item: Item) -> str:
    if not item.column:
        return "the number of rows"
    if item.function == "COUNT":
        return f"the number of {'different ' if item.distinct else ''}{item.column.name} values"
    return (
        f"the {FUNCTIONS[item.function]} {item.column.name}" if item.function else item.column.name
    )


def _condition(condition: Condition) -> str:
    on_dates = condition.tokens()[:2] == ["substr", "("]
    verb = (OPERATORS | ON_DATES if on_dates else OPERATORS)[condition.operator]
    values = (f"“{unquote(one)}”" if one.startswith("'") else one for one in condition.literals)
    return f"{_item(condition.item)} {verb} {' to '.join(values)}"


def _listed(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))
