"""The story of a choice, in the same words on the command line and in the app."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from tinysql_tui.text.printable import token_label
from tinysql_tui.text.wording import head_name, in_prose

if TYPE_CHECKING:
    from core.analysis.circuits.search import Circuit
    from core.analysis.concepts.heads import HeadRole
    from core.language_model import LanguageModel
    from core.model.config import ModelConfig

FAINTEST_GAP = 0.5  # in logits: below this, shares of it are mostly noise
FAINTEST_EDGE, CARRIERS = 0.02, 3
HEADING = (
    "That difference is the effect. These parts carried it, and each alone makes this much of it"
    " (they feed one another, so the shares overlap):"
)
ENDS = {"tokens": "the changed word", "logit": "the answer"}


def no_choice(lm: LanguageModel, ids: Sequence[int]) -> str | None:
    tokenizer = lm.task.tokenizer
    if ids[-1] == tokenizer.stop:
        return "The query is finished, so there is no next token to explain."
    if tokenizer.mark and tokenizer.answer_at(ids) is None:
        return "The question has not ended, so the model has nothing to choose yet."
    untrained = lm.step == 0 and not lm.base_model
    return "This model is untrained, so its choices are only chance." if untrained else None


def preference(odds: dict[str, float]) -> str:
    """`odds` has the probabilities of the token and of its rival."""
    ranked = sorted(odds, key=lambda token: -odds[token])
    first, second = (f"{_word(token)} ({_chance(odds[token])})" for token in ranked)
    return f"It prefers {first} to {second}."


def no_preference(odds: dict[str, float]) -> str | None:
    (token, ours), (_, theirs) = odds.items()
    if ours >= theirs * math.exp(FAINTEST_GAP):
        return None
    if theirs >= ours * math.exp(FAINTEST_GAP):
        return f"{preference(odds)} So there is no choice of {_word(token)} to explain."
    return f"{preference(odds)} That is nearly a tie: too close to explain."


def no_difference(found: Circuit) -> str | None:
    if abs(found.score - found.other_score) >= FAINTEST_GAP:
        return None
    change = swapped(found.tokens, found.other) if found.other else "every part at its average"
    return f"With {change} it leans much the same way, so there is no difference to explain."


def deciding_word(found: Circuit) -> str:
    if not found.other:
        return "No one word was found to decide it, so each part is set against its average."
    would = "would still" if found.other_choice == found.token else "would"
    choice = _word(found.other_choice)
    return f"If the prompt had {swapped(found.tokens, found.other)}, it {would} pick {choice}."


def swapped(tokens: list[str], other: list[str]) -> str:
    changed = [at for at, token in enumerate(tokens) if token != other[at]]
    at = changed[0]
    if len({(tokens[place], other[place]) for place in changed}) > 1:
        return f"{len(changed)} words changed, from {_placed(tokens, at)} on"
    old = _word(tokens[at]) if len(changed) > 1 else _placed(tokens, at)
    return f"{_word(other[at])} in place of {old}"


def in_order(found: Circuit) -> list[str]:
    """The strongest first, but led by a head: only a head can bring a word from elsewhere."""
    names = sorted(found.parts or found.effects, key=lambda name: -found.effects[name])
    heads = [name for name in names if not name.endswith("MLP") and found.effects[name] > 0]
    names = list(dict.fromkeys([*heads[:1], *names]))
    return names if found.parts else names[:CARRIERS]


def deed(found: Circuit, part: str) -> str:
    """What a part did here, as far as that is known yet."""
    if not (gaze := found.gazes.get(part)):
        return ""
    steps = list(pairwise(_route(found)))  # a part that is on the route is told of as it has it
    if gaze.looks_at is None:
        source = {after: before for before, after in steps}.get(part) or _source(found, part)
        did = f"worked on what came from {ENDS.get(source, source)}" if source else "did its work"
    elif gaze.looks_at == gaze.at:
        did = "looked at that same token"
    else:
        did = f"looked back at {_placed(found.tokens, gaze.looks_at)}"
    if target := dict(steps).get(part) or _target(found, part):
        did += f", and passed that to {ENDS.get(target, target)}"
    against = " It works against the choice." if found.effects[part] <= -0.005 else ""
    return f"At {_placed(found.tokens, gaze.at)} it {did}.{against}"


def route(found: Circuit) -> str:
    chain = " → ".join(ENDS.get(name, name) for name in _route(found))
    return f"Main route: {chain}" if chain else ""


def _route(found: Circuit) -> list[str]:
    """Through the first part of the story that reaches the answer, by the strongest edges."""
    for lead in in_order(found):
        chain = [lead]
        while source := _source(found, chain[0]):
            chain.insert(0, source)
        while target := _target(found, chain[-1]):
            chain.append(target)
        if chain[-1] == "logit":
            return chain
    return []


def proof(found: Circuit) -> str:
    count = f"{len(found.parts)} of its {len(found.effects)} parts"
    if not found.explains:
        return f"No small circuit was found. The nearest, {count}, keeps {found.recovered:z.0%}."
    text = (
        f"Proof: alone, these {count} keep {found.recovered:.0%} of the effect. Without them,"
        f" {found.without:z.0%} is left."
    )
    if fresh := found.fresh:
        only = "" if convinces(found) else "only "
        text += f" It holds on {only}{fresh.held} of {fresh.cases} fresh prompts like this."
    return text


def convinces(found: Circuit) -> bool:
    return found.explains and (not found.fresh or found.fresh.held >= 0.8 * found.fresh.cases)


def with_habits(found: Circuit, config: ModelConfig, roles: list[HeadRole]) -> dict[str, Any]:
    """As JSON. A habit is what a head does on most inputs, which may not be its role here."""
    habits = {head_name(config, role.layer, role.head): role.label for role in roles}
    return asdict(found) | {"habits": {name: habits.get(name) for name in found.parts}}


def _source(found: Circuit, part: str) -> str | None:
    sign = math.copysign(1, found.effects.get(part, 1))
    return _strongest({e.source: sign * e.effect for e in found.edges if e.target == part})


def _target(found: Circuit, part: str) -> str | None:
    sign = math.copysign(1, found.effects.get(part, 1))
    return _strongest({e.target: sign * e.effect for e in found.edges if e.source == part})


def _strongest(effects: dict[str, float]) -> str | None:
    clear = [name for name, effect in effects.items() if effect >= FAINTEST_EDGE]
    return max(clear, key=effects.__getitem__, default=None)


def _placed(tokens: list[str], at: int) -> str:
    if tokens.count(tokens[at]) == 1:
        return _word(tokens[at])
    return f"{_word(tokens[at])} no. {tokens[: at + 1].count(tokens[at])}"


def _chance(p: float) -> str:
    if p < 0.001:
        return "under 0.1%"
    return "over 99%" if p > 0.99 else f"{100 * p:.2g}%"


def _word(token: str) -> str:
    return in_prose(token_label(token))
