"""How version 1.0 split a file of queries, faults included. Its runs need the same corpus."""

from collections.abc import Iterator

from core.tasks.sql.dialects import FIRST_RELEASE
from core.tasks.sql.lexer import STOP, Query, lexemes

_MAIN_CLAUSES = {"SELECT", "INSERT", "UPDATE", "DELETE", "VALUES"}
_OPENERS = {"SELECT", "INSERT", "UPDATE", "DELETE", "WITH", "CREATE", "DROP", "ALTER", "PRAGMA"}
_EXPECT_MORE = {"UNION", "ALL", "INTERSECT", "EXCEPT", "AS", "EXPLAIN", "PLAN", "DO", "FOR", "("}


def split_queries(sql: str) -> Iterator[Query]:
    query: list[str] = []
    depth, awaits_body, last_end = 0, False, 0
    for text, kind, start, end in lexemes(sql, FIRST_RELEASE):
        if kind == "comment":
            continue
        opens_line, last_end = "\n" in sql[last_end:start], end
        continues = depth > 0 or awaits_body or not query or query[-1] in _EXPECT_MORE
        if text == STOP or (opens_line and text in _OPENERS and not continues):
            if query:
                yield (*query, STOP)
            query, depth, awaits_body = [], 0, False
        if text == STOP:
            continue
        if depth == 0 and (text == "INSERT" or (text == "WITH" and not query)):
            awaits_body = True
        elif depth == 0 and text in _MAIN_CLAUSES:
            awaits_body = False
        depth = max(0, depth + (text == "(") - (text == ")"))
        query.append(text)
    if query:
        yield (*query, STOP)
