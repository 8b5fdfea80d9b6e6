"""A circuit in words, the same on the command line and in the app."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tinysql_tui.text.printable import token_label
from tinysql_tui.text.wording import in_prose, weight

if TYPE_CHECKING:
    from core.analysis.circuits import Circuit

FAINTEST_GAP = 0.5  # in logits: below this, shares of it are mostly noise


def swapped(tokens: list[str], other: list[str], most: int = 2) -> str:
    places: dict[tuple[str, str], list[int]] = {}
    for at, (ours, theirs) in enumerate(zip(tokens, other, strict=True)):
        if ours != theirs:
            places.setdefault((ours, theirs), []).append(at)
    swaps = []
    for (ours, theirs), (at, *again) in places.items():
        swap, count = f"{_word(theirs)} for {_word(ours)}", tokens.count(ours)
        if count > 1 and not again:
            swap += f" (no. {tokens[: at + 1].count(ours)} of {count})"
        swaps.append(swap)
    return ", ".join(swaps[:most]) + f" and {len(swaps) - most} more" * (len(swaps) > most)


def question(found: Circuit) -> str:
    otherwise = (
        f"If the prompt has {swapped(found.tokens, found.other)}"
        if found.other
        else "With every part at its mean"
    )
    text = (
        f"{_word(found.token)} leads {_word(found.against)} by {found.score:+z.1f} in logits."
        f" {otherwise}, the lead is {found.other_score:+z.1f}."
    )
    if found.near_tie:
        return f"{text} The two are nearly tied, so what follows is mostly noise."
    if _is_faint(found):
        return f"{text} So small a gap is mostly noise."
    return f"{text} Each figure is a share of that gap."


def proof(found: Circuit) -> str:
    count = f"{len(found.parts)} of {len(found.effects)} parts"
    if not found.explains:
        return f"No small circuit was found. The nearest, {count}, recovers {found.recovered:.2f}."
    text = (
        f"Alone, these {count} recover {found.recovered:.2f}. Without them"
        f" {found.without:z.2f} is left."
    )
    if fresh := found.fresh:
        verdict = "It holds on" if _is_general(found) else "It holds on only"
        text += (
            f" {verdict} {fresh.held} of {fresh.cases} fresh prompts like this, recovering"
            f" {fresh.recovered:.2f} on average."
        )
    return text


def convinces(found: Circuit) -> bool:
    return found.explains and _is_general(found) and not (_is_faint(found) or found.near_tie)


def gaze(found: Circuit, part: str) -> str:
    where = found.gazes[part]
    at = f"at {_word(found.tokens[where.at])}"
    if where.looks_at is None:
        return at
    return f"{at} reads {_word(found.tokens[where.looks_at])} {weight(where.weight or 0)}"


def _is_faint(found: Circuit) -> bool:
    return abs(found.score - found.other_score) < FAINTEST_GAP


def _is_general(found: Circuit) -> bool:
    return not found.fresh or found.fresh.held >= 0.8 * found.fresh.cases


def _word(token: str) -> str:
    return in_prose(token_label(token))
