"""Everything that defines a run. Nothing here needs torch, so mistakes are refused at once."""

import math
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from core.checkpoints.header import HUB_PREFIX
from core.errors import TinySQLError, did_you_mean
from core.kinds import fits, kinds_of
from core.model.config import CHOICES, LARGE, SIZES, ModelConfig
from core.model.sampling_options import MAX_SEED
from core.tasks.reward_names import check_reward
from core.tasks.source import BPE, Source, absolute
from core.tasks.sources import kind_of
from core.tasks.sources.kind import Pace
from core.training.plan import TUNING, Plan

RECIPES = ("fast", "classic")
DEVICES = ("auto", "cpu", "cuda", "mps")
MAX_PARAMETERS = 200_000_000
MAX_DECAY = 10
MAX_RATE = 1e30  # a little more, and a step is past what a float32 can hold
PACKED_ROW = 64  # tokens: queries share a row until it is this long
MAX_ACTIVATIONS = 2_000_000_000  # numbers held for one step's backward pass: about 8 GB
WEIGHT_SUFFIXES = ".safetensors", ".bin", ".pt"
SHAPE = ("layers", "heads", "embed", "hidden")
NOT_FOR_A_FILE = ("source", "device", "threads", "chosen", "start")
FURTHER = Pace(400, 20, 0.004)
FURTHER_WHEN_LARGE = Pace(120, 8, 1e-4)
LORA, LORA_WHEN_LARGE = Pace(400, 20, 0.02), Pace(120, 4, 0.006)
# For a model of up to so many parameters. The larger it is, the fewer tries there is time for.
REWARDS = {400_000: Pace(180, 32, 0.001), LARGE: Pace(60, 16, 3e-4), math.inf: Pace(30, 2, 1e-5)}
LORA_RATE_FOR_A_REWARD = 4  # times those
BETA, GROUP, MAX_BETA, MOST_TRIES = 0.02, 8, 1000, 8192
COUNT_LIMITS = {
    "steps": 100_000_000,
    "batch": 65_536,
    "threads": 1024,
    "sample_every": 100_000_000,
    "eval_batches": 10_000,
    "snapshots": 1000,
    "lora": 256,
}


@dataclass(frozen=True)
class Settings:
    """`None` leaves the choice to the size, the recipe or the corpus."""

    source: Source = field(default_factory=Source)
    size: str = "tiny"
    recipe: str = "fast"
    steps: int | None = None
    seed: int = 0
    batch: int | None = None
    lr: float | None = None
    clip: float = 1.0
    decay: float | None = None
    tuning: int = TUNING
    # Training a model further.
    start: str | None = None  # a run, a model file or hf:NAME
    lora: int | None = None
    replay: float = 0.0
    reward: str | None = None
    beta: float | None = None
    group: int | None = None
    # The model.
    context: int | None = None
    embed: int | None = None
    layers: int | None = None
    heads: int | None = None
    hidden: int | None = None
    dropout: float = 0.0
    activation: str = "gelu"
    tied: bool = False
    copy_head: bool = False
    positions: str = "learned"
    norm: str = "layer"
    mlp: str = "plain"
    residual: bool = True
    # Where it runs.
    device: str = "auto"
    threads: int | None = None
    # How closely it is watched. None of these changes the weights.
    sample_every: int | None = None
    eval_batches: int = 8
    snapshots: int | None = None
    # Which of all these were asked for, so that a default is never taken for a choice.
    chosen: tuple[str, ...] = field(default=(), compare=False)

    @classmethod
    def suited_to(cls, source: Source, **chosen: Any) -> "Settings":
        """What was chosen, and for the rest what the task suggests."""
        source.absolute().check()
        chosen["chosen"] = tuple(sorted(chosen))
        if chosen.get("start"):  # they are for a model that starts from nothing
            return cls(source, **chosen)
        suggested = kind_of(source.absolute()).suggested()
        try:
            suggested = choices_in(suggested)
        except TinySQLError as error:
            raise TinySQLError(f"{source.task}: {error}") from None
        if "size" in chosen:
            suggested = {k: v for k, v in suggested.items() if k not in SHAPE}
        return cls(source, **suggested | chosen)

    def check(self) -> None:
        for name, options in (
            ("size", SIZES),
            ("recipe", RECIPES),
            ("device", DEVICES),
            *CHOICES.items(),
        ):
            if (choice := getattr(self, name)) not in options:
                raise TinySQLError(f"--{name} must be one of {', '.join(options)}, not {choice}")
        for name, limit in COUNT_LIMITS.items():
            if (count := getattr(self, name)) is not None and not 1 <= count <= limit:
                flag = name.replace("_", "-")
                raise TinySQLError(f"--{flag} must be from 1 to {limit:,}, not {count}")
        if not 0 <= self.seed <= MAX_SEED:
            raise TinySQLError(f"--seed must be from 0 to {MAX_SEED}, not {self.seed}")
        if self.lr is not None and not 0 < self.lr <= MAX_RATE:
            raise TinySQLError(f"--lr must be above 0 and at most {MAX_RATE:g}, not {self.lr}")
        if not 0 <= self.clip < math.inf:
            raise TinySQLError(f"--clip must be 0 (off) or more, not {self.clip}")
        if self.decay is not None and not 0 <= self.decay <= MAX_DECAY:
            raise TinySQLError(f"--decay must be from 0 to {MAX_DECAY}, not {self.decay}")
        if not 0 <= self.replay < 1:
            raise TinySQLError(f"--replay is a share from 0 to below 1, not {self.replay}")
        self._check_reward()
        self.source.check()
        if self.start and self.source.tokenizer == BPE:
            raise TinySQLError("a model keeps its own tokens, so --from takes no --tokenizer")
        if self.start:
            return
        if flag := next((name for name in ("reward", "lora", "replay") if getattr(self, name)), ""):
            raise TinySQLError(f"--{flag} is for training a model further: name one with --from")
        self.model_config(vocab_size=1)

    def _check_reward(self) -> None:
        if self.reward is None:
            if self.beta is not None or self.group is not None:
                raise TinySQLError("--beta and --group go with --reward")
            return
        check_reward(self.reward)
        if self.beta is not None and not 0 <= self.beta <= MAX_BETA:
            raise TinySQLError(f"--beta must be from 0 to {MAX_BETA:,}, not {self.beta}")
        if self.group is not None and self.group < 2:
            raise TinySQLError("--group must be 2 or more: a try is judged against the others")
        if (self.batch or 1) * (self.group or GROUP) > MOST_TRIES:
            raise TinySQLError(f"--batch times --group may be at most {MOST_TRIES:,}")
        if self.replay:
            raise TinySQLError(
                "--reward shows no data, so it has no --replay: raise --beta instead"
            )
        if self.dropout:
            raise TinySQLError("--reward needs the true probability of each try, so no --dropout")

    def resolved(self, vocab_size: int = 0, parameters: int = 0) -> "Settings":
        """With the recipe's own steps, batch and rate, where none was given."""
        steps, batch, rate = self._defaults(vocab_size, parameters)
        full = replace(
            self, steps=self.steps or steps, batch=self.batch or batch, lr=self.lr or rate
        )
        if not self.reward:
            return full
        beta = BETA if self.beta is None else float(self.beta)
        return replace(full, beta=beta, group=self.group or GROUP)

    def plan(self, config: ModelConfig) -> Plan:
        full = self.resolved(config.vocab_size, config.parameters)
        assert full.steps and full.batch and full.lr
        pace = full.steps, full.batch, full.lr
        plan = Plan(config, self.recipe, *pace, self.clip, self.seed, self.decay, self.tuning)
        plan = replace(plan, beta=full.beta or 0.0, group=full.group or 1)
        return replace(plan, replay=self.replay, free_wording=kind_of(self.source).free_wording)

    def _defaults(self, vocab_size: int = 0, parameters: int = 0) -> Pace:
        if self.reward:
            pace = next(pace for most, pace in REWARDS.items() if parameters <= most)
            return pace._replace(lr=LORA_RATE_FOR_A_REWARD * pace.lr) if self.lora else pace
        if self.start and parameters > LARGE:
            pace = LORA_WHEN_LARGE if self.lora else FURTHER_WHEN_LARGE
            varied = kind_of(self.source).free_wording
            return pace._replace(steps=2 * pace.steps) if varied else pace
        if self.start and self.recipe != "classic":
            return LORA if self.lora else FURTHER
        if self.recipe == "classic":
            return Pace(3000, 64, 1e-3)
        return kind_of(self.source).pace(self.size, self.copy_head, vocab_size)

    def allows(self, context: int, vocab_size: int) -> bool:
        """Whether queries that fill this context could be trained on."""
        try:
            replace(self, context=context).model_config(vocab_size, longest=context)
        except TinySQLError:
            return False
        return True

    def model_config(self, vocab_size: int, longest: int = 0) -> ModelConfig:
        """`longest` is the length of the longest query, once that is known."""
        size, kind = SIZES[self.size], kind_of(self.source)
        usual: dict[str, Any] = {
            "context": kind.context,
            "layers": size.layers,
            "heads": size.heads,
        }
        usual["width"] = size.width if self.embed is None else self.embed
        usual["hidden"] = 4 * usual["width"]
        given = {name: getattr(self, flag) for flag, name in MODEL_FIELDS.items()}
        chosen = {name: value for name, value in given.items() if value is not None}
        config = ModelConfig(vocab_size, **usual | chosen)
        if config.parameters > MAX_PARAMETERS:
            raise TinySQLError(
                f"this model would have {config.parameters:,} parameters;"
                f" the limit for training is {MAX_PARAMETERS:,}"
            )
        windows = self.recipe == "classic" or kind.in_windows
        length = config.context if windows else min(config.context, max(PACKED_ROW, longest))
        batch = self.batch or self._defaults()[1]
        if batch * length * held_for_a_token(config, length) > MAX_ACTIVATIONS:
            raise TinySQLError("one step would need more than 8 GB: lower --batch or --context")
        return config

    @property
    def name(self) -> str:
        """A folder name that says what the run is."""
        if self.start:
            first = Path(self.start.partition("@")[0].removeprefix(HUB_PREFIX))
            first = first.parents[1] if first.parent.name == "snapshots" else first
            stem = first.stem if first.is_file() else first.name
            name = f"{self.source.name or 'sql'}-from-{stem}"
            if self.reward:
                name = "-".join([stem, *re.findall(r"[^\W_]+", self.reward[:30])])
            return f"{name}-lora" if self.lora else name
        shaped = self.embed or self.layers or self.heads or self.hidden
        usual = {"positions": "rotary"} if kind_of(self.source).free_wording else {}
        parts = [
            self.source.name,
            BPE if self.source.tokenizer == BPE else None,
            "custom" if shaped else self.size,
            "classic" if self.recipe == "classic" else None,
            *(_piece(name, getattr(self, name), usual) for name in ("positions", "norm", "mlp")),
            None if self.residual else "no-residual",
            "copy" if self.copy_head else None,
        ]
        return "-".join(part for part in parts if part)

    def absolute(self) -> "Settings":
        start = self.start
        if start and not start.startswith(HUB_PREFIX):
            start = absolute(start)
        return replace(self, source=self.source.absolute(), start=start)

    def content(self) -> str | None:
        """A digest of its data's files, and of the model that it starts from."""
        if not self.start or self.start.startswith(HUB_PREFIX):
            return self.source.content()
        first = Path(self.start)
        files = [first] if first.is_file() else sorted(first.glob("**/*.*"))
        return self.source.content([f for f in files if f.suffix in WEIGHT_SUFFIXES or f == first])

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Settings":
        return cls(**{"tuning": 1, **stored, "source": Source.from_json(stored["source"])})


# The settings that shape the model -> its configuration's name for each.
MODEL_FIELDS = {name: name for name in kinds_of(Settings) if name in kinds_of(ModelConfig)}
MODEL_FIELDS["embed"] = "width"


def choices_in(written: dict[str, Any]) -> dict[str, Any]:
    """Settings that a task or a lesson gives, named as their flags are."""
    kinds, chosen = kinds_of(Settings), dict[str, Any]()
    for key, value in written.items():
        name = key.replace("-", "_")
        if kinds.get(name.removeprefix("no_")) is bool and name not in kinds:
            name, value = name.removeprefix("no_"), not value if type(value) is bool else value
        if name not in kinds or name in NOT_FOR_A_FILE:
            near = did_you_mean(name, kinds.keys() - set(NOT_FOR_A_FILE))
            raise TinySQLError(f"{key} is not a setting that can be made here.{near}")
        if not fits(value, kinds[name]):
            raise TinySQLError(f"the setting {name} cannot be {value!r}")
        if chosen.setdefault(name, value) != value:
            raise TinySQLError(f"the setting {name} is given twice")
    return chosen


def held_for_a_token(config: ModelConfig, length: int) -> int:
    """Numbers kept for the backward pass, in a row of `length` tokens."""
    # The fused kernel keeps no attention weights, but with dropout it cannot be used.
    attention = 4 * config.heads * length if config.dropout else length
    a_layer = 12 * config.width + (4 if config.mlp == "gated" else 2) * config.neurons + attention
    copying = 4 * config.vocab_size + 3 * length if config.copy_head else 0
    return config.layers * a_layer + 3 * config.vocab_size + copying


def _piece(name: str, choice: str, usual: dict[str, str]) -> str | None:
    if choice == usual.get(name, CHOICES[name][0]):
        return None
    return f"no-{name}" if choice == "none" else choice
