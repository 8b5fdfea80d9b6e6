"""SQL as people type it, cut into tokens. Prompts and files of queries both come through here."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from core.errors import TinySQLError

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

_WORD = r"[^\W\d][\w$]*"
_LEXEME = re.compile(
    rf"""(?P<skip> [\s\ufeff\u200b]+ | --[^\n]* | /\*.*?\*/ )
       | (?P<value> [xX]?'(?:[^']|'')*+' )
       | (?P<curly> ‘[^‘’\n]*’ | “[^“”\n]*” )
       | (?P<quoted> "(?:[^"]|"")*+" | `(?:[^`]|``)*+` | \[[^\]\n]{{1,200}}\] )
       | (?P<unclosed> ['"`] | /\* )
       | (?P<number> 0[xX][0-9a-fA-F]+ | (?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?+(?!\w) )
       | (?P<word> [:@$]?{_WORD} | [$?]?\d\w* )
       | (?P<symbol> {START} | ->> | -> | <= | >= | <> | != | == | \|\| | << | >> | :: | . )""",
    re.VERBOSE | re.DOTALL,
)
_BEFORE_A_SIGN = {"=", "==", "<", ">", "<=", ">=", "<>", "!=", "(", ",", "AND", "BETWEEN"}


class Lexeme(NamedTuple):
    text: str
    line: int
    opens_line: bool


def quote_value(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def quote_name(name: str) -> str:
    """Backticks, since SQLite reads an unknown "double-quoted" name as a string."""
    if re.fullmatch(_WORD, name) and name.upper() not in KEYWORDS:
        return name
    return "`" + name.replace("`", "``") + "`"


def unquote(token: str) -> str:
    if len(token) < 2 or token[0] not in "'\"`[":
        return token
    return token[1:-1] if token[0] == "[" else token[1:-1].replace(token[0] * 2, token[0])


def is_name(token: str) -> bool:
    """Whether SQL reads this token without regard to case."""
    return token[0] == "`" or re.fullmatch(_WORD, token) is not None


def lexemes(sql: str) -> Iterator[Lexeme]:
    """Tokens with keywords in upper case; comments and spacing are dropped."""
    line, last_line, previous, sign = 1, 0, "", ""
    for match in _LEXEME.finditer(sql):
        kind, text = match.lastgroup, match[0]
        if kind == "unclosed":
            raise TinySQLError(f"the {text} opened on line {line} is never closed")
        if text == "-" and previous in _BEFORE_A_SIGN and _number_at(sql, match.end()):
            sign = "-"
        elif kind != "skip":
            previous = sign + _spelled(kind, text)
            yield Lexeme(previous, line, opens_line=line > last_line)
            last_line, sign = line + text.count("\n"), ""
        line += text.count("\n")


def lex(sql: str) -> list[str]:
    return [lexeme.text for lexeme in lexemes(sql)]


def _number_at(sql: str, index: int) -> bool:
    match = _LEXEME.match(sql, index)
    return match is not None and match.lastgroup == "number"


def _spelled(kind: str | None, text: str) -> str:
    if kind == "word" and text.isascii() and text.upper() in KEYWORDS:
        return text.upper()
    if kind == "quoted" and text[0] != '"':  # "this" may be a name or a value, so it stays
        return quote_name(unquote(text))
    if kind == "curly":  # a word processor's quotes
        return (
            quote_value(text[1:-1]) if text[0] == "‘" else '"' + text[1:-1].replace('"', '""') + '"'
        )
    return text
