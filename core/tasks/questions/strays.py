"""Columns that a table does not have, so that a model can learn when to decline."""

from dataclasses import replace

from core.tasks.questions.english import words
from core.tasks.questions.phrasebook import Phrasebook, Term, Topic
from core.tasks.sql.catalog import Column

MADE_UP = "Avalon", "Brightwater", "Marlow Quinn", "Zenith", "Okoro", "Tamarind Bay"
TELLING = "more", "less", "most", "least", "verb"  # wordings that point to one column


def strangers(book: Phrasebook, topic: Topic) -> list[Term]:
    """Other tables' columns, in those words and values that this table has none like."""
    own_words, found = topic.words | {"of", "in"}, []
    held = {value for column in topic.table.columns for value in column.values}
    wordings = [wording for term in topic.terms for wording in term.own.values()]
    for other in book.topics:
        for term in other.terms if other is not topic else ():
            phrases = term.phrases + [f"{other.phrases[0]} {one}" for one in term.phrases[:4]]
            phrases = [one for one in phrases if not set(words(one)) <= own_words]
            column = term.columns[0]
            if column.kind == "text":
                column = replace(column, values=tuple(v for v in column.values if v not in held))
            own = {n: w for n, w in term.own.items() if n in TELLING and w not in wordings}
            roles = {r: w for r, w in term.roles.items() if r in own or r not in term.own}
            roles.pop("key", None)
            found.append(Term((column,), phrases, own, roles, term.flag))
    return found


def inventions(book: Phrasebook) -> list[Term]:
    """Columns that no table has."""
    names = book.unknown_words["unknown"]
    roles: dict[str, float] = dict.fromkeys(("shown", "group", "kind", "ordered"), 1)
    return [
        Term((Column("", "text", MADE_UP, True),), names, roles=roles | {"text": 1}),
        Term((Column("", "number", ("5", "40"), True),), names, roles=roles | {"amount": 1}),
    ]
