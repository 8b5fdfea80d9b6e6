"""Which of a file's fields hold the question, the answer and the context."""

import re
from collections.abc import Collection

from core.errors import TinySQLError
from core.tasks.source import Source

# Likeliest first. A `query` is the question beside a `response`, and the answer beside a `text`.
USUAL_NAMES = {
    "question": "question english_prompt sql_prompt prompt instruction q nl natural_language"
    " utterance problem user human query input text source",
    "answer": "answer sql_statement sql sql_query gold_sql query completion response output a"
    " target reply solution assistant",
    "context": "context create_statement sql_context schema input system",
}


def choose_fields(source: Source, names: Collection[str]) -> dict[str, str]:
    """Role -> the name of its field. There need be no context."""
    given = {
        "question": source.question_field,
        "answer": source.answer_field,
        "context": source.context_field,
    }
    taken = {_key(name) for name in given.values() if name}
    candidates = {}
    for role, name in given.items():
        if name and name in names:
            candidates[role] = [name]
        elif name:
            candidates[role] = _named(names, [name])
        else:
            usual = [one for one in USUAL_NAMES[role].split() if _key(one) not in taken]
            candidates[role] = _named(names, usual)
        if name and not candidates[role]:
            raise _missing(f"it has no field {name}", role, names)
    for question in candidates["question"]:
        for answer in candidates["answer"]:
            if answer != question:
                others = [one for one in candidates["context"] if one not in (question, answer)]
                context = {"context": others[0]} if others else {}
                return {"question": question, "answer": answer, **context}
    if candidates["question"] and candidates["question"] != candidates["answer"]:
        raise _missing("no field is named like an answer", "answer", names)
    raise _missing("no field is named like a question", "question", names)


def _named(names: Collection[str], wanted: list[str]) -> list[str]:
    keys = {name: _key(name) for name in names}
    return [name for key in map(_key, wanted) for name in names if keys[name] == key]


def _key(name: str) -> str:
    """`SQL Prompts`, `sqlPrompt` and `sql_prompt` are one name."""
    return re.sub(r"[\W_]", "", name.casefold()).removesuffix("s")


def _missing(problem: str, role: str, names: Collection[str]) -> TinySQLError:
    return TinySQLError(
        f"{problem}. Name one with --{role}-field: it has {', '.join(names)[:200] or 'none'}."
    )
