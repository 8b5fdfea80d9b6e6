"""The model that a run starts from: whether it can be trained as asked, and its own data."""

from dataclasses import replace
from pathlib import Path

import torch

from core.checkpoints import hub
from core.checkpoints.architectures import read_architecture
from core.checkpoints.bases import base_of
from core.checkpoints.header import HUB_PREFIX
from core.checkpoints.hugging_face import CONFIG, machine_memory
from core.data.corpus import Example
from core.errors import TinySQLError
from core.evaluation import budget
from core.evaluation.losses import loss_on
from core.language_model import BaseModel, LanguageModel
from core.model.config import SIZES, ModelConfig
from core.model.sampling import collect
from core.model.sampling_options import Sampling
from core.model.sharing import model_holding
from core.runs.loading import load
from core.runs.planning import resolved
from core.settings import MODEL_FIELDS, Settings, held_for_a_token
from core.stages.stage import Stage
from core.tasks.adapting import window_for
from core.tasks.dataset import Dataset
from core.tasks.rewards import TEXT_TOKENS
from core.training import lora
from core.training.new_words import with_new_words

WRITTEN_LENGTH = 24
# Bytes for each weight. All train: itself, its gradient, AdamW's two averages, the base model,
# and copies while saving. With LoRA: itself, the file it is read from, and a half-size copy.
BYTES_TO_TRAIN, BYTES_FROZEN = 32, 8


def prepare_base_model(settings: Settings, stage: type[Stage]) -> tuple[LanguageModel, Dataset]:
    """The model at step 0, which predicts as the base model does, and the data to go on with."""
    base = _open(settings)
    measured, replayed, own_writing = old_data(base, settings.replay > 0)
    words, loss = len(base.vocabulary), loss_on(base, measured)
    reward = stage.reward_name(settings)
    facts = BaseModel(settings.base_name, words, own_writing, loss, stage.name, reward, measured)
    dataset = stage.data(settings, replace(base, base_model=facts))
    if replayed:
        dataset = replace(dataset, extras={"replayed": replayed})
    if replayed and own_writing:
        dataset.notes.append(f"{facts.name} comes with no data, so its own writing is replayed")
    window = TEXT_TOKENS if stage.weighs_answers else window_for(dataset.task, base.config.context)
    check_memory(settings, base.config, dataset.corpus.longest or window)
    return replace(_ready(base, settings, dataset), base_model=facts), dataset


def _ready(base: LanguageModel, settings: Settings, dataset: Dataset) -> LanguageModel:
    """With its new words and its adapter, neither of which yet does anything."""
    generator, size = torch.Generator().manual_seed(settings.seed), dataset.corpus.vocab_size
    under, weights = base.adapter_base, base.model.state_dict()
    if lora.ranks_of(base.model) != {settings.lora}:  # or else its adapter goes on learning
        under, weights = None, lora.merged(base.model)
        if settings.lora:
            under = base_of(base)
            weights |= lora.new_adapter(base.model, settings.lora, generator)
    config = replace(base.config, dropout=settings.dropout)
    config, weights = with_new_words(config, weights, size, generator)
    return LanguageModel(model_holding(config, weights), dataset.task, adapter_base=under)


def _open(settings: Settings) -> LanguageModel:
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
    full = resolved(settings, config.vocab_size, config.parameters)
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


def old_data(lm: LanguageModel, replaying: bool) -> tuple[list[Example], list[Example], bool]:
    """Examples to measure on; others to replay; and whether they are only its own writing."""
    measured, replayed = (budget.SPARING if lm.config.is_large else budget.USUAL).old_examples
    replayed = replayed if replaying else 0
    try:
        corpus = lm.dataset().corpus
    except TinySQLError as error:
        if replaying and lm.read_data:
            raise TinySQLError(f"--replay needs the base model's data, and {error}") from None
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
