"""DPO: its loss, its judge, its optimum, and files of preferences."""

import itertools
import json
import math
import random
from pathlib import Path

import pytest
import torch

import core
from core.data.corpus import Example
from core.errors import TinySQLError
from core.evaluation import budget
from core.model.sites import UNTOUCHED
from core.runs.folder import RunFolder
from core.runs.metrics import MetricsReader
from core.runs.start import begin
from core.settings import Settings
from core.stages.prefer import FIRST_WINS, Prefer, dpo_loss
from core.training.samples import Samples
from tests.core.stages.toy import STOP, plain_log_prob, random_model, toy_stage
from tests.helpers import controller_on, lines, resume, same_weights, screen_of, showing, train
from tinysql_tui.panes.training.step_history import StepState

COLUMNS = ["region", "product", "segment", "channel"]
QUERIES = [
    {
        "prompt": f"SELECT {column} , {function} ( qty )",
        "chosen": f"FROM sales GROUP BY {column} LIMIT 5 ;",
        "rejected": f"FROM sales GROUP BY {column}",
    }
    for column in COLUMNS[:3]
    for function in ("SUM", "AVG", "MAX", "MIN")
]


@pytest.fixture(autouse=True)
def few_samples(monkeypatch):
    few = budget.USUAL._replace(surveyed=(300, 512), judged_samples=(32, 32))
    monkeypatch.setattr(budget, "USUAL", few)


def prefer(path, base, judge, **settings):
    usual = {"size": "tiny", "steps": 4, "batch": 4, "start": str(base), "prefer": judge}
    return train(path, **usual | settings)


def said(role, text):
    return {"role": role, "content": text}


def test_the_loss_of_a_pair_is_the_papers():
    model, base = random_model(0), random_model(1)
    pairs = [((2, STOP), (0, 0)), ((STOP,), (2, 2))]

    def ratio(answer):
        return (plain_log_prob(model, (0,), answer) - plain_log_prob(base, (0,), answer)).item()

    by_hand = [math.log1p(math.exp(-0.3 * (ratio(won) - ratio(lost)))) for won, lost in pairs]
    examples = [Example((0, *answer), 1) for pair in pairs for answer in pair]
    samples = Samples.of(examples, model, [FIRST_WINS] * 2)
    loss, _ = toy_stage(Prefer, base, [(0,)], 0.3, 2).loss(model, samples, UNTOUCHED)
    assert loss.item() == pytest.approx(sum(by_hand) / 2, abs=1e-5)


def test_the_push_on_screen_is_the_gradient():
    stage = toy_stage(Prefer, base := random_model(1), [(0,), (0, 2)], 0.5, 4)
    samples = stage.batch(base, 1, random.Random(0))
    ratios = torch.randn(8, requires_grad=True)
    dpo_loss(0.5 * ratios, samples.verdicts).backward()
    push = stage.weigh(samples, ratios.detach())["push"]
    assert torch.allclose(push, -ratios.grad * 12 / 0.5, atol=1e-5)  # twelve contests


def test_the_samples_are_the_base_models_and_the_judge_is_as_noisy_as_stated():
    stage = toy_stage(Prefer, base := random_model(1), [(0,)], 0.5, 400)
    samples = stage.batch(random_model(7), 1, random.Random(0))
    earns = torch.tensor([2 in ids[1:] for ids, _ in samples.examples])
    answers = [answer for answer in itertools.product((0, 2), range(3)) if 2 in answer]
    chance = sum(plain_log_prob(base, (0,), answer).exp() for answer in answers)
    assert earns.float().mean() == pytest.approx(chance.item(), abs=0.07)
    (won,) = samples.verdicts
    assert (won + won.T).equal(1 - torch.eye(400))
    assert won[earns][:, ~earns].mean() == pytest.approx(1 / (1 + math.exp(-1)), abs=0.015)


def test_training_reaches_a_reward_runs_optimum(run, lm):
    def rate(model):
        written = model.generate("", 2000, sampling=core.Sampling(1.0))
        return sum("LIMIT" in text for text in written) / 2000

    lifted = (before := rate(lm)) * math.exp(1 / 0.7)
    tuned = prefer("run", run, "contains:LIMIT", beta=0.7, steps=80, batch=None)
    assert rate(core.load(tuned)) == pytest.approx(lifted / (lifted + 1 - before), abs=0.07)
    assert "is best" in screen_of(controller_on(tuned))


@pytest.mark.parametrize("judge", ["contains:LIMIT", "pairs.jsonl"])
def test_it_resumes_to_the_same_weights_and_every_phase_is_shown(judge, run):
    lines("pairs.jsonl", QUERIES)
    whole, halted = prefer("whole", run, judge), prefer("halted", run, judge, stop_at=2)
    controller = showing(controller_on(halted), "step")
    for phase, words in (("batch", "wins"), ("loss", "This answer w"), ("result", "push")):
        controller.subject = StepState.put(controller.subject, phase=phase)
        assert words in screen_of(controller, (100, 30))
    Path("pairs.jsonl").unlink()
    assert resume(halted) == "finished" and same_weights(whole, halted)


def test_a_file_teaches_its_preference_on_prompts_that_were_not_in_it(run, lm):
    tuned = core.load(prefer("run", run, lines("pairs.jsonl", QUERIES), steps=30))
    prompt, limit = "SELECT region , COUNT ( * ) FROM sales GROUP BY region", lm.token_id("LIMIT")
    assert tuned.next_probs(prompt)[limit] > 2 * lm.next_probs(prompt)[limit]
    first, *_, last = MetricsReader(RunFolder(Path("run")).metrics).read().scores
    assert first["dpo_loss"] == pytest.approx(math.log(2)) and last["dpo_loss"] < 0.6
    assert "In 1 of 1 unseen pairs" in screen_of(controller_on("run"))


@pytest.mark.parametrize(
    "layout",
    [
        lambda q: {"prompt": q, "chosen": " on the mat", "rejected": " that"},
        lambda q: {"chosen": f"{q} on the mat", "rejected": f"{q} that"},
        lambda q: {
            "prompt": [said("user", q)],
            "chosen": [said("assistant", "on the mat")],
            "rejected": [said("assistant", "that")],
        },
        lambda q: {
            "prompt": q,
            "chosen": [said("user", q), said("assistant", "on the mat")],
            "rejected": [said("user", q), said("assistant", "that")],
        },
    ],
)
def test_each_of_trls_layouts_gives_the_same_pairs_for_an_open_model(layout, gpt2_folder):
    questions = ["the cat sat", "the café sat", "a cat"]
    name = lines("pairs.jsonl", list(map(layout, questions)))
    stage = begin(Settings(start=str(gpt2_folder), prefer=name, lora=2))
    examples = [*stage.dataset.extras["seen"], *stage.dataset.extras["unseen"]]
    decode = stage.lm.tokenizer.decode
    found = [(decode(ids[:first]), decode(ids[first:])) for ids, first in examples]
    assert [answer for _, answer in found] == [" on the mat<|endoftext|>", " that<|endoftext|>"] * 3
    assert {prompt for prompt, _ in found} == {f"Question: {one}\nAnswer:" for one in questions}


def test_lora_on_an_open_model_learns_from_a_table(gpt2_folder):
    rows = [f"the cat sat {n},on the mat,was that" for n in range(30)]
    Path("pairs.csv").write_text("\n".join(["Prompt,Chosen,Rejected", *rows]))
    tuned = prefer("run", gpt2_folder, "pairs.csv", lora=2, steps=10)
    last = MetricsReader(RunFolder(tuned).metrics).read().scores[-1]
    assert core.load(tuned).adapter_base and last["preferred"] == [3, 3]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"prompt": "SELECT", "chosen": "region"}, "“rejected” is missing or empty"),
        ({"prompt": "SELECT", "chosen": "qty", "rejected": "qty"}, "are the same"),
        ({"prompt": "SELECT", "chosen": {"a": 1}, "rejected": "qty"}, "“chosen” is not text"),
        ({"prompt": "SELECT", "chosen": "zebra", "rejected": "qty"}, "zebra is not in"),
        (
            {"chosen": [said("user", "a")], "rejected": [said("user", "b")], "prompt": "a"},
            "its conversation has no answer",
        ),
    ],
)
def test_a_bad_pair_is_named_by_its_line(row, cause, run):
    Path("pairs.jsonl").write_text("\n".join(map(json.dumps, [*QUERIES[:2], row, QUERIES[3]])))
    with pytest.raises(TinySQLError, match=f"pairs.jsonl, line 3: .*{cause}"):
        prefer("run", run, "pairs.jsonl")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--prefer", "runs"], "name one with --from"),
        (["--from", "x", "--prefer", "nowhere.jsonl"], "there is no file"),
        (["--from", "x", "--prefer", "runs", "--beta", 0], "above 0"),
        (["--from", "x", "--prefer", "runs", "--reward", "runs"], "--reward does not go with"),
    ],
)
def test_flags_that_cannot_work_are_refused(flags, cause, refused):
    Path("x").touch()
    assert cause in refused("train", *flags)


def test_a_line_that_lacks_its_closing_brace_is_the_one_named(run):
    rows = list(map(json.dumps, QUERIES))
    Path("pairs.jsonl").write_text("\n".join([*rows[:2], rows[2][:-1], *rows[3:]]))
    with pytest.raises(TinySQLError, match="line 3 is not JSON"):
        prefer("run", run, "pairs.jsonl")
