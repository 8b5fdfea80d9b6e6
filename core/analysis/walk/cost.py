"""What one more token costs, in weights, in arithmetic and in memory.

An operation is one multiplication or one addition, and only those in matrix products are counted.
"""

import time
from typing import Any, NamedTuple

import torch
from torch import Tensor

from core.language_model import LanguageModel
from core.model.config import COPY_HEAD_SIZE, ModelConfig
from core.model.sampling import Predict, collect, generate
from core.model.sampling_options import Sampling
from core.model.sharing import adapter_of
from core.progress import Progress, reporting

# As they were published (Radford et al., 2019; Grattafiori et al., 2024).
PUBLISHED = {
    "GPT-2": ModelConfig(50_257, 1024, 12, 12, 768, 3072, tied=True),
    "Llama 3.1 405B": ModelConfig(
        *(128_256, 8192, 126, 128, 16_384, 53_248),
        positions="rotary",
        norm="rms",
        mlp="gated",
        shared_heads=16,
        biases=(),
    ),
}
# Of a timing: how many samples at once, after a prompt of how many tokens, for how many more.
TIMED, TIMED_WHEN_LARGE = (16, 32, 24), (1, 96, 8)


class Cost(NamedTuple):
    parameters: int = 0
    operations: int = 0
    cache: int = 0  # bytes


class Timing(NamedTuple):
    samples: int
    prompt: int
    written: int
    cached: float  # seconds
    uncached: float


def costs(config: ModelConfig, tokens: int, served: bool = False) -> dict[str, Cost]:
    """By part, for the last of so many tokens, when those before it are in the cache.

    Here each head has its own copy of its keys and values, in four bytes a number. A model that
    is `served` in earnest keeps shared ones once, in two.
    """
    width, layers, size = config.width, config.layers, config.head_size
    attention = layers * width * size * 2 * (config.heads + config.key_heads)
    mlp = layers * width * config.neurons * (3 if config.mlp == "gated" else 2)
    table = config.vocab_size * width
    kept = 2 * size * (2 * config.key_heads if served else 4 * config.heads)
    found = {
        "embeddings": Cost(table + config.context * width * (config.positions == "learned")),
        "attention": Cost(attention, 2 * attention),
        # A score for each key, and then a share of each value.
        "looking back": Cost(0, layers * tokens * 4 * config.heads * size, layers * tokens * kept),
        "MLPs": Cost(mlp, 2 * mlp),
        "output": Cost(0 if config.tied else table, 2 * table),
    }
    if config.copy_head:  # its cache holds a key and an id
        own = (2 * COPY_HEAD_SIZE + 1) * width
        scores = 2 * COPY_HEAD_SIZE * tokens
        found["copy head"] = Cost(own, 2 * own + scores, (4 * COPY_HEAD_SIZE + 8) * tokens)
    found["norms, biases"] = Cost(config.parameters - total(found).parameters)
    return found


def costs_of(lm: LanguageModel, tokens: int) -> dict[str, Cost]:
    found = costs(lm.config, tokens)
    if adapter := sum(weight.numel() for weight in adapter_of(lm.model.state_dict()).values()):
        found["adapters"] = Cost(adapter, 2 * adapter)
    return found


def total(parts: dict[str, Cost]) -> Cost:
    return Cost(*map(sum, zip(*parts.values(), strict=True)))


def timing(lm: LanguageModel, progress: Progress | None = None) -> Timing:
    """The best of three tries each, taken in turns."""
    samples, prompt, written = TIMED_WHEN_LARGE if lm.config.is_large else TIMED
    prompt = max(1, min(prompt, lm.config.context // 2))
    written = max(1, min(written, lm.config.context - prompt))
    generator = torch.Generator().manual_seed(0)
    prompts = torch.randint(len(lm.vocabulary), [samples, prompt], generator=generator).tolist()

    def forgetful(rows: Tensor, **_: Any) -> Tensor:  # the cache stays empty, so all is read again
        return lm.run(rows, last=1)

    seconds: list[float] = []
    ways: list[Predict] = [lm.run, forgetful]
    for predict in reporting(ways * 3, progress):
        started = time.perf_counter()
        steps = generate(
            predict,
            prompts,
            count=samples,
            length=written,
            context=lm.config.context,
            ends=(),
            sampling=Sampling(temperature=0),
            generator=generator,
        )
        collect(steps, samples)
        seconds.append(time.perf_counter() - started)
    return Timing(samples, prompt, written, min(seconds[::2]), min(seconds[1::2]))
