"""What is true at each token of a query."""

from collections.abc import Mapping

from core.data.tokenizers import Record
from core.tasks.grammar import Facts

WORDS = {
    "table": ("the table", "the table is {}"),
    "clause": ("the clause", "it is in the {} clause"),
    "column": ("the selected column", "the selected column is {}"),
    "grouped": ("the GROUP BY column", "it will group by {}"),
}
CLAUSES = {word: word for word in ("SELECT", "FROM", "WHERE", "JOIN", "LIMIT")}
CLAUSES |= {"GROUP": "GROUP BY", "ORDER": "ORDER BY"}
ROLES = {"tables": "a table", "values": "a value", "numbers": "a number"}


def facts_in(record: Record, kinds: Mapping[str, str]) -> list[Facts]:
    """The table counts as known from the first name on, since a column gives it away."""
    pairs = list(zip(record, (*record[1:], ""), strict=True))
    table = next((after for token, after in pairs if token == "FROM" and after != "("), None)
    known: Facts = {}
    found = []
    for token, after in pairs:
        if token in CLAUSES:
            known["clause"] = CLAUSES[token]
        clause = known.get("clause")
        if clause and table and (token == table or _is_column(token, kinds)):
            known["table"] = table
        if clause == "SELECT" and _is_column(token, kinds):
            known.setdefault("column", token)
        here = dict(known)
        if clause and kinds.get(after) == "columns":
            here["role"] = f"{'an' if clause == 'ORDER BY' else 'a'} {clause} column"
        elif clause and (role := ROLES.get(kinds.get(after, ""))):
            here["role"] = role
        if clause == "GROUP BY" and token == "BY":
            here["grouped"] = after
        found.append(here)
    return found


def _is_column(token: str, kinds: Mapping[str, str]) -> bool:
    """A grammar file knows its names only as words."""
    return kinds.get(token) in ("columns", "words")
