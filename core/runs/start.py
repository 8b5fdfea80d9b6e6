"""From settings to a model, its data, and the trainer that joins them."""

import torch

from core.data.corpus import Corpus
from core.model.transformer import Transformer
from core.training.loop import Trainer
from core.training.plan import Plan
from core.training.recipes import recipe_for


def new_trainer(plan: Plan, corpus: Corpus, device: torch.device) -> Trainer:
    recipe, model = recipe_for(plan, corpus), Transformer(plan.config)
    recipe.initialise(model, torch.Generator().manual_seed(plan.seed))
    return recipe.trainer(model.to(device))
