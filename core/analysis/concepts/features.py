"""The features of a site of the stream, each named, and how much of the model they account for."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor

from core.analysis.concepts.autoencoder import Autoencoder
from core.analysis.concepts.collecting import Labelled
from core.analysis.concepts.naming import Name, coverage, names_for
from core.analysis.concepts.neurons import Context, strongest_contexts, votes_of
from core.data.batches import padded
from core.data.corpus import Example
from core.errors import TinySQLError
from core.language_model import LanguageModel, Prompt
from core.model.sites import Edit

LOSS_PROMPTS, LOSS_TOKENS = 200, 1500


@dataclass(frozen=True)
class FeatureProfile:
    contexts: list[Context]
    promotes: list[tuple[str, float]]  # about what one unit of it adds directly to each logit
    suppresses: list[tuple[str, float]]
    share: float  # of fresh positions, at which it fires


@dataclass(frozen=True, eq=False)
class Features:
    """Every figure is measured on records that the autoencoder did not learn from."""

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
        stream = streams[1]
        lost = (stream - fired @ autoencoder.directions - autoencoder.centre).square().sum()
        explained = 1 - lost / (stream - stream.mean(0)).square().sum().clamp(min=1e-12)
        dead = (fired.amax(0) == 0).float().mean().item()
        names, covered = names_for(seen, fired, records), coverage(fired, records[1])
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
        return _loss(self.lm, self._examples()), _loss(altered, self._examples())

    def _examples(self) -> list[Example]:
        tokenizer, prompts = self.lm.task.tokenizer, self.fresh.prompts
        count = min(LOSS_PROMPTS, max(1, LOSS_TOKENS * len(prompts) // len(self.fresh.facts)))
        return [Example(ids, tokenizer.answer_at(ids) or 1) for ids in prompts[:count]]

    def _check(self, feature: int) -> None:
        if not 0 <= feature < len(self.names):
            raise TinySQLError(f"there are features 0 to {len(self.names) - 1}, and no {feature}")


def _loss(lm: LanguageModel, examples: list[Example]) -> float:
    nats = []
    for start in range(0, len(examples), 16):
        some = examples[start : start + 16]
        logs = lm.run(padded([ids for ids, _ in some])[0]).log_softmax(-1)
        for row, (ids, first) in zip(logs, some, strict=True):
            nats.append(-row[range(first - 1, len(ids) - 1), list(ids[first:])])
    return torch.cat(nats).mean().item()
