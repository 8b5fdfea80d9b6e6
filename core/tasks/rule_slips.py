"""Slips in a grammar file that would train, but on something other than was meant.

Only a new run is checked for these. A stored run keeps its grammar, slips and all.
"""

import re
import unicodedata
from collections.abc import Collection, Iterator
from itertools import groupby
from typing import Any

from core.data.words import QUESTION, START, STOP
from core.errors import TinySQLError
from core.tasks.rule_grammar import KEYS
from core.tasks.rules import ARROW, START_RULE, Call, Rules, as_a_token, mistake, tokens_of

_SPACED_CALL = re.compile(r"(?<!\S)\{ (?:([\w-]+) ?= ?)?([\w-]+) \}(?!\S)")
_SPACED_RECALL = re.compile(r"(?<!\S)\$ ([\w-]+)(?!\S)")
_WEIGHTS = 'Weights go in a table, { "cat" = 3, "dog" = 1 }; a number as a token, in quotes.'


def check_written(written: dict[str, Any]) -> None:
    """Before the rules are read, since a slip would make that fail for the wrong reason."""
    rules = written.get("rules")
    if not isinstance(rules, dict) or not rules:
        return
    _check_keys_are_above(written, rules)
    reserved = (START, QUESTION, STOP) if "answer" in written else (START,)
    for rule, body in rules.items():
        if isinstance(body, list):
            _check_no_weights(rule, body)
        if not isinstance(body, list | dict):
            continue
        for alternative in body:
            for text in _texts(alternative):
                _check_spaces(rule, text, str(alternative), rules)
                if not text.isascii() or not text.isprintable() or "<" in text:
                    for word in text.split():
                        _check_token(rule, word, reserved)
            for token in _quoted_tokens(alternative):
                _check_token(rule, token, reserved)
        if len(body) == 1 and rule != START_RULE:
            _check_not_a_list(rule, next(iter(body)), written.get("answer"))


def check_all_used(rules: Rules) -> None:
    """Every rule, and every `=>`, must be able to make a difference to a record."""
    reached, waiting, remembered = {START_RULE}, [START_RULE], set()
    while waiting:
        ones = rules[waiting.pop()]
        for call in (item for one in ones for item in one.left if isinstance(item, Call)):
            if call.name:
                remembered.add(call.rule)
            if call.rule not in reached:
                reached.add(call.rule)
                waiting.append(call.rule)
    for rule in rules:
        if rule not in reached:
            lookalikes = (t for t in tokens_of(rules) if t.strip("<>[]()@%#") == rule)
            hint = f" ({token} is only a token)" if (token := next(lookalikes, None)) else ""
            raise mistake(
                rule,
                f"{START_RULE} never reaches it{hint}. Write {{{rule}}} where it belongs, or"
                " remove it.",
            )
    for rule, ones in rules.items():
        if rule not in remembered and any(one.right is not None for one in ones):
            raise mistake(
                rule,
                f"what follows its {ARROW} is never written, since no {{name={rule}}} remembers"
                f" it. {as_a_token(ARROW)}",
            )


def _check_keys_are_above(written: dict[str, Any], rules: dict[str, Any]) -> None:
    """TOML gives whatever follows a [heading] to that table."""
    move = "is a key of the task, but stands below [rules]. Move it to the top of the file."
    for name, body in rules.items():
        if name in KEYS and not re.search(rf"[{{=] *{name} *\}}", str(rules)):
            raise TinySQLError(f"{name} {move} If it is a rule, nothing calls {{{name}}}.")
        if type(body) in (int, float, bool):
            raise mistake(
                name, "it must be a list or a table. If it is a flag, put [settings] above it."
            )
    name, last = list(rules.items())[-1]
    for key, value in last.items() if isinstance(last, dict) else ():
        if key in KEYS and type(value) not in (int, float):
            raise TinySQLError(f"{key} {move}")
        if key not in written and (
            (key == "records" and value >= 100)
            or (key == "unseen" and value < 1 and "answer" in written)
        ):
            raise TinySQLError(
                f'{key} {move} If it is a word of rule {name}, put a space after it: "{key} ".'
            )


def _check_no_weights(rule: str, body: list[Any]) -> None:
    for one in body:
        parts = one if isinstance(one, list) else [one]
        for part in parts:
            if isinstance(part, dict) or type(part) is float or (_is_number(part) and parts[1:]):
                raise mistake(rule, f"{one!r} looks like a weight in a list. {_WEIGHTS}")
    texts, numbers = body[::2], body[1::2]
    in_turn = all(isinstance(one, str) for one in texts) and all(map(_is_number, numbers))
    if in_turn and len(texts) == len(numbers) > 1:
        raise mistake(rule, f"{body[:4]!r} looks like weights in a list. {_WEIGHTS}")


def _check_spaces(rule: str, text: str, alternative: str, rules: Collection[str]) -> None:
    for found in _SPACED_CALL.finditer(text) if "{" in text else ():
        if found[2] in rules:
            meant = found[0].replace(" ", "")
            raise mistake(
                rule,
                f"{found[0]} does not expand {found[2]}: write {meant}, with no spaces inside."
                f" {as_a_token(found[2])}",
            )
    for found in _SPACED_RECALL.finditer(text) if "$" in text else ():
        if f"{{{found[1]}=" in alternative:
            raise mistake(
                rule,
                f"{found[0]} recalls nothing: write ${found[1]}, with no space. {as_a_token('$')}",
            )
    for word in text.split() if ARROW in text else ():
        if ARROW in word and any(map(str.isalnum, word)):
            raise mistake(rule, f"in {word}, {ARROW} needs a space each side. {as_a_token(word)}")


def _check_token(rule: str, token: Any, reserved: Collection[str]) -> None:
    if type(token) is int:
        return
    if not isinstance(token, str):
        raise mistake(rule, f"the token {token!r} needs quotation marks around it")
    categories = set(map(unicodedata.category, token))
    if token in reserved:
        problem = "is one that the model keeps for its own marks. Choose another."
    elif not token.strip() or categories == {"Cf"}:
        problem = 'is empty or blank. To write nothing, use "" alone; for a space, try "␣".'
    elif categories & {"Cc", "Zl", "Zp"}:
        problem = 'has a line break or a control character. Use one that shows, such as "⏎".'
    elif token != " ".join(token.split()):
        problem = "could never be typed: leave single plain spaces inside it, and none around it."
    else:
        return
    raise mistake(rule, f"the token {token!r} {problem}")


def _check_not_a_list(rule: str, only: Any, mark: Any) -> None:
    """A rule's one alternative may be several, separated as another notation does."""
    words = only.split() if isinstance(only, str) else []
    if "|" in words[1:-1] and mark != "|":
        separator, token = "|", "|"
    elif len(words) > 2 and all(word.endswith(",") for word in words[:-1]):
        separator, token = "a comma", words[0]
    elif len(words) == 1 and re.fullmatch(r"\w+(\|\w+)+", words[0]):
        separator, token = "|", words[0]
    else:
        return
    raise mistake(
        rule,
        f'{separator} does not separate alternatives. Give each its own quotes: ["cat", "dog"].'
        f" {as_a_token(token)}",
    )


def _texts(alternative: Any) -> Iterator[str]:
    """The stretches of an alternative that are split at spaces, with single ones."""
    parts = alternative if isinstance(alternative, list) else [alternative]
    for is_text, together in groupby(parts, lambda part: isinstance(part, str)):
        if is_text:
            yield " ".join(" ".join(together).split())


def _quoted_tokens(alternative: Any) -> Iterator[Any]:
    for part in alternative if isinstance(alternative, list) else ():
        if isinstance(part, list):
            yield from part


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)
