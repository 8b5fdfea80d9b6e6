"""From settings to a model, its data and its trainer: from random weights, or a first model."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch

from core.atomic import write_atomically
from core.checkpoints.bases import base_of
from core.checkpoints.header import damaged
from core.checkpoints.snapshot import read_snapshot
from core.data.corpus import Corpus, Example
from core.evaluation.losses import loss_on
from core.evaluation.tries import own_writing_of
from core.language_model import FirstModel, LanguageModel
from core.model.sharing import model_holding
from core.model.transformer import Transformer
from core.runs.first_model import check_memory, old_data, open_first
from core.runs.folder import RunFolder
from core.runs.rewarding import Rewarding, dataset_again, dataset_to_reward
from core.runs.settings import Settings
from core.tasks.adapting import window_for
from core.tasks.dataset import Dataset
from core.tasks.loading import load_dataset
from core.tasks.rewards import TEXT_TOKENS, Function
from core.training import lora
from core.training.further import Further, Rewarded, trainable_copy, with_new_words
from core.training.loop import Trainer
from core.training.plan import Plan
from core.training.recipes import recipe_for


@dataclass(frozen=True, eq=False)
class Start:
    settings: Settings
    dataset: Dataset
    further: LanguageModel | None = None  # the model at step 0, unless its weights are random
    replayed: Sequence[Example] = ()
    rewarding: Rewarding | None = None
    optimum: float | None = None

    def trainer(self, device: torch.device) -> Trainer:
        corpus, lm = self.dataset.corpus, self.further
        if not (lm and lm.first):
            config = self.settings.model_config(corpus.vocab_size, corpus.longest)
            return new_trainer(self.settings.plan(config), corpus, device)
        window, words = window_for(lm.task, lm.config.context), lm.first.words
        recipe = Further(
            plan := self.settings.plan(lm.config), corpus, window, self.replayed, words
        )
        if rewarding := self.rewarding:
            first = model_holding(lm.config, rewarding.first.model.state_dict()).to(device)
            recipe = Rewarded(plan, corpus, first, rewarding.prompts, rewarding.judge)
        return recipe.trainer(trainable_copy(lm.model, words).to(device))

    def as_trained(self, trainer: Trainer) -> LanguageModel:
        lm = LanguageModel(
            trainer.model.eval(), self.dataset.task, trainer.step, self.settings.recipe
        )
        return replace(lm, first=self.further.first, base=self.further.base) if self.further else lm

    def store_old_data(self, folder: RunFolder) -> None:
        """So that the run needs nothing of the first model's folder."""
        if self.replayed:
            write_atomically(folder.old_data, json.dumps(self.replayed).encode())


def new_trainer(plan: Plan, corpus: Corpus, device: torch.device) -> Trainer:
    recipe, model = recipe_for(plan, corpus), Transformer(plan.config)
    recipe.initialise(model, torch.Generator().manual_seed(plan.seed))
    return recipe.trainer(model.to(device))


def begin(settings: Settings, function: Function | None = None) -> Start:
    """`function` is the reward, if that is not a named one."""
    if not settings.start:
        context = settings.model_config(1).context
        return Start(settings, load_dataset(settings.source, context, settings.allows))
    first = open_first(settings)
    if settings.reward:
        dataset = dataset_to_reward(settings, first)
    else:
        dataset = load_dataset(settings.source, first.config.context, first=first.task.tokenizer)
    measured, replayed, own_writing = old_data(first, settings.replay > 0, dataset)
    words, loss = len(first.vocabulary), loss_on(first, measured)
    before = FirstModel(settings.start, words, own_writing, measured, loss, settings.reward)
    dataset = dataset or own_writing_of(replace(first, first=before))
    window = TEXT_TOKENS if settings.reward else window_for(dataset.task, first.config.context)
    check_memory(settings, first.config, dataset.corpus.longest or window)
    lm = replace(_ready(first, settings, dataset), first=before)
    if not settings.reward:
        return Start(settings, dataset, lm, replayed)
    rewarding = Rewarding.of(settings.reward, lm, dataset, function)
    return Start(settings, dataset, lm, (), rewarding, rewarding.survey(settings))


def again(folder: RunFolder, function: Function | None = None) -> Start:
    """As the run began."""
    record, steps = folder.read_record(), folder.snapshot_steps()
    settings = record.settings
    if not steps:  # it was stopped before it had stored anything
        start = begin(settings, function)
        if start.dataset.task.sha256 != record.sha256:
            raise settings.source.changed()
        return start
    lm = read_snapshot(folder.snapshot(steps[0]))
    return going_on(folder, lm, dataset_again(lm), function)


def going_on(
    folder: RunFolder, lm: LanguageModel, dataset: Dataset, function: Function | None = None
) -> Start:
    """From one of the run's own models."""
    settings = folder.read_record().settings
    if not settings.start:
        return Start(settings, dataset)
    if not settings.reward:
        return Start(settings, dataset, lm, _old_data_in(folder) if settings.replay else ())
    first = lm if lm.step == 0 else read_snapshot(folder.snapshot(0))
    return Start(settings, dataset, lm, (), Rewarding.of(settings.reward, first, dataset, function))


def untrained() -> LanguageModel:
    """The default model, as it is before its first step."""
    start = begin(Settings())
    return start.as_trained(start.trainer(torch.device("cpu")))


def _ready(first: LanguageModel, settings: Settings, dataset: Dataset) -> LanguageModel:
    """The first model with its new words and its adapter, neither of which yet does anything."""
    generator, size = torch.Generator().manual_seed(settings.seed), dataset.corpus.vocab_size
    base, weights = first.base, first.model.state_dict()
    if lora.ranks_of(first.model) != {settings.lora}:  # or else its adapter goes on learning
        base, weights = None, lora.merged(first.model)
        if settings.lora:
            base = base_of(first)
            weights |= lora.new_adapter(first.model, settings.lora, generator)
    config = replace(first.config, dropout=settings.dropout)
    config, weights = with_new_words(config, weights, size, generator)
    return LanguageModel(model_holding(config, weights), dataset.task, base=base)


def _old_data_in(folder: RunFolder) -> list[Example]:
    try:
        return [
            Example(tuple(ids), first) for ids, first in json.loads(folder.old_data.read_bytes())
        ]
    except (OSError, ValueError, TypeError):
        raise damaged(folder.old_data, "it does not hold the examples to replay") from None
