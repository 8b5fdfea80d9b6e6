"""English questions about a schema, each with its SQL, as the rules of a grammar file."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from core.tasks.sql.grammar import most_telling
from core.tasks.sql.lexer import unquote
from core.tasks.sql.schema import Schema, Table, is_identifier

ABOUT = "English questions about the tables, answered in SQL"
SETTINGS = {"size": "micro", "copy_head": True, "steps": 400}
AGGREGATES = {
    "AVG": ("average", "mean", "avg"),
    "SUM": ("total", "sum of", "combined"),
    "MAX": ("highest", "largest", "maximum", "max"),
    "MIN": ("lowest", "smallest", "minimum", "min"),
}
WORDINGS = {
    "what": {"": 4, "what is the": 2, "show": 1, "show me the": 1, "give me the": 1, "find the": 1},
    "list": ["list", "list the", "show", "show me the", "show the", "what are the", "find the"],
    "count": ["how many", "count", "count the", "number of", "what is the number of"],
    "per": ["by", "per", "for each", "in each"],
    "where": ["where", "with", "when", "for"],
    "is": ["is", "=", "", "equals"],
    "in": ["in", "of", "from"],
    "every": ["all", "different", "distinct", "unique"],
    "than": [
        *(f"{words} => >" for words in ("over", "above", "more than", "greater than", ">")),
        *(f"{words} => <" for words in ("under", "below", "less than", "<")),
    ],
    "end": ["top => DESC", "bottom => ASC"],
}


def ask_task(schema: Schema) -> dict[str, Any]:
    rules: dict[str, Any] = {"start": [], **WORDINGS, "limit": schema.limits}
    rules["agg"] = [f"{words} => {name}" for name, all_ in AGGREGATES.items() for words in all_]
    columns = Counter(
        unquote(c).casefold() for t in schema.tables for c in (*t.values, *t.thresholds)
    )
    for index, table in enumerate(schema.tables):
        rules["start"].append(f"{{t{index}-question}}")
        own = _table_rules(table, columns)
        rules |= {f"t{index}-{name}": _renamed(body, f"t{index}-") for name, body in own.items()}
    return {"rules": rules, "answer": "?", "about": ABOUT, "examples": _examples(schema, columns)}


def _table_rules(table: Table, columns: Counter[str]) -> dict[str, list[Any]]:
    """`@` stands for the table's own prefix. A question with a shared column names its table."""
    conditions = [
        [[unquote(column)], "{is}", [unquote(value)], "=>", [column, "=", value]]
        for column, values in table.values.items()
        for value in values
        if _sayable(value)
    ]
    comparisons = [
        [[unquote(column)], "{o=than}", f"{{n=@limits{at}}} =>", [column], "$o $n"]
        for at, column in enumerate(table.thresholds)
    ]
    rules: dict[str, list[Any]] = {
        "table": _named([table.name]),
        "amount": _named(table.thresholds),
        "own-amount": _named(c for c in table.thresholds if columns[unquote(c).casefold()] == 1),
        "label": _named(table.values),
        "group": _named(table.groupable),
        "equal": conditions,
        "compared": comparisons,
        "filter": ["", "", ""],
    }
    if conditions:
        rules["filter"] += ["{where} {c=@equal} => WHERE $c"] * 2
    if comparisons:
        rules["filter"].append("{where} {c=@compared} => WHERE $c")
    rules |= {f"limits{at}": [[[n]] for n in ns] for at, ns in enumerate(table.thresholds.values())}
    named = "{what} {a=agg} {n=@amount} {in} {t=@table}"
    measures = {named: "$a ( $n ) FROM $t", "{count} {t=@table}": "COUNT ( * ) FROM $t"}
    questions: list[list[Any]] = []
    for asked, sql in (*measures.items(), ("{what} {a=agg} {n=@own-amount}", "$a ( $n ) FROM")):
        source = [sql] if "$t" in sql else [sql, [table.name]]
        questions += [
            [asked, "{f=@filter} ? SELECT", *source, "$f ;"],
            [asked, "{per} {g=@group} {f=@filter} ? SELECT $g ,", *source, "$f GROUP BY $g ;"],
            [asked, "{f=@filter} {per} {g=@group} ? SELECT $g ,", *source, "$f GROUP BY $g ;"],
        ]
    questions += [
        ["{list} {t=@table} {f=@filter} ? SELECT * FROM $t $f ;"],
        ["{list} {every} {c=@label} {in} {t=@table} {f=@filter} ? SELECT DISTINCT $c FROM $t $f ;"],
        [
            "{what} {d=end} {l=limit} {t=@table} by {n=@amount} {f=@filter} ? SELECT *"
            " FROM $t $f ORDER BY $n $d LIMIT $l ;"
        ],
    ]
    lacking = [f"@{name}}}" for name, body in rules.items() if not body]
    rules["question"] = [
        parts
        for parts in questions
        if not any(rule in part for part in parts if isinstance(part, str) for rule in lacking)
    ]
    return {name: body for name, body in rules.items() if body}


def _sayable(token: str) -> bool:
    word = unquote(token)
    return word == " ".join(word.split()) and word not in ("", "?", ";", "<s>")


def _named(tokens: Iterable[str]) -> list[Any]:
    return [[[unquote(token)], "=>", [token]] for token in tokens if _sayable(token)]


def _renamed(body: list[Any], prefix: str) -> list[Any]:
    def part(one: Any) -> Any:
        return one.replace("@", prefix) if isinstance(one, str) else one

    return [part(one) if isinstance(one, str) else list(map(part, one)) for one in body]


def _examples(schema: Schema, columns: Counter[str]) -> list[str]:
    table = most_telling(schema)
    name, examples = unquote(table.name), []
    amounts = sorted(
        filter(_sayable, table.thresholds), key=lambda c: (is_identifier(c), c != "price")
    )
    if groups := list(map(unquote, filter(_sayable, table.groupable))):
        if amounts:
            amount = unquote(amounts[0])
            where = f" in {name}" if columns[amount.casefold()] > 1 else ""
            examples.append(f"average {amount}{where} by {groups[0]} ? SELECT")
        examples.append(f"how many {name} per {groups[-1]} ? SELECT")
    if amounts:
        examples.append(f"top {schema.limits[2]} {name} by {unquote(amounts[0])} ?")
    return [*examples, f"list {name} ?"]
