"""Learning from a reward: the gradient, the rewards, the measures, and the run."""

import itertools
import json
import math
import random
import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import core
from core.data.corpus import Example
from core.errors import TinySQLError
from core.evaluation import budget, sampled
from core.evaluation.sampled import pass_at
from core.model.config import ModelConfig
from core.model.sites import UNTOUCHED
from core.model.transformer import Transformer
from core.runs.folder import RunFolder
from core.runs.next_step import next_step
from core.runs.start import begin
from core.settings import Settings
from core.stages.reward import Reward, best_reward, hacking
from core.tasks.loading import load_dataset
from core.tasks.rewards import Marker
from core.tasks.source import Source
from core.tasks.sql.database import Database
from core.training.recipes import set_precision
from core.training.samples import Prompts, Samples
from tests.core.stages.toy import STOP, plain_log_prob, plan_with, random_model, toy_stage
from tests.helpers import (
    controller_on,
    driving,
    inside,
    lines,
    resume,
    same_weights,
    screen_of,
    showing,
    train,
)
from tinysql_tui.panes import view_of
from tinysql_tui.panes.training.step_history import StepState

# After the prompt (0,), with three tokens and room for two.
ANSWERS = [(STOP,), *itertools.product((0, 2), range(3))]


@pytest.fixture(autouse=True)
def few_tries(monkeypatch):
    few = budget.USUAL._replace(surveyed=(300, 512), judged_samples=(32, 32))
    monkeypatch.setattr(budget, "USUAL", few)


def reward_run(path, first, reward, **settings):
    usual = {"size": "tiny", "steps": 4, "batch": 4, "start": str(first), "reward": reward}
    return train(path, **usual | settings)


@pytest.mark.parametrize("beta", [0, 0.7])
def test_the_mean_gradient_is_the_exact_one(beta):
    model, first = random_model(0), random_model(1)
    ours, theirs = (
        torch.stack([plain_log_prob(one, (0,), answer) for answer in ANSWERS])
        for one in (model, first)
    )
    assert ours.exp().sum().item() == pytest.approx(1)
    rewards = torch.tensor([float(2 in answer) for answer in ANSWERS])
    value = (ours.exp() * (rewards - beta * (ours - theirs.detach()))).sum()
    exact = torch.cat([g.flatten() for g in torch.autograd.grad(value, model.parameters())])

    objective, chances = toy_stage(Reward, first, [(0,)], beta, 2), ours.detach().exp()
    for pair in itertools.product(range(len(ANSWERS)), repeat=2):
        examples = [Example((0, *ANSWERS[at]), 1) for at in pair]
        samples = Samples.of(examples, model, objective.rewards(examples))
        loss, _ = objective.loss(model, samples, UNTOUCHED)
        (chances[list(pair)].prod() * loss).backward()
    mean = torch.cat([weight.grad.flatten() for weight in model.parameters()])
    # Each try is part of its own group's mean, which takes 1 / group off the gradient's length.
    assert exact.norm() > 0.1 and torch.allclose(mean, -exact / 2, atol=1e-5)


@pytest.mark.parametrize("shape", [{}, {"copy_head": True, "positions": "rotary"}])
def test_tries_are_drawn_from_the_model_and_scored_as_it_would(shape):
    model, prompts = random_model(2, **shape), [(0,), (0, 2, 2), (2, 0, 0, 2)]
    objective = toy_stage(Reward, model, prompts, 0, 3000)
    tries = objective.batch(model, 1, random.Random(0))
    exact = {
        one: plain_log_prob(model, one.ids[: one.first], one.ids[one.first :])
        for one in set(tries.examples)
    }
    assert torch.allclose(
        tries.answer_log_probs(model),
        torch.stack([exact[one] for one in tries.examples]),
        atol=1e-4,
    )
    for start in range(0, 9000, 3000):
        counts = Counter(tries.examples[start : start + 3000])
        assert len({one.ids[: one.first] for one in counts}) == 1
        assert all(abs(n / 3000 - exact[one].exp()) < 0.035 for one, n in counts.items())


@pytest.mark.parametrize("in_turn", [True, False])
def test_every_prompt_is_as_likely_as_any_other(in_turn):
    plan = SimpleNamespace(batch=5, group=1, prompts_in_turn=in_turn)
    prompts, rng = Prompts([(at,) for at in range(7)], [], 1), random.Random(0)
    model = Transformer(ModelConfig(7, 2, 1, 1, 2, 2))
    for weight in model.parameters():
        torch.nn.init.zeros_(weight)
    counts = Counter(
        one.ids[:1] for step in range(4000) for one in prompts.sample(model, step, plan, rng)
    )
    assert all(abs(counts[(at,)] / 20_000 - 1 / 7) < 0.02 for at in range(7))


def test_the_best_reward_and_the_chance_within_k_tries():
    assert best_reward([1.0] * 29 + [0.0] * 71, 1) == pytest.approx(0.526, abs=1e-3)
    assert best_reward([1.0] * 29 + [0.0] * 71, 0.5) == pytest.approx(0.751, abs=1e-3)
    assert best_reward([1.0, 0.0], 0) == best_reward([1.0, 0.0], 1e-9) == 1
    picks = list(itertools.combinations([1, 1, 0, 0, 0, 0, 0], 3))
    assert pass_at(3, 7, 2) == pytest.approx(sum(map(any, picks)) / len(picks))


def test_training_reaches_the_closed_form(run):
    def rate(lm):
        samples = lm.generate("", 3000, sampling=core.Sampling(1.0), seed=5)
        return sum("GROUP" in text for text in samples) / 3000

    path = reward_run("run", run, "contains:GROUP", steps=50, batch=12, beta=0.5, lr=4e-4)
    lifted = (first := rate(core.load(run))) * math.exp(2)
    assert rate(core.load(path)) == pytest.approx(lifted / (lifted + 1 - first), abs=0.04)
    assert RunFolder(path).read_record().optimum == pytest.approx(rate(core.load(path)), abs=0.08)


@pytest.fixture
def marker():
    with closing(sqlite3.connect("t.db")) as db:
        db.executescript("CREATE TABLE t (n); INSERT INTO t VALUES (1), (2)")
    answers = ["SELECT n FROM t", "SELECT n FROM t WHERE n > 2", "SELECT n + 1 FROM t", "DROP t"]
    pairs = [{"question": f"q {a} {b}", "answer": answers[a]} for a in range(4) for b in range(30)]
    return Marker(load_dataset(Source(pairs=lines("p.jsonl", pairs), db="t.db"), 64))


def a_try(marker, kind, sql):
    tokenizer = marker.task.tokenizer
    prompt = next(ids for ids in marker.seen if f"q {kind} " in tokenizer.decode(ids))
    return Example((*prompt, *map(tokenizer.find, sql.split()), tokenizer.stop), len(prompt))


@pytest.mark.parametrize(
    ("kind", "sql", "earns"),
    [
        (0, "SELECT n FROM t", {"right-rows", "runs", "exact"}),
        (0, "SELECT n FROM t WHERE n", {"right-rows", "runs", "contains:WHERE"}),
        (0, "SELECT n + 1 FROM t", {"runs"}),
        (0, "SELECT n FROM", set()),
        (0, "DROP t", set()),
        (1, "SELECT n FROM t WHERE n > 2", {"exact", "contains:WHERE"}),  # it finds nothing
        (3, "DROP t", {"exact"}),
    ],
)
def test_what_earns_each_reward(marker, kind, sql, earns):
    one, names = a_try(marker, kind, sql), ("right-rows", "runs", "exact", "contains:WHERE")
    assert {name for name in names if marker.rewards(name, [one]) == [1]} == earns
    assert marker.rewards("contains:q", [one]) == [0]  # that is in the question


def test_each_different_query_runs_once(marker, monkeypatch):
    ran, run_all = [], Database.run_all

    def noting(database, queries, *limits):
        ran.extend(dict.fromkeys(queries))
        return run_all(database, queries, *limits)

    monkeypatch.setattr(Database, "run_all", noting)
    for _ in range(2):
        marker.rewards("right-rows", [a_try(marker, 0, "SELECT 1")] * 3)
    assert sorted(ran) == ["SELECT 1", "SELECT n FROM t"]


def test_training_is_handed_no_answers(asked):
    start = begin(Settings(start=str(core_snapshot(asked, 1)), reward="contains:name"))
    prompts, tokenizer = start.prompts, start.dataset.task.tokenizer
    assert all(tokenizer.answer_at(ids) == len(ids) for ids in prompts.ids)
    unseen = {ids[: tokenizer.answer_at(ids)] for ids in start.dataset.corpus.val}
    assert len(prompts.ids) > 100 and not unseen & set(prompts.ids)


def core_snapshot(run, which):
    return RunFolder(run).snapshot(core.snapshots(run)[which])


@pytest.mark.parametrize(
    ("first", "reward", "more"),
    [
        ("run", "contains:GROUP", {}),
        ("run", "contains:GROUP", {"lora": 2}),
        ("text_run", "contains:ca", {}),
        ("gpt2_folder", "contains:a", {"lora": 2, "batch": 1}),
    ],
)
def test_it_resumes_to_the_same_bits(request, first, reward, more):
    first = request.getfixturevalue(first)
    whole = reward_run("whole", first, reward, **more)
    reward_run("cut", first, reward, stop_at=2, **more)
    assert resume("cut") == "finished" and same_weights(whole, "cut")
    before, after = (core.load(whole, step).next_probs("") for step in (0, 4))
    assert torch.allclose(before, core.load(first).next_probs(""), atol=1e-6)
    assert not torch.equal(before, after)
    assert 0 < core.evaluate(core.load(whole), 10).to_json()["reward"] <= 1


def test_a_frozen_matrix_is_stored_once_where_training_is_in_float32(monkeypatch):
    model = random_model(0).requires_grad_(False).train()
    names = set(model.state_dict())
    monkeypatch.setattr("core.training.recipes.quickest_dtype", lambda _: torch.float32)
    set_precision(model, plan_with())
    model(torch.tensor([[0]]))
    assert set(model.state_dict()) == names


def test_a_python_reward_opens_anywhere_and_resumes_only_from_python(run, refused, cli):
    calls = []

    def short(prompt, answer):
        calls.append(prompt)
        if len(calls) == stop_at:
            raise KeyboardInterrupt
        return -len(answer) / 50

    settings, stop_at = {"start": run, "reward": short, "steps": 3, "batch": 2, "threads": 1}, 0
    core.train("whole", **settings)
    stop_at, calls[:] = 300 + 32 + 20, []
    with pytest.raises(KeyboardInterrupt):
        core.train("cut", **settings)
    assert "core.train" in refused("train", "--resume", "--checkpoint", "cut")
    assert json.loads(cli("eval", "--checkpoint", "cut", "--json", "--n", 5))["reward"] is None
    assert "Python function" in inside(screen_of(showing(controller_on("whole"), "step")))

    def long(prompt, answer):
        return len(answer) / 50

    long.__name__ = "short"
    with pytest.raises(TinySQLError, match=r"keeps its reward function, which gave -"):
        core.train("cut", resume=True, reward=long)
    core.train("cut", resume=True, reward=short)
    assert same_weights("whole", "cut") and set(calls) == {""}
    with pytest.raises(TinySQLError, match="must be a number"):
        core.train("bad", start=run, reward=lambda *_: "1")
    with pytest.raises(TinySQLError, match="takes two texts"):
        core.train("bad", start=run, reward=lambda answer: 1)


@pytest.mark.parametrize(
    ("first", "flags", "message"),
    [
        (None, "--reward runs", "name one with --from"),
        ("run", "--beta 1", "--beta goes with --reward"),
        ("run", "--reward rnus", "Did you mean runs?"),
        ("run", "--reward contains:", "needs some text"),
        ("run", "--reward runs --beta -1", "--beta must be"),
        ("run", "--reward runs --beta nan", "--beta must be"),
        ("run", "--reward runs --group 1", "2 or more"),
        ("run", "--reward runs --replay 0.1", "--replay does not go with --reward"),
        ("run", "--reward right-rows", "is asked none"),
        ("run", "--reward contains:JOIN", "none of the base model's 300 samples"),
        ("run", "--reward contains:S", "earn the same reward"),
        ("run", "--reward python:os.system", "no file holds code"),
        ("run", "--reward exact --task modular", "Fine-tune it on the data first"),
        ("text_run", "--reward runs", "nothing to run"),
    ],
)
def test_a_reward_that_cannot_teach_is_refused(request, refused, first, flags, message):
    start = ["--from", request.getfixturevalue(first)] if first else []
    assert message in refused("train", *start, *flags.split())
    assert not list(Path().glob("checkpoints/*"))


def test_eval_gives_the_chance_at_the_first_try_and_within_sixteen(asked):
    lm = core.load(core_snapshot(asked, 1))
    lm = replace(lm, task=replace(lm.task, database=None))  # so that only the exact answer is right
    lm = replace(lm, read_data=partial(replace, lm.dataset(), task=lm.task))
    records, chances = lm.dataset().corpus.val, []
    for ids in records:
        start = lm.task.tokenizer.answer_at(ids)
        chances.append(plain_log_prob(lm.model, ids[:start], ids[start:]).exp().item())
    found = core.evaluate(lm).to_json()
    assert 0.05 < found["pass_at_1"] < found["pass_at_16"] - 0.05
    assert found["pass_at_1"] == pytest.approx(sum(chances) / len(chances), abs=0.06)
    within = [1 - (1 - chance) ** 16 for chance in chances]
    assert found["pass_at_16"] == pytest.approx(sum(within) / len(within), abs=0.15)


def test_the_step_on_screen_is_the_one_that_the_trainer_takes(asked):
    path = reward_run("run", core_snapshot(asked, 1), "right-rows", steps=1, batch=6, beta=0.1)
    step, after = next_step(core.load(path, 0), RunFolder(path)), core.load(path)
    assert step.exact and len(step.groups) == 6
    for group in step.groups:
        mean = sum(one.numbers["reward"] * one.times for one in group.answers) / 8
        assert [one.push for one in group.answers] == pytest.approx(
            [one.numbers["reward"] - mean for one in group.answers], abs=1e-5
        )
    group = next(group for group in step.groups if group.teaches)
    best, tokenizer = group.answers[0], after.task.tokenizer
    prompt = tokenizer.question(group.prompt.removesuffix(" →"), "pets")
    answer = [
        *after.encode(f"{tokenizer.decode(prompt)} {best.text}")[len(prompt) :],
        tokenizer.stop,
    ]
    for model, shown in ((core.load(path, 0).model, best.before), (after.model, best.after)):
        assert plain_log_prob(model, prompt, answer).exp().item() == pytest.approx(shown, rel=1e-3)

    controller = showing(controller_on(path), "step")
    controller.subject = controller.subject.at_snapshot(0)
    assert "No right answer is shown" in inside(screen_of(controller))
    phases = []
    for _ in range(5):
        state = controller.update()
        controller.subject = view_of(state.subject).down(state, 1)
        phases.append(StepState.of(controller.subject).phase)
        assert "went wrong" not in screen_of(controller)
    assert phases == ["loss", "backward", "update", "result", "history"]


def test_a_group_that_scores_alike_has_nothing_to_learn(run):
    path = reward_run("run", run, "contains:region", steps=1, batch=16, group=2)
    controller = showing(controller_on(path), "step")
    groups = view_of(controller.subject).numbers(controller.update())["groups"]
    said = set()
    for at, group in enumerate(groups):
        controller.subject = StepState.put(controller.subject, in_batch=(at, 0))
        alike = len({one["reward"] for one in group["tries"]}) == 1
        said.add((alike, "nothing to learn" in inside(screen_of(controller))))
    assert said == {(True, True), (False, False)}


def test_hacking_is_told_from_luck_and_from_learning():
    def scores(reward, right):
        return [
            {"reward": 0.5, "first_try": [100, 250]},
            {"reward": reward, "first_try": [right, 250]},
        ]

    assert hacking(scores(0.9, 50))
    assert not any(hacking(scores(*end)) for end in ((0.9, 90), (0.9, 150), (0.5, 50)))


def test_the_screen_of_a_hacked_run_says_so(run):
    path = reward_run("run", run, "contains:GROUP", steps=2)
    text = screen_of(controller_on(path))
    assert "no falling loss" in text and "is best" in text and "before any reward" in text
    log = path / "metrics.jsonl"
    *rest, last = map(json.loads, log.read_text().splitlines())
    log.write_text(
        "".join(json.dumps(p) + "\n" for p in [*rest, last | {"reward": 1, "executes": [8, 32]}])
    )
    assert "queries that run fell from" in inside(screen_of(controller_on(path)))


def test_a_progress_line_gives_the_scored_reward_beside_the_steps_own(run, cli):
    flags = "--reward", "contains:GROUP", "--steps", 1, "--batch", 2
    cli("train", "--from", run, "--checkpoint", "run", *flags)
    first, step = map(json.loads, Path("run/metrics.jsonl").read_text().splitlines()[:2])
    assert f"reward {step['reward']:.4f}  overall {first['reward']:.4f} at step 0" in cli.err


async def test_the_form_starts_a_reward_run(run, monkeypatch):
    started = []
    async with driving(run) as app:
        monkeypatch.setattr(type(app.controller), "new_run", lambda _, s, __: started.append(s))
        await app.app.main.action_command("reward")
        await app.until(
            lambda: (
                "β" in str(getattr(app.app.focused, "parent", None).children[0].content)
                if app.app.focused
                else False
            )
        )
        await app.press("1", "enter")
    assert started == [Settings(start=str(run), seed=1, reward="contains:GROUP", beta=1.0)]


def test_different_answers_are_counted_without_their_prompts(asked, monkeypatch):
    lm = core.load(asked)
    marker = Marker(lm.dataset())
    answer = (*lm.tokenizer.encode("Show name, age")[-1:], lm.tokenizer.stop)
    alike = [Example((*prompt, *answer), len(prompt)) for prompt in marker.unseen[:5]]
    monkeypatch.setattr(sampled, "samples_at", lambda *_, **__: alike)
    assert sampled.score_samples(lm, lm, marker, 5, False)[1]["different"] == (1, 5)
