"""The rules of a grammar file: reading them, and naming the mistakes that show without a draw."""

import graphlib
import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from core.errors import TinySQLError, did_you_mean

START_RULE, END, ARROW = "start", ";", "=>"
_CALL = re.compile(r"\{(?:([\w-]+)=)?([\w-]+)\}")
_RECALL = re.compile(r"\$([^\W\d][\w-]*)")


class Call(NamedTuple):
    """`{rule}`, or `{name=rule}`."""

    rule: str
    name: str | None


class Recall(NamedTuple):
    """`$name`."""

    name: str


Items = tuple[str | Call | Recall, ...]


class Alternative(NamedTuple):
    left: Items  # what is written
    right: Items | None  # what is remembered, if that is not the same
    weight: float


Rules = dict[str, list[Alternative]]


def read_rules(written: Any) -> Rules:
    if not isinstance(written, Mapping) or START_RULE not in written:
        raise TinySQLError(f"it needs a [rules] table with a rule named {START_RULE}")
    rules = {name: list(_alternatives(name, body)) for name, body in written.items()}
    for name, alternatives in rules.items():
        for call in (item for one in alternatives for item in one.left if isinstance(item, Call)):
            if call.rule not in rules:
                near = did_you_mean(call.rule, rules)
                raise mistake(name, f"there is no rule named {call.rule}.{near}")
    _check_left_recursion(rules)
    ending = _rules_where(
        rules, lambda item, known: not isinstance(item, Call) or item.rule in known
    )
    if endless := [name for name in rules if name not in ending]:
        raise mistake(endless[-1], "it never ends, since every alternative leads on for ever")
    return rules


def mistake(rule: str, what: str) -> TinySQLError:
    return TinySQLError(f"rule {rule}: {what}")


def as_a_token(word: str) -> str:
    """The way out, for one who meant the very characters."""
    quoted = json.dumps(word, ensure_ascii=False)
    return f'If {word} is meant as a token, make the alternative a list: ["…", [{quoted}], "…"].'


def tokens_of(rules: Rules) -> list[str]:
    sides = (
        side for ones in rules.values() for one in ones for side in (one.left, one.right or ())
    )
    return list(dict.fromkeys(item for side in sides for item in side if isinstance(item, str)))


def _alternatives(rule: str, body: Any) -> Iterator[Alternative]:
    if not isinstance(body, list | dict) or not body:
        raise mistake(rule, 'it must be a list, ["a", "b"], or a table, { "a" = 2, "b" = 1 }')
    for text, weight in body.items() if isinstance(body, dict) else ((one, 1) for one in body):
        if isinstance(weight, dict):
            raise mistake(rule, f"the alternative that begins {text}. needs quotation marks")
        if type(weight) not in (int, float) or not weight > 0:
            raise mistake(rule, f"the weight of {text!r} must be a number above 0")
        if not 1e-100 < weight < 1e100:
            raise mistake(rule, f"the weight of {text!r} must lie between 1e-100 and 1e100")
        items = _items(rule, text)
        if "" in items:
            raise mistake(rule, f'{text!r} has an empty token. To write nothing, use "" alone.')
        if items.count(_ARROW) > 1:
            raise mistake(rule, f"{text!r} has more than one {ARROW}")
        cut = items.index(_ARROW) if _ARROW in items else len(items)
        left, right = items[:cut], items[cut + 1 :] if cut < len(items) else None
        if any(isinstance(item, Call) for item in right or ()):
            raise mistake(rule, f"in {text!r}, only tokens and $names may follow {ARROW}")
        named: set[str] = set()
        for item in items:
            if isinstance(item, Recall) and item.name not in named:
                raise mistake(rule, f"in {text!r}, no {{{item.name}=…}} comes before ${item.name}")
            if isinstance(item, Call) and item.name:
                if item.name in named:
                    raise mistake(rule, f"in {text!r}, the name {item.name} is given twice")
                named.add(item.name)
        yield Alternative(left, right, weight)


_ARROW = Call(ARROW, None)


def _items(rule: str, text: Any) -> Items:
    """An alternative may be a list too. There, a list of one is a token, whatever is in it."""
    if type(text) is int:
        return (str(text),)
    if isinstance(text, str):
        return tuple(_item(rule, word) for word in text.split())
    if not isinstance(text, list):
        raise mistake(rule, f"{text!r} needs quotation marks around it")
    return tuple(
        item
        for part in text
        for item in (map(str, part) if isinstance(part, list) else _items(rule, part))
    )


def _item(rule: str, word: str) -> str | Call | Recall:
    if word.isalnum():
        return word
    if call := _CALL.fullmatch(word):
        return Call(call[2], call[1])
    if recall := _RECALL.fullmatch(word):
        return Recall(recall[1])
    if len(word) > 1 and ("{" in word or "}" in word or _RECALL.search(word)):
        raise mistake(
            rule,
            f"{word} is not {{rule}}, {{name=rule}} or $name. Spaces go around each, and"
            f" none inside. {as_a_token(word)}",
        )
    return _ARROW if word == ARROW else word


def _rules_where(rules: Rules, holds: Callable[[str | Call | Recall, set[str]], bool]) -> set[str]:
    """Those with an alternative of whose every item it holds, given the rules found so far."""
    known: set[str] = set()
    while more := {
        name
        for name in rules.keys() - known
        if any(all(holds(item, known) for item in one.left) for one in rules[name])
    }:
        known |= more
    return known


def _check_left_recursion(rules: Rules) -> None:
    def may_be_empty(item: str | Call | Recall, known: set[str]) -> bool:
        return item.rule in known if isinstance(item, Call) else isinstance(item, Recall)

    empty = _rules_where(rules, may_be_empty)
    first: dict[str, list[str]] = {name: [] for name in rules}
    for name, alternatives in rules.items():
        for one in alternatives:
            for item in one.left:
                first[name] += [item.rule] if isinstance(item, Call) else []
                if not may_be_empty(item, empty):
                    break
    try:
        graphlib.TopologicalSorter(first).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        raise mistake(
            cycle[0], f"left recursion ({' → '.join(cycle)}). Write a token before it."
        ) from None
