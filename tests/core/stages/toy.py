"""A model of three tokens, small enough that every answer can be listed."""

from dataclasses import replace
from types import SimpleNamespace

import torch

from core.model.config import ModelConfig
from core.model.transformer import Transformer
from core.runs.planning import Sizes, plan_for
from core.settings import Settings
from core.training.samples import Prompts

STOP = 1


def random_model(seed, **shape):
    torch.manual_seed(seed)
    model = Transformer(ModelConfig(3, 8, 1, 2, 8, 16, **shape))
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.6)
    return model


def plain_log_prob(model, prompt, answer):
    logs = model(torch.tensor([[*prompt, *answer[:-1]]]))[0].log_softmax(-1)
    return sum(logs[len(prompt) - 1 + at, token] for at, token in enumerate(answer))


def plan_with(**numbers):
    return replace(plan_for(Settings(), Sizes(3, 1, 1, False)), **numbers)


def toy_stage(kind, base, prompts, beta, group):
    """Its reward is 1 for an answer that holds the token 2."""
    stage = kind.__new__(kind)
    stage.plan = plan_with(batch=len(prompts), beta=beta, group=group, reward="toy")
    stage.prompts, stage.function = Prompts(prompts, [STOP], 2), None
    stage.reference = base.requires_grad_(False)
    stage.marker = SimpleNamespace(
        rewards=lambda _, samples, __: [float(2 in ids[first:]) for ids, first in samples]
    )
    return stage
