"""Finding where one query ends and the next begins, with or without semicolons."""

from collections.abc import Iterator

from core.data.lexer import STOP, lexemes

Query = tuple[str, ...]

_MAIN_CLAUSES = {"SELECT", "INSERT", "UPDATE", "DELETE", "VALUES"}
_OPENERS = {"SELECT", "INSERT", "UPDATE", "DELETE", "WITH", "CREATE", "DROP", "ALTER", "PRAGMA"}
_EXPECT_MORE = {"UNION", "ALL", "INTERSECT", "EXCEPT", "AS", "EXPLAIN", "PLAN", "DO", "FOR", "("}


def split_queries(sql: str) -> Iterator[Query]:
    """Each query as tokens that end in `;`.

    A query ends at a semicolon, or where a line opens with a word such as SELECT that cannot
    continue the query before it.
    """
    query: list[str] = []
    depth, awaits_body = 0, False
    for text, _, opens_line in lexemes(sql):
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
