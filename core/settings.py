"""What was chosen for a run. Nothing here needs torch, so mistakes are refused at once."""

import math
import re
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath
from typing import Any, get_type_hints

from core.errors import TinySQLError, converted, did_you_mean
from core.model.config import CHOICES, SIZES, ModelConfig
from core.model.sampling_options import MAX_SEED
from core.tasks.reward_names import is_reward
from core.tasks.source import BPE, HUB_PREFIX, Source, absolute
from core.tasks.sources import kind_of

RECIPES = ("fast", "classic")
DEVICES = ("auto", "cpu", "cuda", "mps")
MAX_PARAMETERS = 200_000_000
MAX_DECAY = 10
MAX_RATE = 1e30  # a little more, and a step is past what a float32 can hold
WEIGHT_SUFFIXES = ".safetensors", ".bin", ".pt"
SHAPE = ("layers", "heads", "embed", "hidden")
NOT_FOR_A_FILE = ("source", "device", "threads", "chosen", "start")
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
    # Going on from a base model.
    start: str | None = None  # a run, a model file or hf:NAME
    lora: int | None = None
    replay: float = 0.0
    reward: str | None = None
    prefer: str | None = None  # a reward's name, or a file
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

    def check_values(self) -> None:
        """Each on its own. `planning.check` adds what only a stage can tell."""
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
        self.source.check()
        if self.start and self.source.tokenizer == BPE:
            raise TinySQLError("a model keeps its own tokens, so --from takes no --tokenizer")

    def model_config(self, vocab_size: int) -> ModelConfig:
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
        return config

    @property
    def base_name(self) -> str:
        """What to call the model that it starts from. It is never a path."""
        return name_of_model(self.start or "")

    @property
    def base_stem(self) -> str:
        """The same, for a folder's name."""
        base = Path((self.start or "").partition("@")[0].removeprefix(HUB_PREFIX))
        base = base.parents[1] if base.parent.name == "snapshots" else base
        return base.stem if base.is_file() else base.name

    @property
    def own_files(self) -> dict[str, str]:
        """The settings that name a file of data, beside those of its source."""
        return {"prefer": self.prefer} if self.prefer and not is_reward(self.prefer) else {}

    def absolute(self) -> "Settings":
        files: dict[str, Any] = {name: absolute(path) for name, path in self.own_files.items()}
        if self.start and not self.start.startswith(HUB_PREFIX):
            files["start"] = absolute(self.start)
        return replace(self, source=self.source.absolute(), **files)

    def content(self) -> str | None:
        """A digest of its data's files, and of the model that it starts from."""
        files = [Path(path) for path in self.own_files.values()]
        if self.start and not self.start.startswith(HUB_PREFIX):
            base = Path(self.start)
            weights = [
                file for file in sorted(base.glob("**/*.*")) if file.suffix in WEIGHT_SUFFIXES
            ]
            files += [base] if base.is_file() else weights
        return self.source.content(files)


KINDS = get_type_hints(Settings)
# The settings that shape the model -> its configuration's name for each.
MODEL_FIELDS = {name: name for name in KINDS if name in get_type_hints(ModelConfig)}
MODEL_FIELDS["embed"] = "width"


def choices_in(written: dict[str, Any]) -> dict[str, Any]:
    """Settings that a task or a lesson gives, named as their flags are."""
    chosen: dict[str, Any] = {}
    for key, value in written.items():
        name = key.replace("-", "_")
        if KINDS.get(name.removeprefix("no_")) is bool and name not in KINDS:
            name, value = name.removeprefix("no_"), not value if type(value) is bool else value
        if name not in KINDS or name in NOT_FOR_A_FILE:
            near = did_you_mean(name, KINDS.keys() - set(NOT_FOR_A_FILE))
            raise TinySQLError(f"{key} is not a setting that can be made here.{near}")
        value = converted(value, KINDS[name], f"the setting {name}")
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


def name_of_model(start: str) -> str:
    if start.startswith(HUB_PREFIX):
        return start
    path = PureWindowsPath(start)  # which takes either slash
    if path.parent.name == "snapshots" and (step := re.fullmatch(r"step-(\d+)", path.stem)):
        return f"{path.parents[1].name} at step {int(step[1]):,}"
    return path.name
