"""What is true at each position of a record, so that a neuron or a probe can be marked."""

from collections.abc import Sequence

from core.data.tokenizers import Ids
from core.tasks.grammar import Facts
from core.tasks.sql import facts as sql
from core.tasks.task import Task

NEXT, TOKEN, PREVIOUS = "next", "token", "previous"
# A fact -> (what it is, how one of its values is said). Any other is a grammar's remembered name.
WORDS = {
    **sql.WORDS,
    "role": ("what kind comes next", "{} comes next"),
    NEXT: ("what may come next", "{} comes next"),
    "rule": ("the rule it is in", "it is in rule {}"),
    TOKEN: ("the token itself", "it is on “{}”"),
    PREVIOUS: ("the token before", "it comes after “{}”"),
}
TOKENS_NAMED = 3


def title_of(fact: str) -> str:
    return WORDS[fact][0] if fact in WORDS else f"the remembered ${fact}"


def phrase_for(fact: str, value: str) -> str:
    if fact == NEXT:
        words = sorted(value.split("\t"), key=lambda token: not token.islower())
        tokens = [token if token[:1] == "'" else f"“{token}”" for token in words]
        if len(tokens) > TOKENS_NAMED:
            tokens[TOKENS_NAMED - 1 :] = [f"{len(tokens) - TOKENS_NAMED + 1} others"]
        value = " or ".join(filter(None, [", ".join(tokens[:-1]), tokens[-1]]))
    return WORDS[fact][1].format(value) if fact in WORDS else f"${fact} is “{value}”"


def drawn_with_facts(task: Task, count: int, seed: int) -> list[tuple[Ids, list[Facts]]]:
    """Fresh records, less their closing token, with the facts at each token after `<s>`."""
    assert task.grammar
    found, start = [], task.tokenizer.blank_prompt()
    for record, own in task.grammar.annotated(count, seed):
        ids = (*start, *(task.tokenizer.ids[token] for token in record))
        found.append((ids[:-1], [a | b for a, b in zip(own, facts_in(task, ids), strict=False)]))
    return found


def facts_in(task: Task, ids: Sequence[int]) -> list[Facts]:
    """Those that the tokens themselves tell, at each but the first and the last."""
    words, facts = tuple(task.tokenizer.vocabulary[i] for i in ids[1:]), token_facts(task, ids[:-1])
    first = words.index(task.mark) if task.mark in words else 0  # a question is not predicted
    in_sql = sql.facts_in(words, task.grammar.kinds) if task.grammar and task.database else None
    for at, known in enumerate(facts):
        known |= in_sql[at] if in_sql else {}
        if task.truth and at >= first and (allowed := task.truth.next(words[: at + 1])):
            known[NEXT] = "\t".join(sorted(allowed))
    return facts


def token_facts(task: Task, ids: Sequence[int]) -> list[Facts]:
    """All that can be said with no grammar."""
    words = [task.tokenizer.vocabulary[index] for index in ids]
    return [{TOKEN: words[at], PREVIOUS: words[at - 1]} for at in range(1, len(words))]
