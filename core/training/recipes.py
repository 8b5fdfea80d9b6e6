"""Where the weights start, and how far they step: the published recipe, and our fast one."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor

from core.model.layers import Linear
from core.model.sharing import adapter_of
from core.model.transformer import Transformer
from core.training.new_words import BY_WORD
from core.training.optimizers import AdamW, Muon, Optimizer
from core.training.plan import Plan, Tuning

# B starts at zero, and learns best at a higher rate than A (LoRA+: Hayou et al., 2024).
A_RATE, ADAPTER_BETAS = 1 / 3, (0.7, 0.9)


@torch.no_grad()
def initialise(model: Transformer, plan: Plan) -> None:
    generator = torch.Generator().manual_seed(plan.seed)
    for name, weight in model.named_parameters():
        if weight.ndim == 2:
            spread = _spread(name, model, plan.tuning) if plan.tuning else 0.02
            weight.normal_(0, spread, generator=generator)
        elif name.endswith("bias"):
            weight.zero_()


def _spread(name: str, model: Transformer, tuning: Tuning) -> float:
    if name == "position_embedding":
        return tuning.position_spread
    if name == "token_embedding":
        return tuning.token_spread / (3 if model.config.tied else 1)
    writes = name.endswith(("out.weight", "mlp_down.weight"))
    spread = tuning.writing_spread if writes else tuning.reading_spread
    return spread / math.sqrt(model.config.width)


def schedule(plan: Plan, step: int) -> float:
    """The share of the peak rate to use at step 1, 2, 3..."""
    if not plan.tuning:
        return (1 + math.cos(math.pi * (step - 1) / plan.steps)) / 2
    climbing = step / (plan.tuning.warm_up * plan.steps)
    falling = (1 - (step - 1) / plan.steps) / (1 - plan.tuning.hold)
    return min(climbing, 1, falling)


def optimizers_for(model: Transformer, plan: Plan) -> list[Optimizer]:
    trained = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
    if not plan.tuning:
        return [AdamW(list(trained.values()), plan.rate, (0.9, 0.999), _decay(plan, 0.01))]
    if plan.optimizer == "muon":
        return _muon_and_adamw(model, plan, plan.tuning)
    return _adamw(trained, plan, plan.tuning)


def _muon_and_adamw(model: Transformer, plan: Plan, tuning: Tuning) -> list[Optimizer]:
    embeddings, rate = model.embeddings, plan.rate
    output: list[Tensor] = [] if model.output_weight is None else [model.output_weight]
    matrices = [weight for weight in model.blocks.parameters() if weight.ndim == 2]
    copier: list[Tensor] = list(model.copy_head.parameters()) if model.copy_head else []
    taken = {id(weight) for weight in (*embeddings, *output, *matrices, *copier)}
    rest = [weight for weight in model.parameters() if id(weight) not in taken]
    dtype = quickest_dtype(model.token_embedding.device)
    return [
        Muon(matrices, tuning.muon_rate * rate, tuning.momentum, _decay(plan, tuning.decay), dtype),
        AdamW(embeddings, tuning.embedding_rate * rate, tuning.betas, _decay(plan, 0)),
        AdamW(output, tuning.output_rate * rate, tuning.betas, _decay(plan, 0)),
        # With more momentum, a copy head's gate overshoots and sticks shut.
        AdamW(copier, rate / 2, betas=(0.9, 0.96)),
        AdamW(rest, rate, tuning.betas),
    ]


def _adamw(trained: Mapping[str, Tensor], plan: Plan, tuning: Tuning) -> list[Optimizer]:
    rate, decay = plan.rate, _decay(plan, 0)
    rows = [weight for name, weight in trained.items() if name in BY_WORD]
    by_word = AdamW(rows, rate, tuning.betas)  # decay would move the old words' too
    if adapter := adapter_of(trained):
        a = [weight for name, weight in adapter.items() if name.endswith("lora_a")]
        b = [weight for name, weight in adapter.items() if name.endswith("lora_b")]
        slower = AdamW(a, A_RATE * rate, ADAPTER_BETAS, decay)
        return [slower, AdamW(b, rate, ADAPTER_BETAS, decay), by_word]
    rest = [weight for name, weight in trained.items() if name not in BY_WORD]
    return [AdamW(rest, rate, tuning.betas, decay), by_word]


def _decay(plan: Plan, usual: float) -> float:
    return usual if plan.decay is None else plan.decay


def set_precision(model: Transformer, plan: Plan) -> None:
    """Of the blocks' products, while it trains."""
    if plan.tuning and plan.recipe != "classic" and model.config.width >= plan.tuning.narrowest:
        dtype = quickest_dtype(model.token_embedding.device)
        for module in model.blocks.modules():
            if isinstance(module, Linear):
                module.training_dtype = dtype


@contextmanager
def in_training_precision(model: Transformer) -> Iterator[None]:
    """For estimates: products are as quick as in training, but there is no dropout."""
    for module in model.modules():
        if isinstance(module, Linear):
            module.train()
    try:
        yield
    finally:
        model.eval()


def quickest_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 halves a product's time on a chip built for it, and is far slower on the rest."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float32
    built_for_it = torch.cpu.get_capabilities().get("avx512_bf16")
    in_use = device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return torch.bfloat16 if built_for_it and in_use else torch.float32
