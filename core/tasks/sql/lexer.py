"""SQL as people type it, cut into tokens. Prompts and files of queries both come through here."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from core.errors import TinySQLError
from core.tasks.sql.dialects import WORD, pattern

START, STOP = "<s>", ";"

# SQLite's keywords, and the functions that people spell in either case.
KEYWORDS = frozenset(
    """ABORT ACTION ADD AFTER ALL ALTER ALWAYS ANALYZE AND AS ASC ATTACH AUTOINCREMENT BEFORE BEGIN
    BETWEEN BY CASCADE CASE CAST CHECK COLLATE COLUMN COMMIT CONFLICT CONSTRAINT CREATE CROSS
    CURRENT CURRENT_DATE CURRENT_TIME CURRENT_TIMESTAMP DATABASE DEFAULT DEFERRABLE DEFERRED DELETE
    DESC DETACH DISTINCT DO DROP EACH ELSE END ESCAPE EXCEPT EXCLUDE EXCLUSIVE EXISTS EXPLAIN FAIL
    FILTER FIRST FOLLOWING FOR FOREIGN FROM FULL GENERATED GLOB GROUP GROUPS HAVING IF IGNORE
    IMMEDIATE IN INDEX INDEXED INITIALLY INNER INSERT INSTEAD INTERSECT INTO IS ISNULL JOIN KEY LAST
    LEFT LIKE LIMIT MATCH MATERIALIZED NATURAL NO NOT NOTHING NOTNULL NULL NULLS OF OFFSET ON OR
    ORDER OTHERS OUTER OVER PARTITION PLAN PRAGMA PRECEDING PRIMARY QUERY RAISE RANGE RECURSIVE
    REFERENCES REGEXP REINDEX RELEASE RENAME REPLACE RESTRICT RETURNING RIGHT ROLLBACK ROW ROWS
    SAVEPOINT SELECT SET TABLE TEMP TEMPORARY THEN TIES TO TRANSACTION TRIGGER UNBOUNDED UNION
    UNIQUE UPDATE USING VACUUM VALUES VIEW VIRTUAL WHEN WHERE WINDOW WITH WITHOUT
    AVG COUNT MAX MIN SUM TRUE FALSE""".split()  # noqa: SIM905
)

_BEFORE_A_SIGN = {"=", "==", "<", ">", "<=", ">=", "<>", "!=", "(", ",", "AND", "BETWEEN"}
_COMMENT_MARKS = re.compile(r"/\*|\*/")

Query = tuple[str, ...]


class Lexeme(NamedTuple):
    text: str  # as a token
    kind: str
    start: int
    end: int


def quote_value(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def quote_name(name: str) -> str:
    """Backticks, since SQLite reads an unknown "double-quoted" name as a string."""
    if re.fullmatch(WORD, name) and name.upper() not in KEYWORDS:
        return name
    return "`" + name.replace("`", "``") + "`"


def unquote(token: str) -> str:
    if len(token) < 2 or token[0] not in "'\"`[":
        return token
    return token[1:-1] if token[0] == "[" else token[1:-1].replace(token[0] * 2, token[0])


def is_name(token: str) -> bool:
    """Whether SQL reads this token without regard to case."""
    return token[0] == "`" or re.fullmatch(WORD, token) is not None


def line_of(sql: str, index: int) -> int:
    return sql.count("\n", 0, index) + 1


def lexemes(sql: str, dialect: str, at: int = 0, delimiter: str = STOP) -> Iterator[Lexeme]:
    """From `at` on, with keywords in upper case and values spelled as SQLite spells them."""
    match_at, previous, sign = pattern(dialect).match, "", ""
    while match := match_at(sql, at):
        kind, text = match.lastgroup or "", match[0]
        if delimiter != STOP and sql.startswith(delimiter, at):
            kind, text = "delimiter", delimiter
        elif kind == "word":
            text = text.partition(delimiter)[0]  # as in END$$
        elif kind == "nesting":
            kind, text = _nested_comment(sql, at)
        if kind == "unclosed":
            raise TinySQLError(f"the {text} opened on line {line_of(sql, at)} is never closed")
        start, at = at, at + len(text)
        if text == "-" and previous in _BEFORE_A_SIGN and _is_number(match_at(sql, at)):
            sign = "-"
        elif kind == "comment":
            yield Lexeme(text, kind, start, at)
        elif kind != "space":
            previous, sign = sign + _spelled(kind, text), ""
            yield Lexeme(previous, kind, start, at)


def lex(sql: str, dialect: str = "sqlite") -> list[str]:
    return [lexeme.text for lexeme in lexemes(sql, dialect) if lexeme.kind != "comment"]


def _is_number(match: re.Match[str] | None) -> bool:
    return match is not None and match.lastgroup == "number"


def _nested_comment(sql: str, start: int) -> tuple[str, str]:
    depth = 0
    for mark in _COMMENT_MARKS.finditer(sql, start):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return "comment", sql[start : mark.end()]
    return "unclosed", "/*"


def _spelled(kind: str, text: str) -> str:
    if kind == "word":
        return text.upper() if text.isascii() and text.upper() in KEYWORDS else text
    if kind == "quoted" and text[0] != '"':  # "this" may be a name or a value, so it stays
        return quote_name(unquote(text))
    if kind == "curly":  # a word processor's quotes
        return _quoted("'" if text[0] == "‘" else '"', text[1:-1])
    if kind == "escaped":
        prefix, quote, rest = text.partition(text[-1])
        inside = re.sub(rf"""\\(['"\\])|{quote}({quote})""", r"\1\2", rest[:-1])
        return prefix.strip("eE") + _quoted(quote, inside)
    if kind == "dollars":
        tag = text.index("$", 1) + 1
        return quote_value(text[tag:-tag])
    return " ".join(text.split()) if kind == "template" else text


def _quoted(quote: str, text: str) -> str:
    return quote + text.replace(quote, quote * 2) + quote
