"""A small set of parts that explains one choice, and the proof that it does."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from core.analysis.contrast import Contrast, other_prompt, rival_for, settle
from core.analysis.paths import Edge, Gaze, Wiring
from core.errors import TinySQLError
from core.language_model import LanguageModel, Prompt, Token
from core.model.parts import Part
from core.progress import Progress, part, reporting

LEEWAY = 0.2  # a circuit explains a choice if it recovers the whole of it, give or take this
AIM = 0.15  # the search looks for a little better than that
ESSENTIAL = 0.1  # a part with this much effect, either way, is never dropped to save room
NEAR_TIE = 0.5  # in logits: one token is less than 1.65 times as likely as the other
FRESH_CASES, FRESH_RECORDS, FRESH_SEED = 20, 600, 30_000


@dataclass(frozen=True)
class Generality:
    """The same circuit, on fresh records of the grammar that end alike."""

    cases: int
    held: int  # those on which it recovered the whole, within the leeway
    recovered: float  # the mean


@dataclass(frozen=True)
class Circuit:
    """Shares are of the gap between two scores, each logit(token) − logit(against)."""

    tokens: list[str]
    other: list[str] | None  # None if there was no telling one, and parts took their means instead
    token: str
    against: str
    score: float
    other_score: float
    effects: dict[str, float]  # the share lost when that part alone takes its output from `other`
    parts: list[str]  # in the order they act
    recovered: float  # the share left when every part outside the circuit does
    without: float  # the share left when every part inside it does
    explains: bool  # if not, no small circuit was found, and `parts` is the nearest to one
    edges: list[Edge]
    gazes: dict[str, Gaze]
    fresh: Generality | None
    near_tie: bool  # if so, there is hardly a preference to explain, whatever is found


def circuit(
    lm: LanguageModel,
    prompt: Prompt,
    token: Token | None = None,
    *,
    against: Token | None = None,
    other: Prompt | None = None,
    progress: Progress | None = None,
) -> Circuit:
    """Why the model prefers `token`, by default its likeliest, to its rival after the prompt."""
    return find_circuit(
        lm,
        *settle(lm, prompt, token, against, other, part(progress, 0, 0.2)),
        progress=part(progress, 0.2, 1),
    )


def find_circuit(
    lm: LanguageModel,
    ids: Sequence[int],
    token: int,
    rival: int,
    other: Sequence[int] | None,
    progress: Progress | None = None,
) -> Circuit:
    contrast = Contrast(lm, list(ids), token, rival, list(other) if other else None)
    if not contrast.parts:
        raise TinySQLError("every part is switched off, so there is no circuit to find")
    if abs(contrast.scores[0] - contrast.scores[1]) < 1e-4:
        raise TinySQLError(
            "the model scores both prompts alike, so there is no difference to explain"
        )
    alone = contrast.replaced([[one] for one in contrast.parts], part(progress, 0, 0.3))
    effects = dict(zip(contrast.parts, (1 - contrast.share(alone)).tolist(), strict=True))
    found = _search(contrast, effects, part(progress, 0.3, 0.6))
    parts = [one for one in contrast.parts if one in found]
    (recovered,), words = contrast.recovered([parts]), lm.vocabulary
    wiring = Wiring(contrast, parts)
    return Circuit(
        [words[index] for index in ids],
        [words[index] for index in other] if other else None,
        words[token],
        words[rival],
        *contrast.scores,
        {one.name(lm.config): effect for one, effect in effects.items()},
        [one.name(lm.config) for one in parts],
        recovered,
        contrast.share(contrast.replaced([parts])).item(),
        abs(recovered - 1) <= LEEWAY,
        wiring.edges(part(progress, 0.6, 0.95)),
        {one.name(lm.config): wiring.gaze(one) for one in parts},
        _generality(contrast, parts) if other else None,
        abs(contrast.scores[0]) < NEAR_TIE,
    )


def most_parts(count: int) -> int:
    """How many of a model's parts still make a small circuit: about a quarter."""
    return min(count, max(8, math.ceil(count / 4) + 1))


def _search(
    contrast: Contrast, effects: dict[Part, float], progress: Progress | None
) -> list[Part]:
    """Take parts in order of effect until they suffice, then drop any that can be spared."""
    ranked = sorted(effects, key=lambda one: -abs(effects[one]))
    most = most_parts(len(ranked))
    fewest = max(1, min(most, sum(abs(effect) >= ESSENTIAL for effect in effects.values())))

    def misses(circuits: list[list[Part]]) -> list[float]:
        return [abs(share - 1) for share in contrast.recovered(circuits)]

    def pruned(
        found: list[Part], miss: float, progress: Progress | None
    ) -> tuple[list[Part], float]:
        spare = [one for one in reversed(ranked) if one in found and abs(effects[one]) < ESSENTIAL]
        allowed = max(miss, AIM)
        for one in reporting(spare, progress):
            fewer = [kept for kept in found if kept != one]
            if fewer and (missed := misses([fewer])[0]) <= allowed:
                found, miss = fewer, missed
        return found, miss

    def nearest(tried: list[list[Part]]) -> tuple[list[Part], float]:
        """The first that is near enough, or else the nearest."""
        return min(zip(tried, misses(tried), strict=True), key=lambda pair: max(pair[1], AIM))

    best = pruned(
        *nearest([ranked[:size] for size in range(fewest, most + 1)]), part(progress, 0, 0.3)
    )
    # Parts that cover for each other show little effect one at a time, so each is tried as an
    # addition. A large model takes several of the best at once.
    stride = math.ceil(len(ranked) / 24)
    grown = best[0] if len(best[0]) < most else ranked[: min(fewest, most // 2)]
    while best[1] > LEEWAY and len(grown) < most:
        if progress:
            progress(0.3 + 0.5 * len(grown) / most)
        others = [one for one in ranked if one not in grown][: 3 * most]
        gains = dict(zip(others, misses([[*grown, one] for one in others]), strict=True))
        added = sorted(others, key=gains.__getitem__)[: min(stride, most - len(grown))]
        grown, miss = nearest([[*grown, *added[:size]] for size in range(len(added), 0, -1)])
        if miss < best[1]:
            best = pruned(grown, miss, None) if miss <= LEEWAY else (grown, miss)
        elif stride > 1:
            break
    return best[0]


def _generality(contrast: Contrast, parts: list[Part]) -> Generality | None:
    lm, shares = contrast.lm, []
    for ids, token in lm.task.prefixes_like(
        contrast.ids, contrast.token, FRESH_RECORDS, FRESH_SEED
    ):
        if other := other_prompt(lm, ids, token):
            fresh = Contrast(lm, ids, token, rival_for(lm, ids, token, other), other)
            shares += fresh.recovered([parts]) if fresh.scores[0] != fresh.scores[1] else []
        if len(shares) == FRESH_CASES:
            break
    held = sum(abs(share - 1) <= LEEWAY for share in shares)
    return Generality(len(shares), held, fmean(shares)) if shares else None
