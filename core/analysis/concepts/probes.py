"""Whether a straight line through the stream can tell a fact, beside two controls.

A probe that does as well on the untrained model has learned the fact itself, from the tokens. One
that does well on shuffled labels could learn anything.
"""

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

import torch
from torch import Tensor
from torch.nn import functional as F

from core.analysis.concepts.collecting import Labelled, collect_all, ordinary
from core.analysis.concepts.naming import common_values, facts_of
from core.data.tokenizers import Ids
from core.errors import TinySQLError, did_you_mean
from core.language_model import LanguageModel, Prompt
from core.model.sites import Edit
from core.progress import Progress, part, reporting

FEWEST_CASES, MOST_LABELS, MOST_CASES = 8, 40, 2400
FEWEST_PROMPTS, MOST_PROMPTS, FOLDS = 2, 5000, 4  # in each list; in all; and turns at being tested
ROUNDS = 60
LEAD, ERRORS = 0.1, 2.5  # to show something: in accuracy; and in standard errors, as many sites try


@dataclass(frozen=True)
class Cases:
    """Positions whose label is known. Each is the last token of a prefix."""

    labels: list[str]
    places: list[tuple[Ids, int]]
    codes: Tensor  # each one's place in `labels`
    tests: list[Tensor]  # which of them are held out, in each turn


@dataclass(frozen=True, eq=False)
class Probe:
    fact: str | None  # None for lists of prompts
    labels: list[str]
    accuracy: dict[str, float]  # by site, on prompts that the probe did not learn from
    untrained: dict[str, float]
    shuffled: dict[str, float]
    chance: float  # of always guessing the commonest label
    tested: int
    means: dict[str, Tensor] = field(repr=False)  # by site, [labels, C]

    def shows_at(self, site: str) -> bool:
        """Whether it beats its controls by more than luck would, wherever they do best."""
        blind = max(self.chance, fmean(self.shuffled.values()))  # each of those is only noise
        ours, control = self.accuracy[site], max(blind, *self.untrained.values())
        error = math.sqrt((ours * (1 - ours) + control * (1 - control)) / self.tested)
        return ours - control > max(LEAD, ERRORS * error)

    @property
    def shows_something(self) -> bool:
        return any(map(self.shows_at, self.accuracy))

    def steer(self, label: str, site: str, strength: float = 1.0) -> Edit:
        """Adds, at every token, twice the label's mean activation less the mean of all the labels'.

        With two labels, that is just the difference between their means.
        """
        if label not in self.labels:
            near = did_you_mean(str(label), map(str, self.labels))
            raise TinySQLError(f"{label!r} is not one of this probe's labels.{near}")
        if site not in self.means:
            raise TinySQLError(f"a probe's sites are {', '.join(self.means)}, not {site}")
        means = self.means[site]
        offset = means[self.labels.index(label)] - means.mean(0)
        return Edit(site, "add", value=2 * strength * offset)


def facts_to_probe(lm: LanguageModel, progress: Progress | None = None) -> list[str]:
    facts = ordinary(lm, progress)[0].facts
    return [f for f in facts_of(facts) if len(common_values(facts, f, FEWEST_CASES)) > 1]


def cases_of_fact(lm: LanguageModel, fact: str) -> Cases:
    """No prompt is in both halves."""
    if fact not in (offered := facts_to_probe(lm)):
        raise TinySQLError(
            f"this model's facts are {', '.join(offered)}, not {fact!r}. For any other, give lists"
            " of prompts."
        )
    records = ordinary(lm)[0]
    labels = common_values(records.facts, fact, FEWEST_CASES)[:MOST_LABELS]
    found = _distinct(records, fact, labels)
    places, rng = list(found), random.Random(0)
    places = rng.sample(places, min(len(places), MOST_CASES))
    held = {ids: rng.random() < 0.35 for ids in dict.fromkeys(ids for ids, _ in places)}
    test = torch.tensor([held[ids] for ids, _ in places])
    if test.all() or not test.any():
        raise TinySQLError(f"too few different prompts have a {fact} for a probe to be tested")
    codes = [labels.index(found[place]) for place in places]
    present = sorted(set(codes))
    renumbered = torch.tensor([present.index(code) for code in codes])
    return Cases([labels[code] for code in present], places, renumbered, [test])


def _distinct(records: Labelled, fact: str, labels: list[str]) -> dict[tuple[Ids, int], str]:
    """Many records begin alike, and the same beginning must not be both learned and tested."""
    first: dict[Ids, tuple[tuple[Ids, int], str]] = {}
    for (ids, at), known in zip(records.places, records.facts, strict=True):
        if known.get(fact) in labels:
            first.setdefault(ids[: at + 1], ((ids, at), known[fact]))
    return dict(first.values())


def cases_of_lists(lm: LanguageModel, lists: Mapping[str, Sequence[Prompt]]) -> Cases:
    """They are short, so every prompt takes a turn at being tested."""
    if any(isinstance(prompts, str) for prompts in lists.values()):
        raise TinySQLError("each label needs a list of prompts, and not one text")
    if sum(map(len, lists.values())) > MOST_PROMPTS:
        raise TinySQLError(f"a probe takes at most {MOST_PROMPTS:,} prompts")
    read = [list(dict.fromkeys(tuple(lm.window(p)) for p in some)) for some in lists.values()]
    if len(read) < 2 or min(map(len, read)) < FEWEST_PROMPTS:
        raise TinySQLError(
            f"a probe needs two labels, each with at least {FEWEST_PROMPTS} different prompts"
        )
    places = [(ids, len(ids) - 1) for some in read for ids in some]
    codes = torch.tensor([code for code, some in enumerate(read) for _ in some])
    turns = torch.tensor([at % FOLDS for some in read for at in range(len(some))])
    return Cases(
        list(lists), places, codes, [turns == turn for turn in sorted(set(turns.tolist()))]
    )


def probe_on(
    lm: LanguageModel,
    untrained: LanguageModel,
    cases: Cases,
    fact: str | None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Probe:
    ours = _streams(lm, cases, part(progress, 0, 0.25))
    theirs = _streams(untrained, cases, part(progress, 0.25, 0.5))
    codes, generator = cases.codes, torch.Generator().manual_seed(seed)
    mixed = codes[torch.randperm(len(codes), generator=generator)]
    scores: list[dict[str, float]] = [{}, {}, {}]
    for site in reporting(lm.stream_sites, part(progress, 0.5, 1)):
        for found, x, y in zip(scores, (ours, theirs, ours), (codes, codes, mixed), strict=True):
            found[site] = _accuracy(x[site], y, cases)
    tested = torch.cat([codes[test] for test in cases.tests])
    chance = torch.bincount(tested).max().item() / len(tested)
    shares = F.normalize(F.one_hot(codes).float(), p=1, dim=0)
    means = {site: shares.T @ x for site, x in ours.items()}
    return Probe(fact, cases.labels, scores[0], scores[1], scores[2], chance, len(tested), means)


def _streams(lm: LanguageModel, cases: Cases, progress: Progress | None) -> dict[str, Tensor]:
    prompts = {ids: at for at, ids in enumerate(dict.fromkeys(ids for ids, _ in cases.places))}
    found = collect_all(lm, list(prompts), lm.stream_sites, progress)
    return {
        site: torch.stack([rows[prompts[ids]][at] for ids, at in cases.places])
        for site, rows in found.items()
    }


def _accuracy(x: Tensor, codes: Tensor, cases: Cases) -> float:
    right = [
        logistic_scores(x[~test], codes[~test], x[test], len(cases.labels)).argmax(1) == codes[test]
        for test in cases.tests
    ]
    return torch.cat(right).float().mean().item()


def logistic_scores(x: Tensor, codes: Tensor, unseen: Tensor, labels: int) -> Tensor:
    """Logistic regression on standardised channels, with a penalty of half the squared weights.

    The loss never curves more than `bound` does, so a step of gradient ÷ bound is always safe.
    """
    centre, spread = x.mean(0), x.std(0, correction=0).clamp(min=1e-6)
    x, unseen = (F.pad((rows - centre) / spread, (0, 1), value=1.0) for rows in (x, unseen))
    penalty = F.pad(torch.ones(len(centre)), (0, 1), value=1e-3)  # the last weight is the bias
    bound = (x.double().T @ x.double()) / 2 + penalty.diag()
    inverse, targets = torch.linalg.inv(bound).float(), F.one_hot(codes, labels).float()
    weights = ahead = torch.zeros(x.shape[1], labels)
    for done in range(ROUNDS):
        gradient = x.T @ ((x @ ahead).softmax(1) - targets) + penalty[:, None] * ahead
        last, weights = weights, ahead - inverse @ gradient
        ahead = weights + done / (done + 3) * (weights - last)  # Nesterov's momentum
    scores: Tensor = unseen @ weights
    return scores
