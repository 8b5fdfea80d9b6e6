"""A small set of parts that explains one choice, and the proof that it does."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from core.analysis.circuits.contrast import Contrast, other_prompt, rival_for, with_defaults
from core.analysis.circuits.paths import Edge, Gaze, Wiring
from core.errors import TinySQLError
from core.language_model import LanguageModel, Prompt, Token
from core.model.parts import Part
from core.progress import Progress, part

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
    near_tie: bool  # if so, there is hardly a preference to explain, whatever is found
    other_choice: str  # the likeliest token after `other`
    # The share lost when that part alone takes its output from `other`.
    effects: dict[str, float] = field(default_factory=dict)
    parts: list[str] = field(default_factory=list)  # in the order they act
    recovered: float = math.nan  # the share left when every part outside the circuit does
    without: float = math.nan  # the share left when every part inside it does
    explains: bool = False  # if not, no small circuit was found, and `parts` is the nearest to one
    edges: list[Edge] = field(default_factory=list)
    gazes: dict[str, Gaze] = field(default_factory=dict)
    fresh: Generality | None = None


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
    question = with_defaults(lm, prompt, token, against, other, part(progress, 0, 0.2))
    return list(find_circuit(lm, *question, progress=part(progress, 0.2, 1)))[-1]


def find_circuit(
    lm: LanguageModel,
    ids: Sequence[int],
    token: int,
    rival: int,
    other: Sequence[int] | None,
    progress: Progress | None = None,
) -> Iterator[Circuit]:
    """What is known so far, each time that more is. The last is the whole."""
    contrast = Contrast(lm, list(ids), token, rival, list(other) if other else None)
    if not contrast.parts:
        raise TinySQLError("every part is switched off, so there is no circuit to find")
    if abs(contrast.scores[0] - contrast.scores[1]) < 1e-4:
        raise TinySQLError("it scores both prompts alike, so there is no difference to explain")
    words, names = lm.vocabulary, {one: one.name(lm.config) for one in contrast.parts}
    found = Circuit(
        [words[index] for index in ids],
        [words[index] for index in other] if other else None,
        words[token],
        words[rival],
        *contrast.scores,
        near_tie=abs(contrast.scores[0]) < NEAR_TIE,
        other_choice=words[int(contrast.other_logits.argmax())],
    )
    yield found
    alone = contrast.replaced([[one] for one in contrast.parts], part(progress, 0, 0.3))
    effects = dict(zip(contrast.parts, (1 - contrast.share(alone)).tolist(), strict=True))
    found = replace(found, effects={names[one]: effect for one, effect in effects.items()})
    yield found
    parts = sorted(_search(contrast, effects, part(progress, 0.3, 0.6)), key=contrast.parts.index)
    recovered, wiring = contrast.recovered([parts])[0], Wiring(contrast, parts)
    found = replace(
        found,
        parts=[names[one] for one in parts],
        recovered=recovered,
        without=contrast.share(contrast.replaced([parts])).item(),
        explains=abs(recovered - 1) <= LEEWAY,
        gazes={names[one]: wiring.gaze(one) for one in parts},
    )
    yield found
    edges = wiring.edges(part(progress, 0.6, 0.95))
    yield replace(found, edges=edges, fresh=_generality(contrast, parts) if other else None)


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

    def pruned(found: list[Part], miss: float) -> tuple[list[Part], float]:
        spare = [one for one in reversed(ranked) if one in found and abs(effects[one]) < ESSENTIAL]
        allowed = max(miss, AIM)
        for one in spare:
            fewer = [kept for kept in found if kept != one]
            if fewer and (missed := misses([fewer])[0]) <= allowed:
                found, miss = fewer, missed
        return found, miss

    def nearest(tried: list[list[Part]]) -> tuple[list[Part], float]:
        """The first that is near enough, or else the nearest."""
        return min(zip(tried, misses(tried), strict=True), key=lambda pair: max(pair[1], AIM))

    best = pruned(*nearest([ranked[:size] for size in range(fewest, most + 1)]))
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
            best = pruned(grown, miss) if miss <= LEEWAY else (grown, miss)
        elif stride > 1:
            break
    return best[0]


def _generality(contrast: Contrast, parts: list[Part]) -> Generality | None:
    lm, shares = contrast.lm, []
    alike = lm.task.prefixes_like(contrast.ids, contrast.token, FRESH_RECORDS, FRESH_SEED)
    for ids, token in alike:
        if other := other_prompt(lm, ids, token):
            fresh = Contrast(lm, ids, token, rival_for(lm, ids, token, other), other)
            shares += fresh.recovered([parts]) if fresh.scores[0] != fresh.scores[1] else []
        if len(shares) == FRESH_CASES:
            break
    held = sum(abs(share - 1) <= LEEWAY for share in shares)
    return Generality(len(shares), held, fmean(shares)) if shares else None
