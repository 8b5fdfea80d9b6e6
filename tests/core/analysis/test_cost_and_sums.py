"""What a token costs, against torch's own counter; and the two tasks of adding."""

from itertools import accumulate

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from core.analysis.walk.cost import PUBLISHED, costs, costs_of, timing, total
from core.language_model import LanguageModel
from core.model.cache import KVCache
from core.model.config import ModelConfig
from core.model.sharing import model_holding
from core.model.sites import Sites
from core.model.transformer import Transformer
from core.runs.start import begin
from core.settings import Settings
from core.tasks.catalogue import read_task
from core.tasks.rule_grammar import RuleGrammar
from core.tasks.source import Source
from core.training.lora import new_adapter
from tests.helpers import controller_on, inside, screen_of, showing


@pytest.mark.parametrize(
    ("shape", "rank"),
    [
        ({}, 0),
        ({"tied": True, "copy_head": True, "mlp": "none"}, 0),
        (
            {
                "positions": "rotary",
                "norm": "rms",
                "mlp": "gated",
                "shared_heads": 2,
                "head_width": 6,
            },
            3,
        ),
    ],
)
def test_the_costs_are_those_that_torch_counts(shape, rank):
    config = ModelConfig(50, 32, 3, 4, 16, 40, **shape)
    weights = {name: torch.zeros_like(w) for name, w in Transformer(config).state_dict().items()}
    if rank:
        weights |= new_adapter(Transformer(config), rank, torch.Generator())
    model, cache = model_holding(config, weights), KVCache()
    model(torch.zeros(1, 10, dtype=int), cache=cache)
    with FlopCounterMode(display=False) as counter:  # it does not count the CPU's fused attention
        model(torch.zeros(1, 1, dtype=int), cache=cache, site=Sites(["*.weights"]))
    held = sum(tensor.nbytes for kept in cache._kept.values() for tensor in kept)
    parts = costs_of(LanguageModel(model, None), 11)
    assert total(parts) == (
        sum(w.numel() for w in weights.values()),
        counter.get_total_flops(),
        held,
    )
    small = sum(weight.numel() for weight in weights.values() if weight.ndim == 1)
    assert parts["norms, biases"].parameters == small


def test_the_published_models_have_their_published_sizes():
    gpt2, llama = (total(costs(config, 1, served=True)) for config in PUBLISHED.values())
    assert (gpt2.parameters, llama.parameters) == (124_439_808, 405_853_388_800)
    assert llama.cache == 126 * 2 * 8 * 128 * 2


def test_only_the_timing_with_no_cache_reads_the_prompt_again(lm, monkeypatch):
    read, run = [], LanguageModel.run
    monkeypatch.setattr(
        LanguageModel,
        "run",
        lambda self, ids, **o: read.append(ids.shape[1]) or run(self, ids, **o),
    )
    took = timing(lm)
    assert read[: 2 * took.written] == [32, *[1] * 23, *range(32, 56)]


def test_about_shows_the_costs(run):
    text = inside(screen_of(showing(controller_on(run), "cost"), (119, 40)))
    assert (
        f"token 12 takes {2 * (2 * 12 * 64 * 64 + 155 * 64) + 2 * 4 * 64 * 12:,} operations" in text
    )
    assert "GPT-2 124 million" in text and "with the cache" in text


@pytest.mark.parametrize("task", ["sum", "sum-steps"])
def test_the_sums_are_right(task):
    for record in RuleGrammar(read_task(Source(task=task))[0], 64).sample(200, 0):
        totals = [str(total % 10) for total in accumulate(map(int, record[:8]))]
        assert list(record[8:]) == ["=", *totals[-1 if task == "sum" else 0 :], ";"]


def test_both_tasks_get_the_same_model_and_training():
    at_once, in_steps = (begin(Settings.suited_to(Source(task=t))) for t in ("sum", "sum-steps"))
    assert at_once.plan == in_steps.plan and at_once.lm.config == in_steps.lm.config
    assert at_once.lm.config.layers < 7  # or it would have a layer for each of the additions
    questions = [{ids[:10] for ids in stage.corpus.train} for stage in (at_once, in_steps)]
    assert min(map(len, questions)) > 0.9 * max(map(len, questions)) > 1000
