"""A transformer together with its task: what `core.load` returns."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, repeat
from pathlib import Path
from typing import Any, Literal, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from core.data.batches import padded
from core.data.corpus import Example, encode_records
from core.data.tokenizers import Ids, Tokenizer
from core.errors import Diverged, TinySQLError, Unavailable
from core.model.config import ModelConfig
from core.model.outside import NEEDS_MORE, OutsideConfig
from core.model.parts import MLP, MODES, Knockout, Mode, Part, parts_of
from core.model.sampling import Step, collect, generate
from core.model.sampling_options import Sampling
from core.model.sites import Edit, Sites
from core.model.transformer import Transformer
from core.model.whole_passes import each_prefix_alone
from core.progress import Progress, reporting
from core.tasks.dataset import Dataset
from core.tasks.loading import drawn_again
from core.tasks.task import Task
from core.tasks.wording import Reply
from core.trace import Trace

Prompt = str | Sequence[int]
Token = str | int
TEXT_TOKENS = 200  # how much a model with no stop token writes, unless told
LONGEST_ANSWER = 256
ORDINARY_RECORDS, ORDINARY_TEXTS, ORDINARY_LENGTH = 200, 12, 32
MOST_ATTENTION_BYTES = 3e9
SAMPLES_AT_ONCE = 500
CACHE_BYTES = 400_000_000  # for the keys and values of those samples; if need be, there are fewer

# What has been measured of a set of weights, shared by every altered model that uses them.
_MEMORY: WeakKeyDictionary[Transformer, dict[str, Any]] = WeakKeyDictionary()


class AdapterBase(NamedTuple):
    """The open model that an adapter sits on."""

    name: str  # hf:NAME@COMMIT, or a folder
    checksum: str


@dataclass(frozen=True)
class BaseModel:
    """The one that a model was trained on from."""

    name: str
    words: int  # in its vocabulary. Any after those are new
    own_writing: bool  # whether that stands in for its data, which could not be had
    loss: float  # its own, on the examples
    stage: str  # that came next
    reward: str | None = None  # the name of any that the stage had
    examples: Sequence[Example] = ()  # of its data, to see what is forgotten. Only a run has them


@dataclass(frozen=True, eq=False)
class LanguageModel:
    model: Transformer = field(repr=False)
    task: Task = field(repr=False)
    step: int | None = None
    recipe: str | None = None
    knockouts: tuple[Knockout, ...] = ()
    edits: tuple[Edit, ...] = field(default=(), repr=False)
    window_losses: Sequence[Mapping[str, float]] = field(default=(), repr=False)  # from a `.pt`
    notes: tuple[str, ...] = ()  # where this may not be the model that its files describe
    base_model: BaseModel | None = field(default=None, repr=False)
    adapter_base: AdapterBase | None = None
    origin: str | None = None  # where an open model, just as it is, can be had again
    run_folder: Path | None = field(default=None, repr=False)  # if it was loaded from one
    read_data: Callable[[], Dataset] | None = field(default=None, repr=False)  # from its run

    @property
    def config(self) -> ModelConfig:
        return self.model.config

    @property
    def is_outside(self) -> bool:
        """If so, it offers only its logits and its attention."""
        return isinstance(self.config, OutsideConfig)

    @property
    def nbytes(self) -> int:
        return 4 * self.config.parameters

    @property
    def tokenizer(self) -> Tokenizer:
        return self.task.tokenizer

    @property
    def vocabulary(self) -> Sequence[str]:
        return self.task.tokenizer.vocabulary

    @property
    def old_words(self) -> int:
        """How many of its tokens it had before it was trained further."""
        return self.base_model.words if self.base_model else self.config.vocab_size

    def dataset(self) -> Dataset:
        """The very corpus that it was trained on."""
        return self.read_data() if self.read_data else drawn_again(self.task)

    @property
    def heads(self) -> list[tuple[int, int]]:
        """Every (layer, head). A copy head comes last, as the only head of one more layer."""
        return [(part.layer, part.head) for part in parts_of(self.config) if part.head != MLP]

    @property
    def stream_sites(self) -> list[str]:
        """The residual stream: after the embedding, then after each layer."""
        return ["L0.in", *(f"L{layer}.out" for layer in range(self.config.layers))]

    def attention_site(self, layer: int) -> str:
        """What the names of a head's sites begin with."""
        return "copy" if layer == self.config.layers else f"L{layer}.attn"

    def without(
        self,
        layer: int | str,
        head: int | Literal["mlp"] | None = None,
        mode: Mode = "zero",
        neuron: int | None = None,
    ) -> "LanguageModel":
        """This model with one more part switched off. It shares the weights, and leaves them be.

        The part is given by numbers, or by one string: a name, or what `--off` takes.
        """
        if self.is_outside:
            raise Unavailable(NEEDS_MORE)
        if mode not in MODES:
            raise TinySQLError(f"a part is switched off by 'zero', 'mean' or 'even', not {mode!r}")
        if layer == "copy head":
            layer, head = self.config.layers, 0
        if isinstance(layer, str):
            off = Knockout.parse(layer, mode)
        elif head is None:
            raise TinySQLError(f"name one of layer {layer}'s heads, or 'mlp'")
        else:
            off = Knockout(layer, head, mode, neuron)
        off.part.check(self.config)
        if off.head == MLP and off.mode == "even":
            raise TinySQLError("only a head has attention to make even: use zero or mean")
        others = [other for other in self.knockouts if other.part != off.part]
        return replace(self, knockouts=(*others, off))

    def edited(self, *edits: Edit) -> "LanguageModel":
        """This model with more edits in force."""
        known = self.intact.activations([0])
        if unknown := [edit.site for edit in edits if edit.site not in known]:
            raise TinySQLError(f"this model has no site {unknown[0]}: `activations` lists them")
        for edit in edits:
            Edit(edit.site, "zero", edit.unit)(known[edit.site][None])  # it refuses a wrong unit
        return replace(self, edits=(*self.edits, *edits))

    def check_head(self, layer: int, head: int) -> None:
        Part(layer, head).check(self.config)

    def encode(self, prompt: Prompt) -> list[int]:
        tokenizer, context = self.task.tokenizer, self.config.context
        ids = tokenizer.encode(prompt) if isinstance(prompt, str) else [*map(self.token_id, prompt)]
        if len(ids) > context and not tokenizer.slides:
            raise TinySQLError(f"the prompt has {len(ids):,} tokens; this model reads {context:,}")
        return ids or tokenizer.blank_prompt()

    def chat(self, message: str) -> str:
        """The prompt in which an instruct model is to answer this message."""
        if not (template := self.task.tokenizer.chat):
            raise TinySQLError("this model has no chat template: only an instruct model does")
        return template.render(message)

    def answer(self, question: str, context: str = "") -> str:
        """From a model trained on questions and answers. SQL comes ready to run, or it raises."""
        task, asked = self.task, self.tokenizer.question(question, context)
        if task.wording:
            if not (reply := self.reply(question)).sql:
                raise TinySQLError(f"{reply.doubt} {task.wording.reach}")
            return reply.sql
        if task.truth and task.true_next(asked) is None:
            raise TinySQLError("It knows only its own wordings, and this is not one of them.")
        return self.tokenizer.answer_in(self.answers(asked, 1, 0)[0])

    def reply(self, question: str, ids: Sequence[int] | None = None) -> Reply:
        """The answer of a model of --task ask, and how far to trust it.

        `ids` are a prompt and an answer that is already written, to judge instead.
        """
        if not self.task.wording:
            raise TinySQLError("this model takes no free wording: train one with --task ask")
        return self.task.wording.reply(self, question, ids)

    def answers(self, asked: Sequence[int], count: int, temperature: float) -> list[Ids]:
        """Each begins with the question."""
        samples = self.sample(asked, count, None, Sampling(temperature), 0)
        return [self.tokenizer.one_answer(ids, len(asked)) for ids in samples]

    def token_probs(self, ids: Sequence[int], start: int) -> list[float]:
        """Of each token from `start` on, given those before it."""
        probs = self.run(torch.tensor([ids]), last=len(ids) - start + 1)[0, :-1].softmax(-1)
        return probs[range(len(probs)), list(ids[start:])].tolist()

    def window(self, prompt: Prompt) -> list[int]:
        """The ids the model reads: the end of a text that outgrew the context."""
        return self.encode(prompt)[-self.config.context :]

    def token_id(self, token: Token) -> int:
        index = self.task.tokenizer.find(token) if isinstance(token, str) else token
        if not 0 <= index < len(self.vocabulary):
            raise TinySQLError(f"{token!r} is not a token of this model")
        return index

    def activations(self, prompt: Prompt) -> dict[str, Tensor]:
        """Every tensor of the forward pass, by name and in order, with no batch axis."""
        return self.read(prompt, "*", last=0)

    def read(self, prompt: Prompt, *names: str, last: int = 1) -> dict[str, Tensor]:
        """Only these sites, where `*` stands for anything. Logits have `last` rows, or all."""
        sites, ids, config = self.sites(names), self.window(prompt), self.config
        matrices = sum(
            sites.wants(f"L{n}.attn.{name}")
            for n in range(config.layers)
            for name in ("scores", "weights")
        )
        self.check_attention_fits(len(ids), matrices)
        self.run(torch.tensor([ids]), sites, last=last)
        if self.is_outside and not sites.seen:
            raise Unavailable(NEEDS_MORE)
        return {name: value[0] for name, value in sites.seen.items()}

    def check_attention_fits(self, tokens: int, layers: int) -> None:
        if (size := 4 * layers * self.config.heads * tokens**2) > MOST_ATTENTION_BYTES:
            raise TinySQLError(
                f"the attention of {tokens:,} tokens would take {size / 1e9:.1f} GB; the"
                f" limit is {MOST_ATTENTION_BYTES / 1e9:g}"
            )

    def trace(self, prompt: Prompt) -> Trace:
        ids = self.window(prompt)
        seen = self.read(ids, "*.weights", "copy.gate", "logits", last=0)
        layers = [seen[f"L{layer}.attn.weights"] for layer in range(self.config.layers)]
        return Trace(
            tokens=[self.vocabulary[index] for index in ids],
            ids=ids,
            logits=seen["logits"],
            attention=torch.stack(layers),
            copy_attention=seen["copy.weights"][0] if self.config.copy_head else None,
            copy_gate=seen["copy.gate"][:, 0] if self.config.copy_head else None,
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
        decode = self.task.tokenizer.decode
        return [decode(ids) for ids in self.sample(prompt, n, tokens, sampling, seed)]

    def sample(
        self, prompt: Prompt, n: int, tokens: int | None, sampling: Sampling, seed: int
    ) -> Iterator[list[int]]:
        ids, generator = self.encode(prompt), torch.Generator().manual_seed(seed)
        config, length = self.config, len(ids) + self._room(ids, tokens)
        a_token = 8 * config.layers * config.width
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
        """An edit with a row for each token acts on the prompt, and not on what is written."""
        later = replace(self, edits=tuple(edit for edit in self.edits if not edit.spans_tokens))
        readers = chain([self], repeat(later))
        if self.has_functions:  # the prompt is read again each time, until the window slides
            edits = map(self._with_its_mean, self.edits)
            held = tuple(e.on_the_first(len(ids)) if e.spans_tokens else e for e in edits)
            again = repeat(replace(self, edits=held), self.config.context - len(ids))
            readers = chain([self], again, repeat(later))
        return generate(
            lambda rows, **options: next(readers).run(rows, **options),
            [ids],
            count=count,
            length=self._room(ids, tokens),
            context=self.config.context,
            ends=self.task.tokenizer.ends,
            sampling=sampling,
            generator=generator,
        )

    def continued(
        self,
        prompts: Sequence[Sequence[int]],
        times: int,
        tokens: int,
        sampling: Sampling,
        seed: int = 0,
    ) -> list[list[int]]:
        """What it writes after each prompt, and then after each again, so many times."""
        steps = generate(
            self.run,
            prompts,
            count=times * len(prompts),
            length=max(self._room(list(prompt), tokens) for prompt in prompts),
            context=self.config.context,
            ends=self.task.tokenizer.ends,
            sampling=sampling,
            generator=torch.Generator().manual_seed(seed),
        )
        return collect(steps, times * len(prompts))

    def next_probs(self, prompt: Prompt) -> Tensor:
        """[V]: the distribution of the token after the prompt."""
        return self.run(torch.tensor([self.window(prompt)]), last=1)[0, 0].softmax(-1)

    def ordinary_inputs(self, times: int = 1, progress: Progress | None = None) -> list[list[int]]:
        """Records of the task or, if it has none, the intact model's own writing."""
        memory, key = _MEMORY.setdefault(self.model, {}), f"inputs × {times}"
        if key not in memory and (records := self.task.records(times * ORDINARY_RECORDS, 1)):
            records = records[: times * ORDINARY_TEXTS if self.config.is_large else None]
            memory[key] = [list(ids[:-1]) for ids in encode_records(self.task.tokenizer, records)]
        elif key not in memory:
            start, count = self.encode(""), times * ORDINARY_TEXTS
            length = min(ORDINARY_LENGTH, self.config.context - 1)
            steps = self.intact.steps(
                start, count, length, Sampling(1.0), torch.Generator().manual_seed(0)
            )
            written = collect(
                (step for _, step in zip(reporting(range(length), progress), steps, strict=False)),
                count,
            )
            memory[key] = [start + sample for sample in written]
        inputs: list[list[int]] = memory[key]
        return inputs

    @property
    def intact(self) -> "LanguageModel":
        return replace(self, knockouts=(), edits=()) if self.knockouts or self.edits else self

    @property
    def has_functions(self) -> bool:
        """Among its edits. Then no pass may be cached, packed or padded."""
        return any(callable(edit.how) for edit in self.edits)

    def is_off(self, part: Part) -> bool:
        """Whether it passes nothing on. An even head still does, as does a held copy gate."""
        modes = ("zero",) if part.layer == self.config.layers else ("zero", "mean")
        return any(off.part == part and off.mode in modes for off in self.knockouts)

    def sites(self, keep: Iterable[str] = (), edits: Iterable[Edit] = ()) -> Sites:
        """For one pass: this model's knock-outs and edits, and then these."""
        return Sites(keep, self.all_edits(*edits))

    def all_edits(self, *more: Edit) -> list[Edit]:
        every = (*map(self.edit_for, self.knockouts), *self.edits, *more)
        return [self._with_its_mean(edit) for edit in every]

    def edit_for(self, off: Knockout) -> Edit:
        if off.mode == "even":  # equal scores make equal weights
            return Edit(f"{self.attention_site(off.layer)}.scores", "zero", int(off.head))
        site, unit = off.part.output(self.config)
        return Edit(site, off.mode, unit)

    @torch.no_grad()
    def run(self, ids: Tensor, sites: Sites | None = None, **options: Any) -> Tensor:
        """Logits, with this model's knock-outs in force. The options are the transformer's.

        The pass runs wherever the weights are, and only its result comes back to the CPU.
        """
        if self.has_functions and sites is None:
            return self._run_plainly(ids, **options)
        device = self.model.token_embedding.device
        options = {k: v.to(device) if isinstance(v, Tensor) else v for k, v in options.items()}
        logits: Tensor = self.model(ids.to(device), site=sites or self.sites(), **options).cpu()
        if not logits.sum().isfinite():
            raise Diverged("this model's output is not finite: its weights have blown up")
        return logits

    def _run_plainly(
        self,
        ids: Tensor,
        positions: Tensor | None = None,
        last: int = 0,
        only: Tensor | None = None,
        **_: Any,  # a cache is left empty, so its owner goes on giving every token
    ) -> Tensor:
        run = partial(self.run, sites=self.sites())
        wanted = torch.arange(ids.numel()).view(ids.shape)[:, -last:] if only is None else only
        if positions is None and not self.tokenizer.mark:  # each row is one whole prompt
            return run(ids).flatten(0, 1)[wanted]
        positions = torch.arange(ids.shape[1]) if positions is None else positions
        return each_prefix_alone(run, ids, positions.expand_as(ids), wanted)

    def _with_its_mean(self, edit: Edit) -> Edit:
        needs_it = edit.how == "mean" and edit.value is None
        return replace(edit, value=self.mean_of(edit.site)) if needs_it else edit

    def mean_of(self, site: str) -> Tensor:
        """Over the intact model's ordinary inputs, less each one's first token."""
        if site.endswith(("scores", "weights")):
            raise TinySQLError(f"{site} has no mean, since its shape depends on the prompt")
        memory = _MEMORY.setdefault(self.model, {})
        if site not in memory:
            inputs = self.ordinary_inputs()
            ids, real = padded(inputs)
            real[:, 0] = real.shape[1] == 1  # the first token's numbers are like no other's
            sites = Sites([re.sub(r"^L\d+", "L*", site)])  # every layer's, while at it
            self.intact.run(ids, sites, last=int(site not in ("logits", "copy.logits", "copy.out")))
            for name, value in sites.seen.items():
                by_token = value.expand(len(ids), *value.shape[1:]).movedim(-2, 1)[real]
                memory[name] = by_token.mean(0).unsqueeze(-2)
        mean: Tensor = memory[site]
        return mean

    def _room(self, ids: list[int], tokens: int | None) -> int:
        """The most tokens that a sample adds to `ids`."""
        if self.task.tokenizer.stop is None:
            return TEXT_TOKENS if tokens is None else tokens
        if self.task.tokenizer.is_finished(ids):
            return 0
        room = self.config.context - len(ids)  # a query cannot slide
        if tokens is None and self.base_model:  # an open model has room for thousands
            tokens = LONGEST_ANSWER
        return room if tokens is None else min(tokens, room)
