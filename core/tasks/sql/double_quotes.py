"""SQLite takes an unknown "name" for a string, so a query with a wrong column would seem to run."""

from core.tasks.sql.lexer import KEYWORDS, is_name, lexemes, unquote

_BEFORE_A_VALUE = {
    "=",
    "==",
    "!=",
    "<>",
    "<",
    ">",
    "<=",
    ">=",
    "||",
    "IS",
    "BETWEEN",
    "THEN",
    "ELSE",
}
_BEFORE_A_VALUE |= {"LIKE", "GLOB", "MATCH", "ESCAPE"}


def strict(sql: str) -> str:
    """The query with each "name" in backticks, except where people write values that way too."""
    if '"' not in sql:
        return sql
    found = [lexeme for lexeme in lexemes(sql, "sqlite") if lexeme.kind != "comment"]
    words = ["", "", "", *(lexeme.text for lexeme in found), ""]
    owners: list[str] = []  # of the brackets that are open: IN, a function, or a subquery's SELECT
    pieces, copied = [], 0
    for at, lexeme in enumerate(found, 3):
        if lexeme.text == "(":
            owners.append("SELECT" if words[at + 1] in ("SELECT", "WITH") else words[at - 1])
        elif lexeme.text == ")":
            owners = owners[:-1]
        elif sql[lexeme.start] == '"' and not _may_be_a_value(words, at, owners):
            pieces += [
                sql[copied : lexeme.start],
                "`",
                unquote(lexeme.text).replace("`", "``"),
                "`",
            ]
            copied = lexeme.end
    return "".join(pieces) + sql[copied:]


def _may_be_a_value(words: list[str], at: int, owners: list[str]) -> bool:
    before, after, owner = words[at - 1], words[at + 1], owners[-1] if owners else ""
    if before in _BEFORE_A_VALUE or words[at - 3] == "BETWEEN" or owner in ("IN", "VALUES"):
        return True
    if before == "WHEN":
        return after == "THEN"
    in_a_call = owner == "REPLACE" or (owner and is_name(owner) and owner not in KEYWORDS)
    return bool(in_a_call) and ((before, after) != ("(", ")") or words[at] == '"now"')
