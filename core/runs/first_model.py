"""The model that a run starts from: whether it can be trained as asked, and its own data."""

from dataclasses import replace
from pathlib import Path

import torch

from core.checkpoints import hub
from core.checkpoints.architectures import read_architecture
from core.checkpoints.header import HUB_PREFIX
from core.checkpoints.hugging_face import CONFIG, machine_memory
from core.data.corpus import Example
from core.errors import TinySQLError
from core.language_model import LanguageModel
from core.model.config import LARGE, SIZES, ModelConfig
from core.model.sampling import collect
from core.model.sampling_options import Sampling
from core.runs.loading import load
from core.runs.settings import MODEL_FIELDS, Settings, held_for_a_token
from core.tasks.adapting import window_for
from core.tasks.dataset import Dataset
from core.tasks.loading import reload_dataset

# How many examples of its data are kept: to measure on, and to replay.
OLD_DATA, OLD_DATA_WHEN_LARGE = (256, 4000), (12, 64)
WRITTEN_LENGTH = 24
# Bytes for each weight. All train: itself, its gradient, AdamW's two averages, the first model,
# and copies while saving. With LoRA: itself, the file it is read from, and a half-size copy.
BYTES_TO_TRAIN, BYTES_FROZEN = 32, 8


def open_first(settings: Settings) -> LanguageModel:
    """An open model is refused for its shape or its size before its weights are fetched."""
    name = settings.start or ""
    folder = Path(name)
    if name.startswith(HUB_PREFIX):
        folder = hub.download(name.removeprefix(HUB_PREFIX), None, weights=False).folder
    if (folder / CONFIG).is_file():
        _check(settings, read_architecture(folder / CONFIG, name).config)
    _check(settings, (lm := load(name)).config)
    return lm


def check_memory(settings: Settings, config: ModelConfig, longest: int = 0) -> None:
    """`longest` is the length of an example, once that is known."""
    full = settings.resolved(config.vocab_size, config.parameters)
    batch = (full.batch or 1) * (full.group or 1)
    working = 4 * batch * longest * held_for_a_token(config, longest)
    frozen, whole = (working + size * config.parameters for size in (BYTES_FROZEN, BYTES_TO_TRAIN))
    needed, memory = frozen if settings.lora else whole, machine_memory()
    if needed <= memory:
        return
    ways = ["a smaller --batch" if working > needed / 4 else "a smaller model"]
    if not settings.lora:
        ways.insert(0, f"--lora 8, which needs about {frozen / 1e9:,.1f} GB")
    raise TinySQLError(
        f"training {settings.start} needs about {needed / 1e9:,.1f} GB of memory, and this machine"
        f" has {memory / 1e9:,.1f} GB. Try {', or '.join(ways)}."
    )


def old_data(
    lm: LanguageModel, replaying: bool, loaded: Dataset | None = None
) -> tuple[list[Example], list[Example], bool]:
    """Examples to measure on; others to replay; and whether they are only its own writing."""
    measured, replayed = OLD_DATA_WHEN_LARGE if lm.config.parameters > LARGE else OLD_DATA
    replayed = replayed if replaying else 0
    try:
        same = loaded and loaded.task.tokenizer is lm.task.tokenizer and loaded
        corpus = (same or reload_dataset(lm.task, lm.config.context)).corpus
    except TinySQLError:
        return _own_writing(lm, measured, seed=0), _own_writing(lm, replayed, seed=1), True
    window = window_for(replace(lm.task, adapted=True), lm.config.context)
    validation = [corpus.example(at / measured, window, True) for at in range(measured)]
    training = [corpus.example(at / replayed, window) for at in range(replayed)]
    return list(dict.fromkeys(validation)), training, False


def _own_writing(lm: LanguageModel, count: int, seed: int) -> list[Example]:
    """At a temperature of 1, it is a fair sample of what the model learned."""
    if not count:
        return []
    start, generator = lm.encode(""), torch.Generator().manual_seed(seed)
    length = min(WRITTEN_LENGTH, lm.config.context - len(start))
    samples = collect(lm.steps(start, count, length, Sampling(1.0), generator), count)
    return [Example((*start, *sample), len(start)) for sample in samples]


def _check(settings: Settings, config: ModelConfig) -> None:
    usual = Settings()
    for flag in ("size", *MODEL_FIELDS):
        wanted = getattr(settings, flag)
        if flag == "dropout" or (flag not in settings.chosen and wanted == getattr(usual, flag)):
            continue
        if flag == "size":
            agrees = SIZES[wanted] == (config.layers, config.heads, config.width)
            has = f"{config.layers} layers, {config.heads} heads and a width of {config.width}"
        else:
            agrees = wanted in (None, own := getattr(config, MODEL_FIELDS[flag]))
            has = f"{flag.replace('_', ' ')} = {own}"
        if not agrees:
            raise TinySQLError(
                f"--{flag.replace('_', '-')} cannot change the shape of {settings.start}, which has"
                f" {has}. Leave it out."
            )
    check_memory(settings, config)
