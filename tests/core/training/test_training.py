import json
import random
import shutil
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import core
from core.data.batches import windows
from core.data.counted_text import CountedText
from core.errors import TinySQLError
from core.runs.folder import Control, RunFolder
from core.runs.metrics import MAX_POINTS, MetricsReader
from core.runs.start import begin
from core.settings import Settings
from core.stages.pretrain import HANDOVER_STEPS
from core.tasks.sql.truth import SQLTruth as Truth
from core.training import recipes
from tests.helpers import resume, same_weights, train


def logged(run, kind):
    points = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [point["step"] for point in points if point["kind"] == kind]


def test_a_run_learns_the_grammar(run):
    record, scores = (
        RunFolder(run).read_record(),
        MetricsReader(run / "metrics.jsonl").read().scores,
    )
    assert (
        scores[0]["val_loss"] > record.bigram_loss > scores[-1]["val_loss"] > record.floor - 0.005
    )
    assert scores[-1]["kl"] < 0.03 and scores[-1]["executes"][0] >= 45
    assert core.evaluate(core.load(run)).model.scores.shares["executes"].passed >= 490
    assert sorted(path.name for path in run.glob("*.safetensors")) == []


@pytest.mark.parametrize("options", [{"dropout": 0.1}, {"recipe": "classic", "batch": 4}])
def test_one_seed_gives_one_model_however_closely_it_is_watched(few_queries, options):
    options = {"source": few_queries, "steps": 6, **options}
    plain = train("plain", **options, snapshots=2)
    assert same_weights(
        plain, train("close", **options, sample_every=1, snapshots=6, eval_batches=1)
    )
    assert same_weights(plain, train("slow", **options, control=Control(pace=200)))
    assert not same_weights(plain, train("other", **options, seed=1))


def test_the_weights_owe_nothing_to_the_truth(few_queries, monkeypatch):
    honest, true_next = train("honest", source=few_queries), Truth.next
    monkeypatch.setattr(
        Truth, "next", lambda *a: (p := true_next(*a)) and dict.fromkeys(p, 1 / len(p))
    )
    assert same_weights(honest, train("misled", source=few_queries))


@pytest.mark.parametrize("kind", ["queries", "classic", "text"])
def test_a_resumed_run_equals_an_uninterrupted_one(kind, few_queries, verse):
    options = {
        "queries": {"source": few_queries, "copy_head": True},
        "classic": {"source": few_queries, "recipe": "classic", "batch": 4},
        "text": {"source": verse, "dropout": 0.2, "context": 8},
    }[kind]
    broken = train("broken", stop_at=5, **options)
    assert RunFolder(broken).read_status().state == "stopped" and core.load(broken).step == 5
    assert resume(broken) == "finished"
    assert same_weights(broken, train("whole", **options))
    assert logged(broken, "step") == list(range(1, 13))
    assert logged(broken, "score") == logged(Path("whole"), "score")


def test_counted_text_spreads_a_target_as_the_training_text_does():
    ids = np.frombuffer(b"the then they then them", np.uint8)
    unseen = np.frombuffer(b"xthen?xyz", np.uint8)
    batch = windows(unseen, [0, 1], 7)
    blended = CountedText(ids, 256).blend(batch, 0.5)
    found = defaultdict(Counter)
    for place, target, weight in zip(blended.places, blended.targets, blended.weights, strict=True):
        found[int(place)][chr(target)] += float(weight)
    after_the = pytest.approx({"n": 0.5 + 0.2, " ": 0.1, "y": 0.1, "m": 0.1})
    assert found.pop(3) == after_the and found.pop(7 + 2) == after_the
    assert found.pop(4) == {"?": 0.5, " ": 0.5} == found.pop(7 + 3)  # after "hen"
    assert len(found) == 10 and all(found[at] == {chr(batch.targets[at]): 1} for at in found)


@pytest.mark.parametrize("context", [1, 2, 8])
def test_the_loss_logged_for_text_is_against_the_real_characters(verse, context, monkeypatch):
    monkeypatch.setattr(recipes, "quickest_dtype", lambda _: torch.float32)
    settings = Settings(verse, size="nano", context=context)
    trainer = begin(settings).trainer(torch.device("cpu"))
    batch = trainer.next_batch()
    real = F.cross_entropy(trainer.model(batch.ids).flatten(0, 1), batch.targets)
    assert trainer.advance().loss == pytest.approx(real.item())
    late = trainer.objective.batch(trainer.model, HANDOVER_STEPS, random.Random(0))
    assert batch.counted and not late.counted


def test_a_new_run_never_overwrites_an_old_one(run, few_queries):
    shutil.copytree(run, "old")
    with pytest.raises(TinySQLError, match="already holds a run"):
        train("old", source=few_queries)
    with pytest.raises(TinySQLError, match="already finished"):
        resume("old")
    assert [RunFolder.reserve("tiny").path.name for _ in range(2)] == ["tiny", "tiny-2"]


def step_line(step, loss=1):
    rest = {"lr": 1, "grad_norm": 1, "layer_grad_norms": [1] * 3, "tokens": 1, "seconds": 1}
    return json.dumps({"kind": "step", "step": step, "loss": loss} | rest) + "\n"


def test_a_half_written_line_waits_for_its_end_and_a_damaged_one_is_passed_over():
    path = Path("metrics.jsonl")
    path.write_text(step_line(1, 2) + step_line(2, "x") + step_line(3)[:20])
    reader = MetricsReader(path)
    assert reader.read().step == 1
    with path.open("a") as file:
        file.write(step_line(3)[20:])
    assert [point["loss"] for point in reader.read().steps] == [2, 1]


def test_a_long_run_is_thinned_but_keeps_its_ends():
    Path("metrics.jsonl").write_text("".join(map(step_line, range(1, 50_001))))
    steps = [point["step"] for point in MetricsReader(Path("metrics.jsonl")).read().steps]
    assert MAX_POINTS // 2 <= len(steps) <= MAX_POINTS + 1
    assert steps == sorted(set(steps)) and (steps[0], steps[-1]) == (1, 50_000)
