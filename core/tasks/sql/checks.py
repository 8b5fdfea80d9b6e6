"""What is particular to SQL in judging a model: checks, heads' habits, and their wording."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from core.errors import TinySQLError
from core.tasks.grammar import Check, Habit
from core.tasks.sql.database import Result
from core.tasks.sql.lexer import lexemes

TITLES = {"groupby_agrees": "GROUP BY agrees"}
HELD_OUT = "held out of every GROUP BY"
EXAMPLE = "SELECT region, SUM(qty) FROM sales GROUP BY"


def groupby_agrees(tokens: Sequence[str]) -> bool | None:
    """Whether the column after GROUP BY is the first one selected. None without a GROUP BY."""
    for at in range(len(tokens) - 1):
        if (tokens[at], tokens[at + 1]) == ("GROUP", "BY"):
            if "SELECT" not in tokens[:at]:
                return False
            selected = tokens[tokens.index("SELECT") + 1]
            return at + 2 < len(tokens) and tokens[at + 2] == selected
    return None


class Fetched(NamedTuple):
    """Enough of a result to compare it, and so little that every query's can be remembered."""

    error: str | None
    stopped: str | None
    rows: int
    nothing: bool
    in_order: int  # a hash of its rows
    in_any_order: int

    @classmethod
    def of(cls, result: Result) -> "Fetched":
        rows, hashes = len(result.rows), (hash(result.rows), hash(tuple(sorted(result.rows))))
        return cls(result.error, result.stopped, rows, found_nothing(result), *hashes)


def rows_match(wanted: str, written: str, results: Mapping[str, Fetched]) -> bool | None:
    """None if the right answer does not run. Order counts only where it was asked for."""
    right, ours = results[wanted], results[written]
    if right.error is not None:
        return None
    if wanted == written:
        return True
    if ours.error is not None or ours.stopped or right.stopped or right.nothing:
        return False
    if ours.in_any_order != right.in_any_order:
        return False
    return ours.in_order == right.in_order or not _orders_its_rows(wanted)


def found_nothing(result: Result) -> bool:
    """No rows, or a total over none. Countless wrong queries find the same."""
    return len(result.rows) <= 1 and {cell for row in result.rows for cell in row} <= {"NULL", "0"}


def _orders_its_rows(sql: str) -> bool:
    """An ORDER BY inside brackets belongs to a subquery or a window."""
    depth = 0
    with suppress(TinySQLError):  # SQLite lets a comment run on to the end
        for lexeme in lexemes(sql, "sqlite"):
            depth += {"(": 1, ")": -1}.get(lexeme.text, 0)
            if lexeme.text == "ORDER" and depth == 0:
                return True
    return False


def _select_column(tokens: list[str], at: int) -> list[int]:
    """GROUP BY must repeat the first selected column. It is always at 2, however it is found."""
    return [2] if tokens[at - 1 : at + 1] == ["GROUP", "BY"] else []


def _table(tokens: list[str], at: int) -> list[int]:
    """The column after AND or ORDER BY must be one of the table's."""
    ordering = tokens[at - 1 : at + 1] == ["ORDER", "BY"] and "GROUP" not in tokens
    if not ordering and tokens[at] != "AND":  # before WHERE, it is merely the previous token
        return []
    return [tokens.index("FROM") + 1]


CHECKS: dict[str, Check] = {"groupby_agrees": groupby_agrees}
HABITS: dict[str, Habit] = {"finds the SELECT column": _select_column, "finds the table": _table}
