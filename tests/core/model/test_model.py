import random

import pytest
import torch

import core
from core.data.batches import CountedRecords, pack
from core.model.cache import KVCache
from core.model.config import ModelConfig
from core.model.sampling import distribution, draw, generate
from core.model.sampling_options import Sampling
from core.model.sites import UNTOUCHED, Sites
from core.model.transformer import Transformer
from core.settings import Settings
from core.training.optimizers import AdamW, orthogonalise
from tests.helpers import PROMPT

VARIANTS = [
    {},
    {"copy_head": True},
    {"positions": "rotary", "norm": "rms", "mlp": "gated", "shared_heads": 2, "parallel": True},
    {"positions": "none", "norm": "none", "mlp": "none", "residual": False, "biases": ()},
    {"tied": True, "activation": "relu"},
    {"output_bias": True, "activation": "gelu_tanh"},
]
IDS = torch.tensor([[1, 4, 2, 4, 0, 6]])


def random_model(width=8, **options):
    torch.manual_seed(0)
    model = Transformer(ModelConfig(7, 8, 2, 2, width, 2 * width, **options)).eval()
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.5)
    return model


@pytest.mark.parametrize(
    ("size", "count"),
    {
        "nano": 24_736,
        "micro": 124_032,
        "flat": 127_160,
        "tiny": 841_216,
        "small": 4_834_816,
    }.items(),
)
def test_parameter_counts(size, count):
    config = Settings(size=size).model_config(155)
    assert sum(weight.numel() for weight in Transformer(config).parameters()) == count


@pytest.mark.parametrize("options", VARIANTS)
class TestEveryVariant:
    def test_counts_its_parameters_without_being_built(self, options):
        model = random_model(**options)
        assert model.config.parameters == sum(weight.numel() for weight in model.parameters())

    def test_the_future_cannot_affect_the_past(self, options):
        model, changed = random_model(**options), IDS.clone()
        changed[0, 4:] = 3
        for probe in (UNTOUCHED, Sites(["*"])):
            ours, theirs = model(IDS, site=probe), model(changed, site=probe)
            assert torch.equal(ours[:, :4], theirs[:, :4])
            assert not torch.allclose(ours[:, 4], theirs[:, 4])

    def test_the_fused_and_the_traced_paths_agree(self, options):
        model = random_model(**options)
        torch.testing.assert_close(model(IDS), model(IDS, site=Sites(["*"])))

    def test_the_cache_changes_nothing(self, options):
        model, cache = random_model(**options), KVCache()
        pieces = [model(piece, cache=cache) for piece in IDS.split([3, 1, 2], dim=1)]
        torch.testing.assert_close(torch.cat(pieces, 1), model(IDS))

    def test_packed_queries_have_the_loss_they_have_alone(self, options):
        model, queries = (
            random_model(**options),
            [(0, 1, 2, 6), (0, 1, 3, 4, 6), (0, 1, 2, 6), (0, 5, 6)],
        )
        batch = pack(queries)
        assert batch.ids.numel() < sum(len(query) - 1 for query in queries)
        nats = [
            torch.nn.functional.cross_entropy(
                model(torch.tensor([q[:-1]]))[0], torch.tensor(q[1:]), reduction="none"
            )
            for q in queries
        ]
        packed = batch.cross_entropy(model(batch.ids, batch.positions, batch.visible))
        torch.testing.assert_close(packed, torch.cat(nats).mean())

    def test_gradients_match_finite_differences(self, options):
        model, batch = random_model(4, **options).double(), pack([(0, 1, 2, 1, 6), (0, 3, 6)])
        names, weights = zip(*model.named_parameters(), strict=True)

        def loss(*values):
            inputs = batch.ids, batch.positions, batch.visible
            return batch.cross_entropy(
                torch.func.functional_call(model, dict(zip(names, values, strict=True)), inputs)
            )

        assert torch.autograd.gradcheck(loss, weights, atol=1e-6)


def test_counted_targets_are_the_training_splits_own_frequencies():
    batch = CountedRecords([(0, 1, 6)] * 3 + [(0, 2, 6)]).batch(1, random.Random(0))
    first = batch.places == 0
    assert dict(zip(batch.targets[first].tolist(), batch.weights[first].tolist(), strict=True)) == {
        1: 0.75,
        2: 0.25,
    }


def test_our_adamw_is_torchs():
    ours, theirs = (torch.nn.Parameter(torch.linspace(-1, 1, 6)) for _ in range(2))
    mine, reference = (
        AdamW([ours], 0.1, (0.9, 0.999), 0.01),
        torch.optim.AdamW([theirs], 0.1, weight_decay=0.01),
    )
    for step in range(1, 6):
        ours.grad, theirs.grad = ours.detach().sin(), theirs.detach().sin()
        mine.step(step, 1.0)
        reference.step()
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("shape", [(1, 8, 32), (1, 32, 8)])
def test_orthogonalising_keeps_the_directions_and_evens_their_sizes(shape):
    u, _, v = torch.linalg.svd(
        torch.randn(shape, generator=torch.Generator().manual_seed(0)), full_matrices=False
    )
    result = u.mT @ orthogonalise(u * torch.logspace(0, -2, 8) @ v) @ v.mT
    sizes = result[0].diagonal()
    torch.testing.assert_close(result[0], sizes.diag(), atol=1e-3, rtol=0)
    assert sizes.min() > 0.1 and sizes.max() < 2


@pytest.mark.parametrize(
    ("sampling", "expected"),
    [
        (Sampling(1), [0.5, 0.3, 0.15, 0.05]),
        (Sampling(0), [1, 0, 0, 0]),
        (Sampling(1e-300), [1, 0, 0, 0]),
        (Sampling(0.5), [0.25 / 0.365, 0.09 / 0.365, 0.0225 / 0.365, 0.0025 / 0.365]),
        (Sampling(1, top_k=2), [0.625, 0.375, 0, 0]),
        (Sampling(1, top_k=99), [0.5, 0.3, 0.15, 0.05]),
        (Sampling(1, top_p=0.81), [0.5 / 0.95, 0.3 / 0.95, 0.15 / 0.95, 0]),
        (Sampling(1, top_p=0.01), [1, 0, 0, 0]),
        (Sampling(1, repetition_penalty=2), [1 / 3, 0.4, 0.2, 0.05 / 0.75]),
    ],
)
def test_sampling_reshapes_the_distribution(sampling, expected):
    logits = torch.tensor([0.5, 0.3, 0.15, 0.05]).log()
    assert distribution(logits, sampling, torch.tensor([0])).tolist() == pytest.approx(
        expected, abs=1e-6
    )


def test_draws_follow_the_distribution():
    probs = torch.tensor([0, 0.7, 0, 0.3, 0]).expand(20_000, 5)
    counts = draw(probs, torch.Generator().manual_seed(0)).bincount(minlength=5) / 20_000
    assert counts[::2].sum() == 0 and counts[1] == pytest.approx(0.7, abs=0.02)


def test_generation_repeats_by_seed_and_follows_the_trace(lm):
    assert lm.generate(n=20, seed=3) == lm.generate(n=20, seed=3) != lm.generate(n=20, seed=4)
    (greedy,) = set(lm.generate("SELECT region", n=3, sampling=Sampling(0)))
    trace = lm.trace(greedy)
    assert trace.probs[2:-1].argmax(-1).tolist() == trace.ids[3:] and greedy.endswith(";")


def test_samples_that_fork_and_end_keep_their_own_past(lm):
    def predict(ids, cache, last=1):
        logits = lm.model(ids, cache=cache)[:, -1:]
        seen.append(logits)
        return logits

    def samples(predict):
        options = {"count": 30, "length": 12, "context": 64, "ends": lm.task.tokenizer.ends}
        generator = torch.Generator().manual_seed(0)
        with torch.no_grad():
            return list(
                generate(
                    predict, [lm.encode("")], **options, sampling=Sampling(), generator=generator
                )
            )

    seen = []
    assert samples(predict) == samples(lambda ids, **_: predict(ids, None))
    assert len(seen) == 24 and len({len(logits) for logits in seen}) > 3
    torch.testing.assert_close(seen[:12], seen[12:], atol=1e-3, rtol=0)


def test_prompts_of_different_lengths_are_continued_together_as_each_is_alone(copy_run):
    lm, greedy = core.load(copy_run), Sampling(0)
    prompts = [lm.encode(" ".join(PROMPT.split()[:words])) for words in (2, 11, 0, 7)]
    alone = [next(lm.sample(ids, 1, None, greedy, 0))[len(ids) :] for ids in prompts]
    assert lm.continued(prompts, 2, 64, greedy) == alone * 2
    never_stopping = lm.edited(core.Edit("logits", "add", lm.token_id(";"), torch.tensor(-99.0)))
    written = never_stopping.continued(prompts, 1, 64, greedy)
    assert [len(a) + len(b) for a, b in zip(prompts, written, strict=True)] == [64] * 4


def test_a_trace_has_its_promised_shapes(lm):
    trace = lm.trace(PROMPT)
    assert trace.tokens == ["<s>", *PROMPT.split()]
    assert trace.probs.shape == (12, 155) and trace.attention.shape == (2, 4, 12, 12)
    torch.testing.assert_close(trace.attention.sum(-1), torch.ones(2, 4, 12))
    assert trace.attention.triu(1).count_nonzero() == 0
