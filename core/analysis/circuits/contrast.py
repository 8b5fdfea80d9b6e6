"""A choice set against another: a rival token, and another prompt on which the rival wins."""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

import torch
from torch import Tensor

from core.analysis.circuits.rerun import OUTPUTS, Rerun
from core.analysis.walk.vectors import neighbours
from core.errors import TinySQLError
from core.language_model import LanguageModel, Prompt, Token
from core.model.parts import Part, parts_of
from core.model.sites import Edit
from core.progress import Progress, reporting

FARTHEST_CHANGE = 24  # tokens from the end of a text: each one after a change must be run again
LIKE_TOKENS, KINDRED = 2, 300  # neighbours that are tried; and within which two tokens are akin
LEAST_SWING = 0.1  # of probability, lost by the token and gained by the rival
MOST_STRANGENESS = 8  # in bits: a swap that makes the prompt so much less likely has broken it
MOST_PROOFREAD = 6


class Contrast:
    """The score is logit(token) − logit(rival). A share is 1 at the prompt's, and 0 at the other's.

    With no other prompt, parts are held at their means instead, and 0 is all of them so held.
    """

    def __init__(
        self, lm: LanguageModel, ids: list[int], token: int, rival: int, other: list[int] | None
    ) -> None:
        self.lm, self.ids, self.token, self.rival, self.other = lm, ids, token, rival, other
        self.parts = [part for part in parts_of(lm.config) if not lm.is_off(part)]
        self.rerun = rerun = Rerun(lm, ids, changes(ids, other)[0] if other else 0)
        if other:
            theirs = lm.read(other, *OUTPUTS, *lm.stream_sites, "logits")
            self.other_logits, self.theirs = theirs.pop("logits")[0], rerun.from_first(theirs)
        else:
            sites = {site for part in self.parts for site, _ in self.outputs(part)}
            self.theirs = {site: lm.mean_of(site) for site in sites}
            self.other_logits = self.replaced([self.parts])[0]

    @cached_property
    def scores(self) -> tuple[float, float]:
        return self.score(self.rerun.logits).item(), self.score(self.other_logits).item()

    def score(self, logits: Tensor) -> Tensor:
        return logits[..., self.token] - logits[..., self.rival]

    def share(self, logits: Tensor) -> Tensor:
        ours, theirs = self.scores
        return (self.score(logits) - theirs) / (ours - theirs)

    def outputs(self, part: Part) -> list[tuple[str, int | None]]:
        own = part.output(self.lm.config)
        return [own, ("copy.out", None)] if part.layer == self.lm.config.layers else [own]

    def replaced(
        self, variations: Sequence[Collection[Part]], progress: Progress | None = None
    ) -> Tensor:
        """Logits, with each variation's parts taking their output from the other prompt."""

        def edits(part: Part) -> list[Edit]:
            outputs = [] if self.lm.is_off(part) else self.outputs(part)
            return [Edit(site, "replace", unit, self.theirs[site]) for site, unit in outputs]

        return self.rerun.each(variations, edits, progress)

    def recovered(self, circuits: Sequence[Collection[Part]]) -> list[float]:
        outside = [[part for part in self.parts if part not in circuit] for circuit in circuits]
        return self.share(self.replaced(outside)).tolist()


def changes(ids: Sequence[int], other: Sequence[int]) -> list[int]:
    """The positions at which two prompts differ."""
    if len(ids) != len(other):
        raise TinySQLError(
            f"the two prompts must be of one length, not of {len(ids)} and {len(other)} tokens"
        )
    if not (found := [at for at in range(len(ids)) if ids[at] != other[at]]):
        raise TinySQLError("the other prompt must differ somewhere, and these differ in 0 tokens")
    return found


def rival_for(
    lm: LanguageModel, ids: Sequence[int], token: int, other: Sequence[int] | None
) -> int:
    """The other prompt's answer or, failing that, the runner-up."""
    if other:
        truth = lm.task.true_next(other)
        answer = max(truth, key=truth.__getitem__) if truth else int(lm.next_probs(other).argmax())
        if answer != token:
            return answer
    return int(lm.next_probs(ids).index_fill(0, torch.tensor(token), -1).argmax())


def with_defaults(
    lm: LanguageModel,
    prompt: Prompt,
    token: Token | None,
    against: Token | None,
    other: Prompt | None,
    progress: Progress | None = None,
) -> tuple[list[int], int, int, list[int] | None]:
    """The prompt, the token, its rival and the other prompt, with what was left out filled in."""
    ids = lm.window(prompt)
    index = int(lm.next_probs(ids).argmax()) if token is None else lm.token_id(token)
    rival = None if against is None else lm.token_id(against)
    if rival == index:
        raise TinySQLError(f"{lm.vocabulary[index]} cannot be its own rival")
    intact = lm.intact  # so that switching a part off does not change the question
    if other is None:
        theirs = other_prompt(intact, ids, index, rival, progress=progress)
    else:
        changes(ids, theirs := lm.window(other))
    return ids, index, rival_for(intact, ids, index, theirs) if rival is None else rival, theirs


def other_prompt(
    lm: LanguageModel,
    ids: Sequence[int],
    token: int,
    rival: int | None = None,
    insist: bool = False,
    progress: Progress | None = None,
) -> list[int] | None:
    """One word apart, with another answer. If none has, then None or, if we insist, the best."""
    if found := _by_the_grammar(lm, ids, token, rival):
        return found
    if lm.task.true_next(ids) and not insist:
        return None
    first = max(int(lm.task.tokenizer.start is not None), len(ids) - FARTHEST_CHANGE)
    first = min(first, len(ids) - 1)
    places = range(first, len(ids) - (not insist))
    candidates = [_with(ids, [at], new) for at in places for new in _alike(lm, ids, ids[at])]
    if not candidates:
        return _with(ids, [len(ids) - 1], (ids[-1] + 1) % len(lm.vocabulary)) if insist else None
    rerun = Rerun(lm, ids, first)
    batches = torch.split(torch.tensor(candidates)[:, rerun.first :], rerun.at_once)
    runs = [rerun.run(0, [], some)["logits"][:, 0] for some in reporting(batches, progress)]
    logits = torch.cat(runs)
    gains = logits.softmax(-1) - rerun.logits.softmax(-1)
    answers = logits.argmax(-1)
    gained = gains[range(len(gains)), answers if rival is None else rival]
    swings = gained.minimum(-gains[:, token])
    telling = (swings >= LEAST_SWING) & (answers != token)
    # A swap that neither loses a word nor brings one in changes only how they are arranged.
    from_within = torch.tensor([set(candidate) == set(ids) for candidate in candidates])
    order = (swings + 2 * telling + telling * from_within).argsort(descending=True).tolist()
    for best in order[:MOST_PROOFREAD]:
        if telling[best] and _bits(lm, candidates[best]) <= _bits(lm, ids) + MOST_STRANGENESS:
            return candidates[best]
    return candidates[order[0]] if insist else None


def _bits(lm: LanguageModel, ids: Sequence[int]) -> float:
    """How surprising the model finds the prompt's last stretch."""
    tail = ids[-2 * FARTHEST_CHANGE :]
    return sum(lm.trace(tail).surprise)


def _by_the_grammar(
    lm: LanguageModel, ids: Sequence[int], token: int, rival: int | None
) -> list[int] | None:
    """Another prefix of the grammar's, after which the token cannot come but the rival can."""
    true_next = lm.task.true_next
    for at in range(1, len(ids)):
        same = [place for place in range(at, len(ids)) if ids[place] == ids[at]]
        for new in true_next(ids[:at]) or ():
            for places in {(at,), tuple(same)} if new != ids[at] else ():
                truth = true_next(other := _with(ids, places, new))
                if truth and token not in truth and (rival is None or rival in truth):
                    return other
    return None


def _alike(lm: LanguageModel, ids: Sequence[int], token: int) -> Iterator[int]:
    """Other words of the token's form and kind: the nearest, and any that the prompt has too."""
    word, kind_of, found = lm.vocabulary[token], lm.task.tokenizer.kind_of, 0
    for near, _ in neighbours(lm, token, KINDRED):
        shorter, longer = sorted((word.strip().casefold(), near.strip().casefold()), key=len)
        same_form = kind_of(near) == kind_of(word) and (near[0] == " ") == (word[0] == " ")
        if same_form and not longer.startswith(shorter):
            found += 1
            if found <= LIKE_TOKENS or lm.token_id(near) in ids:
                yield lm.token_id(near)


def _with(ids: Sequence[int], places: Collection[int], token: int) -> list[int]:
    return [token if at in places else old for at, old in enumerate(ids)]
