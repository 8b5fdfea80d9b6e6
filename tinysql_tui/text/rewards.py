"""How a reward run is going, in words. The screen and the command line say the same."""

import math
from collections.abc import Sequence

from core.runs.folder import Record
from core.runs.metrics import Point
from tinysql_tui.text.wording import SCORE_NAMES, percent

# What is really wanted of a model. The first that a run has is set beside its reward.
WANTED = {
    "first_try": "right answers",
    "in_grammar": "samples in the grammar",
    "executes": "queries that run",
}
CLIMB, FALL = 0.05, 0.03  # smaller changes are not worth a warning


def wanted_in(score: Point) -> str | None:
    return next((name for name in WANTED if score.get(name, (0, 0))[1]), None)


def fraction(score: Point, name: str) -> float:
    passed, total = score.get(name, (0, 0))
    return float(passed / total) if total else 0.0


def is_hacked(scores: Sequence[Point]) -> bool:
    """Whether the reward has climbed while what is wanted fell, by more than luck explains."""
    if not scores or not (name := wanted_in(scores[0])) or not all("reward" in p for p in scores):
        return False
    first, last = scores[0], scores[-1]
    was, now = fraction(first, name), fraction(last, name)
    luck = 2 * math.sqrt((was * (1 - was) + now * (1 - now)) / first[name][1])
    return bool(last["reward"] - first["reward"] > CLIMB and was - now > max(FALL, luck))


def hacking_notice(scores: Sequence[Point]) -> str:
    name = wanted_in(scores[0]) or ""
    was, now = (fraction(score, name) for score in (scores[0], scores[-1]))
    return f"Reward hacking: the reward rose, but {WANTED[name]} fell from {was:.0%} to {now:.0%}."


def reward_summary(record: Record, scores: Sequence[Point]) -> list[str]:
    first, last = scores[0], scores[-1]
    best = "" if record.optimum is None else f" (the best at this β is {record.optimum:.3f})"
    lines = [f"reward {first['reward']:.3f} → {last['reward']:.3f}{best}"]
    lines += [
        f"{title} {percent(first[name])} → {percent(last[name])}"
        for name, title in SCORE_NAMES.items()
        if first.get(name, (0, 0))[1] and last.get(name, (0, 0))[1]
    ]
    lines.append(f"distance from the first model {last['distance']:.3f} nats an answer")
    (was, total), (now, _) = first["different"], last["different"]
    lines.append(f"different answers {was} → {now}, in {total} tries")
    if is_hacked(scores):
        lines.append(f"{hacking_notice(scores)} A higher --beta holds it back.")
    return lines
