"""What is shown of a training step, and of each stage of a pass, against plain torch."""

import math
import sys
from statistics import fmean

import pytest
import torch

import core
from core.analysis.walk.arithmetic import Arithmetic
from core.analysis.walk.source_lines import source_lines
from core.analysis.walk.stages import find_stage, stages_of, stream_after
from core.analysis.walk.working import Walk
from core.runs.folder import RunFolder
from core.runs.next_step import next_step
from tests.helpers import PROMPT, train
from tests.plain_model import plain_pass, random_model

SHAPES = {
    "plain": {},
    "llama": {"positions": "rotary", "norm": "rms", "mlp": "gated", "activation": "silu"}
    | {"shared_heads": 2, "tied": True, "biases": ()},
    "parallel": {"parallel": True, "positions": "rotary", "rotary_share": 0.7, "output_bias": True},
    "bare": {"positions": "none", "norm": "none", "mlp": "none", "residual": False},
    "no norm": {"norm": "none", "activation": "relu"},
    "copy head": {"copy_head": True},
}


def surprises(lm, ids):
    log_probs = plain_pass(lm, ids[:-1]).logits.log_softmax(-1)
    return -log_probs[range(len(ids) - 1), list(ids[1:])]


@pytest.fixture(scope="module", params=[0.05, 100.0])
def short_run(request, tmp_path_factory, verse):
    folder = tmp_path_factory.mktemp("runs") / "short"
    options = {"recipe": "classic", "batch": 3, "context": 8, "steps": 2, "lr": 0.01}
    return train(folder, source=verse, clip=request.param, **options), request.param


@pytest.mark.parametrize("at", [0, 2])
def test_a_steps_losses_gradients_and_clipping_are_autograds(short_run, at):
    run, clip = short_run
    shown, lm = next_step(core.load(run, at), RunFolder(run)), core.load(run, at)
    assert (shown.number, shown.exact, shown.ended) == (at + 1, at == 0, at == 2)
    weights = dict(lm.model.requires_grad_().named_parameters())
    losses = torch.stack([surprises(lm, example.ids) for example in shown.examples])
    torch.testing.assert_close(torch.tensor([one.losses for one in shown.examples]), losses)
    after = fmean(surprises(shown.after, one.ids).mean().item() for one in shown.examples)
    assert shown.losses == pytest.approx((losses.mean().item(), after), abs=1e-5)

    losses.mean().backward()
    norm = math.hypot(*(tensor.grad.norm().item() for tensor in weights.values()))
    scale = clip / norm if norm > clip else 1
    assert shown.clipped_by == pytest.approx(scale, rel=1e-4)
    assert [change.name for change in shown.weights] == list(weights)
    for change in shown.weights:
        tensor = weights[change.name]
        gradient = tensor.grad[change.where].item()
        assert abs(gradient) == pytest.approx(tensor.grad.abs().max().item(), rel=1e-4)
        assert change.before == tensor[change.where].item()
        assert change.gradient == pytest.approx(scale * gradient, rel=1e-3)
        assert change.rule == ("AdamW" if at == 0 else "GradientDescent")
        # Adam's first step moves a weight by the rate, whatever the size of its gradient.
        step = math.copysign(1, gradient) if at == 0 else scale * gradient
        assert change.before - change.after == pytest.approx(shown.rate * step, rel=0.12)

    example = shown.examples[1]
    probs = plain_pass(lm, example.ids[:-1]).logits.softmax(-1)
    torch.testing.assert_close(shown.probs[example.places], probs)
    assert shown.target(example.places[2]).tolist() == [
        token == example.ids[3] for token in range(len(lm.vocabulary))
    ]


def test_a_step_on_questions_shows_the_loss_of_each_answers_tokens(asked):
    lm = core.load(asked)
    shown, mark = next_step(lm, RunFolder(asked)), lm.task.tokenizer.mark
    # A record's places are in its own row of the batch, which holds its question too.
    rows, width = shown.taught.ids.tolist(), shown.taught.ids.shape[1]
    for row, example in list(zip(rows, shown.examples, strict=True))[:5]:
        assert (example.ids[0], example.ids[-1]) == (*mark, lm.task.tokenizer.stop)
        assert [row[place % width] for place in example.places] == list(example.ids[:-1])
        probs = lm.trace(row).probs[[place % width for place in example.places]]
        torch.testing.assert_close(shown.probs[example.places], probs, atol=0.03, rtol=0)


def test_the_stages_are_those_that_the_model_has():
    attention = "scores mask softmax values attn-out"
    expected = {
        "plain": f"position attn-norm q k v {attention} attn-add mlp-norm mlp-up neurons mlp-down"
        " mlp-add final-norm logits",
        "llama": f"attn-norm q k v turn-q turn-k {attention} attn-add mlp-norm mlp-up mlp-linear"
        " neurons mlp-down mlp-add final-norm logits",
        "parallel": f"attn-norm q k v turn-q turn-k {attention} mlp-norm mlp-up neurons mlp-down"
        " mlp-add final-norm logits",
        "bare": f"q k v {attention} attn-add logits",
    }
    for shape, kinds in expected.items():
        stages = stages_of(random_model(layers=1, **SHAPES[shape]).config)
        assert " ".join(stage.kind for stage in stages) == f"id embed {kinds} probs"
    for shape, gated in (("plain", False), ("llama", True)):
        neurons = find_stage(stages_of(random_model(**SHAPES[shape]).config), "neurons", 0)
        assert ("gate" in neurons.purpose) == gated
    bare = stages_of(random_model(**SHAPES["bare"]).config)
    assert find_stage(bare, "attn-norm", 7)[:2] == ("q", 1)
    assert find_stage(bare, "v", 0)[:2] == ("v", 0)
    assert find_stage(bare, "neurons", 0)[:2] == ("logits", None)


def test_the_stream_changes_only_where_something_is_added_to_it():
    config = random_model().config
    changes, stream = {}, None
    for stage in stages_of(config):
        if (site := stream_after(stage, config).replace("L1.in", "L0.out")) != stream:
            changes[stage.kind, stage.layer] = stream = site
    assert changes == {
        ("id", None): "embed.token",
        ("position", None): "L0.in",
        ("attn-add", 0): "L0.mid",
        ("mlp-add", 0): "L0.out",
        ("attn-add", 1): "L1.mid",
        ("mlp-add", 1): "L1.out",
        ("probs", None): "logits",
    }


def test_each_stage_gives_its_shapes_and_its_own_parameters():
    lm = random_model(copy_head=True)
    stream, head, square, words, hidden = (9, 12), (2, 9, 6), (2, 9, 9), (9, 155), (9, 10)
    expected = {  # inputs, output, parameters
        "id": ([], (9,), 0),
        "embed": ([(9,)], stream, 155 * 12),
        "position": ([stream, stream], stream, 64 * 12),
        **dict.fromkeys(("attn-norm", "mlp-norm", "final-norm"), ([stream], stream, 24)),
        **dict.fromkeys("qkv", ([stream], head, 12 * 12 + 12)),
        "scores": ([head, head], square, 0),
        **dict.fromkeys(("mask", "softmax"), ([square], square, 0)),
        "values": ([square, head], head, 0),
        "attn-out": ([head], stream, 12 * 12 + 12),
        **dict.fromkeys(("attn-add", "mlp-add"), ([stream, stream], stream, 0)),
        "mlp-up": ([stream], hidden, 12 * 10 + 10),
        "neurons": ([hidden], hidden, 0),
        "mlp-down": ([hidden], stream, 10 * 12 + 12),
        "logits": ([stream], words, 155 * 12),
        "copy-scores": ([(1, 9, 32), (1, 9, 32)], (1, 9, 9), 2 * (12 * 32 + 32)),
        "copy-softmax": ([(1, 9, 9)], (1, 9, 9), 0),
        "copy-gate": ([stream], (9, 1), 13),
        "probs": ([words, words], words, 0),
    }
    for stage in stages_of(lm.config):
        shown = Walk(lm, lm.encode(PROMPT)[:9], 4, stage.layer or 0).working(stage, 1)
        shapes = [vector.shape for vector in shown.inputs]
        assert (shapes, shown.output.shape, shown.parameters) == expected[stage.kind], stage.kind


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("at", [2, 30])
def test_every_number_of_every_stage_is_its_sum_and_the_models_own(shape, at):
    lm, ids = random_model(**SHAPES[shape]), list(range(10, 50))
    seen, walk = lm.activations(ids), Walk(lm, ids, at, 1)
    for stage in stages_of(lm.config):
        if stage.layer == 0:
            continue
        shown = walk.working(stage, 1, key=1)
        values = shown.output.values.tolist()
        for index in range(0, len(values), 1 + len(values) // 13):
            result = shown.arithmetic(index).result
            assert result == pytest.approx(values[index], rel=1e-3, abs=1e-4), stage.kind
        if stage.kind in ("scores", "values"):
            own = seen["L1.attn.k" if stage.kind == "scores" else "L1.attn.v"][1, 1]
            torch.testing.assert_close(shown.inputs[1].values, own, atol=1e-4, rtol=1e-4)
        if stage.kind == "id":
            assert values == [10 + at]
        elif "scores" not in stage.kind:
            own = seen[stage.site].softmax(-1) if stage.kind == "probs" else seen[stage.site]
            own = own[-1] if own.ndim == 3 else own
            rows = own[: at + 1][-24:, : len(values)]
            torch.testing.assert_close(shown.output.rows, rows, atol=1e-4, rtol=1e-3)


def test_relu_lets_all_of_a_match_through_or_none_and_never_minus_zero():
    lm = random_model(activation="relu")
    stage = find_stage(stages_of(lm.config), "neurons", 0)
    shown = Walk(lm, lm.encode(PROMPT), 5, 0).working(stage, 0)
    terms = [shown.arithmetic(index).terms()[0] for index in range(10)]
    assert {(term.factors[0] > 0, str(term.factors[1])) for term in terms} == {
        (True, "1.0"),
        (False, "0.0"),
    }


def test_a_long_sum_keeps_its_largest_terms_and_gathers_the_rest():
    left, right = torch.tensor([1.0, -5, 2, 3, 1]), torch.tensor([1.0, 2, 1, 2, -4])
    sum_ = Arithmetic("", "abcde".__getitem__, left, right, bias=0.5)
    assert sum_.total == -4.5
    assert [term.value for term in sum_.terms(6)] == [1, -10, 2, 6, -4, 0.5]
    largest, second, rest, bias = sum_.terms(4)
    assert (largest, second) == (("b", (-5, 2), -10), ("d", (3, 2), 6))
    assert (rest.value, bias.value) == (-1, 0.5) and "3" in rest.label


@pytest.mark.parametrize("shape", SHAPES)
def test_the_source_shown_for_a_stage_is_run_by_that_model_and_does_that_stage(shape):
    lm, executed = random_model(**SHAPES[shape]), set()

    def note(frame, event, _):
        module = frame.f_globals["__name__"]
        if module.startswith("core."):
            executed.add((module.replace(".", "/") + ".py", frame.f_lineno))
            return note

    earlier = sys.gettrace()
    sys.settrace(note)
    try:
        assert lm.trace(PROMPT).probs is not None and lm.task.tokenizer.find("qty")
    finally:
        sys.settrace(earlier)
    config = lm.config
    does = {
        "embed": "token_embedding",
        "position": "position_embedding",
        "attn-norm": "attention_norm",
        **dict.fromkeys("qkv", "qkv"),
        **dict.fromkeys(("turn-q", "turn-k"), "cos"),
        **dict.fromkeys(("scores", "copy-scores"), "@ k"),
        "mask": "-math.inf",
        **dict.fromkeys(("softmax", "copy-softmax"), "scores.softmax"),
        "values": "@ v",
        "attn-out": "self.out(",
        **dict.fromkeys(("attn-add", "mlp-add"), " + " if config.residual else "change"),
        "mlp-norm": "mlp_norm",
        "mlp-up": "mlp_up",
        "mlp-linear": "mlp_linear",
        "neurons": " * " if config.mlp == "gated" else "ACTIVATIONS",
        "mlp-down": "mlp_down",
        "final-norm": "final_norm",
        "logits": "unembed",
        "copy-gate": "sigmoid",
        "probs": "1 - gate" if config.copy_head else "logits.softmax",
    }
    for stage in stages_of(config)[1:]:
        lines = source_lines(stage.kind, config)
        assert {line[:2] for line in lines} <= executed, stage.kind
        assert len(lines) <= 3 and any(does[stage.kind] in line.text for line in lines), stage.kind


def test_only_the_numbers_that_are_switched_off_are_said_to_be():
    lm, said = random_model().without("0.1").without("1.mlp.3").without("1.0.even"), set()
    for stage in stages_of(lm.config):
        walk = Walk(lm, lm.encode(PROMPT), 5, stage.layer or 0)
        for head in (0, 1):
            shown = walk.working(stage, head)
            for index in range(min(4, len(shown.output.values))):
                if any("switched off" in step for step, _ in shown.arithmetic(index).then):
                    said.add((stage.kind, stage.layer, head if stage.by_head else None, index))
    assert said == {
        *(("values", 0, 1, index) for index in range(4)),
        *(("mask", 1, 0, index) for index in range(4)),
        ("neurons", 1, None, 3),
    }
