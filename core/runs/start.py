"""A stage that is ready to train: from settings, or as its run began."""

from dataclasses import replace

from core.checkpoints.snapshot import read_snapshot, stored_weights
from core.language_model import LanguageModel
from core.model.transformer import Transformer
from core.runs.base_model import prepare_base_model
from core.runs.folder import RunFolder
from core.runs.planning import Sizes, plan_for
from core.settings import Settings
from core.stages import STAGES, stage_of
from core.stages.stage import Stage
from core.tasks.rewards import Function
from core.training.recipes import initialise


def begin(settings: Settings, function: Function | None = None) -> Stage:
    """`function` is the reward, if that is not a named one."""
    stage = stage_of(settings)
    if settings.start:
        lm, dataset = prepare_base_model(settings, stage)
    else:
        dataset = stage.data(settings, None)
        model = Transformer(settings.model_config(dataset.corpus.vocab_size))
        lm = LanguageModel(model.eval().requires_grad_(False), dataset.task)
    stored = sum(weight.numel() for weight in stored_weights(lm).values())
    own_writing = bool(lm.base_model and lm.base_model.own_writing)
    sizes = Sizes(len(lm.vocabulary), lm.config.parameters, stored, bool(lm.task.mark), own_writing)
    sizes = sizes._replace(records=stage.examples_in_file(settings, dataset))
    plan = plan_for(settings, sizes)
    if not settings.start:
        initialise(lm.model, plan)
    return stage(plan, dataset, replace(lm, step=0, recipe=plan.recipe), function)


def again(folder: RunFolder, function: Function | None = None) -> Stage:
    """It needs nothing outside the folder, but for an adapter's base and a reward's database."""
    record, steps = folder.read_record(), folder.snapshot_steps()
    if not steps:  # it was stopped before it had stored anything
        stage = begin(record.settings, function)
        if stage.dataset.task.sha256 != record.sha256:
            raise record.settings.source.changed()
        return stage
    lm = read_snapshot(folder.snapshot(steps[0]))
    return STAGES[record.plan.stage](record.plan, lm.dataset(), lm, function)


def untrained() -> LanguageModel:
    """The default model, as it is before its first step."""
    return begin(Settings()).lm
