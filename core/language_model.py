"""A transformer together with its language: what `core.load` returns."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from core.data.language import Language
from core.errors import Diverged, TinySQLError
from core.model.cache import KVCache
from core.model.config import ModelConfig
from core.model.knockout import Knockout, Mode
from core.model.probe import Activation, Probe
from core.model.sampling import Step, collect, generate
from core.model.sampling_options import Sampling
from core.model.transformer import Transformer
from core.trace import Trace

Prompt = str | Sequence[int]
Token = str | int
TEXT_TOKENS = 200  # how much a model with no stop token writes, unless told
SAMPLES_AT_ONCE = 500
CACHE_BYTES = 400_000_000  # for the keys and values of those samples; if need be, there are fewer


@dataclass(frozen=True, eq=False)
class LanguageModel:
    model: Transformer = field(repr=False)
    language: Language = field(repr=False)
    step: int | None = None
    recipe: str | None = None
    knockouts: tuple[Knockout, ...] = ()
    window_losses: Sequence[Mapping[str, float]] = field(default=(), repr=False)  # from a `.pt`

    @property
    def config(self) -> ModelConfig:
        return self.model.config

    @property
    def vocabulary(self) -> Sequence[str]:
        return self.language.tokenizer.vocabulary

    @property
    def heads(self) -> list[tuple[int, int]]:
        """Every (layer, head). A copy head comes last, as the only head of one more layer."""
        config = self.config
        heads = [(layer, head) for layer in range(config.layers) for head in range(config.heads)]
        return heads + [(config.layers, 0)] * config.copy_head

    def without(self, layer: int, head: int, mode: Mode = "zero") -> "LanguageModel":
        """This model with one more head switched off. It shares the weights, and leaves them be."""
        self.check_head(layer, head)
        if mode not in ("zero", "even"):
            raise TinySQLError(f"a head is switched off by 'zero' or 'even', not {mode!r}")
        others = [off for off in self.knockouts if (off.layer, off.head) != (layer, head)]
        return replace(self, knockouts=(*others, Knockout(layer, head, mode)))

    def check_head(self, layer: int, head: int) -> None:
        if (layer, head) not in self.heads:
            raise TinySQLError(
                f"there is no head {head} in layer {layer}: this model has layers 0 to"
                f" {self.config.layers - 1} and heads 0 to {self.config.heads - 1}"
            )

    def encode(self, prompt: Prompt) -> list[int]:
        tokenizer, context = self.language.tokenizer, self.config.context
        ids = tokenizer.encode(prompt) if isinstance(prompt, str) else [*map(self.token_id, prompt)]
        if len(ids) > context and not tokenizer.slides:
            raise TinySQLError(f"the prompt has {len(ids):,} tokens; this model reads {context:,}")
        return ids or tokenizer.blank_prompt()

    def window(self, prompt: Prompt) -> list[int]:
        """The ids the model reads: the end of a text that outgrew the context."""
        return self.encode(prompt)[-self.config.context :]

    def token_id(self, token: Token) -> int:
        index = self.language.tokenizer.find(token) if isinstance(token, str) else token
        if not 0 <= index < len(self.vocabulary):
            raise TinySQLError(f"{token!r} is not a token of this model")
        return index

    def trace(self, prompt: Prompt) -> Trace:
        ids = self.window(prompt)
        probe = self.probe(keep=("attention", "copy_attention", "copy_gate"))
        logits = self.run(torch.tensor([ids]), probe)[0]
        copies = self.config.copy_head
        return Trace(
            tokens=[self.vocabulary[index] for index in ids],
            ids=ids,
            logits=logits,
            attention=torch.cat(probe.seen["attention"]),
            copy_attention=probe.seen["copy_attention"][0][0, 0] if copies else None,
            copy_gate=probe.seen["copy_gate"][0][0] if copies else None,
        )

    def generate(
        self,
        prompt: Prompt = "",
        n: int = 1,
        *,
        tokens: int | None = None,
        sampling: Sampling = Sampling(),  # noqa: B008 (frozen)
        seed: int = 0,
    ) -> list[str]:
        """`n` samples, each beginning with the prompt."""
        decode = self.language.tokenizer.decode
        return [decode(ids) for ids in self.sample(prompt, n, tokens, sampling, seed)]

    def sample(
        self, prompt: Prompt, n: int, tokens: int | None, sampling: Sampling, seed: int
    ) -> Iterator[list[int]]:
        ids, generator = self.encode(prompt), torch.Generator().manual_seed(seed)
        config, length = self.config, len(ids) + self._room(ids, tokens)
        a_token = 4 * (2 * config.layers * config.width + config.copy_head * config.vocab_size)
        at_once = max(
            1, min(SAMPLES_AT_ONCE, CACHE_BYTES // (a_token * min(length, config.context)))
        )
        for done in range(0, n, at_once):
            count = min(at_once, n - done)
            for sample in collect(self.steps(ids, count, tokens, sampling, generator), count):
                yield ids + sample

    def steps(
        self,
        ids: list[int],
        count: int,
        tokens: int | None,
        sampling: Sampling,
        generator: torch.Generator,
    ) -> Iterator[Step]:
        return generate(
            self._predict,
            ids,
            count=count,
            length=self._room(ids, tokens),
            context=self.config.context,
            stop=self.language.tokenizer.end,
            sampling=sampling,
            generator=generator,
        )

    def next_probs(self, prompt: Prompt) -> Tensor:
        """[V]: the distribution of the token after the prompt."""
        return self.run(torch.tensor([self.window(prompt)]), last_only=True)[0, 0].softmax(-1)

    def probe(
        self, keep: Collection[Activation] = (), residuals: Mapping[int, Tensor] | None = None
    ) -> Probe:
        return Probe(keep, self.knockouts, residuals)

    @torch.no_grad()
    def run(
        self,
        ids: Tensor,
        probe: Probe | None = None,
        *,
        positions: Tensor | None = None,
        visible: Tensor | None = None,
        cache: KVCache | None = None,
        last_only: bool = False,
    ) -> Tensor:
        """Logits, with this model's knock-outs in force."""
        if probe is None and self.knockouts:
            probe = self.probe()
        logits: Tensor = self.model(ids, positions, visible, cache, probe, last_only)
        if not logits.sum().isfinite():
            raise Diverged("this model's output is not finite: its weights have blown up")
        return logits

    def _room(self, ids: list[int], tokens: int | None) -> int:
        """The most tokens that a sample adds to `ids`."""
        if (stop := self.language.tokenizer.stop) is None:
            return TEXT_TOKENS if tokens is None else tokens
        room = 0 if stop in ids else self.config.context - len(ids)  # a query cannot slide
        return room if tokens is None else min(tokens, room)

    def _predict(self, ids: Tensor, cache: KVCache) -> Tensor:
        return self.run(ids, cache=cache, last_only=True)[:, 0]
