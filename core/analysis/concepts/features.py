"""The features of a site of the stream, each named, and how much of the model they account for."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor

from core.analysis.concepts.autoencoder import Autoencoder
from core.analysis.concepts.collecting import Labelled, collect
from core.analysis.concepts.naming import Name, coverage, names_for
from core.analysis.concepts.neurons import Context, strongest_contexts, votes_of
from core.data.tokenizers import Ids
from core.errors import TinySQLError
from core.language_model import LanguageModel, Prompt
from core.model.sites import Edit

LOSS_TOKENS, PROMPTS_AT_ONCE = 1000, 16


@dataclass(frozen=True)
class FeatureProfile:
    contexts: list[Context]
    promotes: list[tuple[str, float]]  # about what one unit of it adds directly to each logit
    suppresses: list[tuple[str, float]]
    share: float  # of fresh positions, at which it fires


@dataclass(frozen=True, eq=False)
class Features:
    """Every score is measured after prefixes that the autoencoder did not learn from."""

    lm: LanguageModel = field(repr=False)
    site: str
    autoencoder: Autoencoder = field(repr=False)
    names: list[Name | None] = field(repr=False)  # the nearest, whether it is earned or not
    variance_explained: float
    dead: float  # the share that never fire
    coverage: float | None  # None with no grammar
    fresh: Labelled = field(repr=False)
    fired: Tensor = field(repr=False)  # [fresh positions, count]

    @classmethod
    def of(
        cls,
        lm: LanguageModel,
        site: str,
        autoencoder: Autoencoder,
        records: tuple[Labelled, Labelled],
        streams: tuple[Tensor, Tensor],
    ) -> "Features":
        seen, fired = map(autoencoder.encode, streams)
        tested, stream = fired[records[1].unseen], streams[1][records[1].unseen]
        lost = (stream - tested @ autoencoder.directions - autoencoder.centre).square().sum()
        explained = 1 - lost / (stream - stream.mean(0)).square().sum().clamp(min=1e-12)
        dead = (fired.amax(0) == 0).float().mean().item()
        facts = records[0].facts, records[1].unseen_facts
        names, covered = names_for(seen, tested, facts), coverage(tested, facts[1])
        return cls(lm, site, autoencoder, names, explained.item(), dead, covered, records[1], fired)

    @property
    def directions(self) -> Tensor:
        return self.autoencoder.directions

    @property
    def labels(self) -> list[str | None]:
        return [name.phrase if name and name.earned else None for name in self.names]

    @property
    def nbytes(self) -> int:
        return self.fired.nbytes

    def activations(self, prompt: Prompt) -> Tensor:
        """[T, count]"""
        return self.autoencoder.encode(self.lm.read(prompt, self.site)[self.site])

    def steer(self, feature: int, strength: float = 1.0) -> Edit:
        """Adds it at every token. A strength of 1 is as strong as it ever fires."""
        self._check(feature)
        peak = self.fired[:, feature].max()
        return Edit(self.site, "add", value=strength * peak * self.directions[feature])

    def describe(self, feature: int) -> FeatureProfile:
        self._check(feature)
        values = self.fired[:, feature]
        contexts = strongest_contexts(self.lm, self.fresh.places, values)
        votes = votes_of(self.lm, self.directions[feature], self.fresh.prompts[0])
        share = (values > 0).float().mean().item()
        return FeatureProfile([one for one in contexts if one.activation], *votes, share)

    @cached_property
    def losses(self) -> tuple[float, float]:
        """The model's own loss, and its loss when it reads the rebuilt stream instead."""

        def rebuilt(x: Tensor) -> Tensor:  # each first token was left out of the learning
            return torch.cat([x[:, :1], self.autoencoder.rebuilt(x[:, 1:])], 1)

        altered = replace(self.lm, edits=(*self.lm.edits, Edit(self.site, rebuilt)))
        places = [self.fresh.places[index] for index in self.fresh.unseen]
        answer_at = self.lm.tokenizer.answer_at
        taught = [(ids, at) for ids, at in places if (answer_at(ids) or 1) <= at + 1 < len(ids)]
        if not taught:
            raise TinySQLError("no token follows a new prefix, so there is no loss to measure")
        return _loss(self.lm, taught[:LOSS_TOKENS]), _loss(altered, taught[:LOSS_TOKENS])

    def _check(self, feature: int) -> None:
        if not 0 <= feature < len(self.names):
            raise TinySQLError(f"there are features 0 to {len(self.names) - 1}, and no {feature}")


def _loss(lm: LanguageModel, places: list[tuple[Ids, int]]) -> float:
    prompts, nats = sorted({ids for ids, _ in places}, key=len), []
    for start in range(0, len(prompts), PROMPTS_AT_ONCE):
        some = prompts[start : start + PROMPTS_AT_ONCE]
        logits = dict(zip(some, collect(lm, some, "logits"), strict=True))
        nats += [
            -logits[ids][at].log_softmax(-1)[ids[at + 1]] for ids, at in places if ids in logits
        ]
    return torch.stack(nats).mean().item()
