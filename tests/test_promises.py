"""What a release stored keeps opening."""

import csv
import io
import json
import shutil
from pathlib import Path

import pytest
import torch

import core
from core.evaluation import losses
from core.tasks.grammar import Truth
from core.training import recipes
from tests.helpers import FIXTURES, PROMPT, controller_on, resume, screen_of, showing

FORMAT_1, FORMAT_2 = FIXTURES / "format-1", FIXTURES / "format-2"
PROJECTS = {project.name: project for project in sorted(FIXTURES.glob("format-*/project*"))}
# What each release gave for the runs that it stored, by project and run.
STORED = {
    f"{name}/{kind}": expected
    for name, project in PROJECTS.items()
    for kind, expected in json.loads((project / "expected.json").read_bytes()).items()
}
WITH_SAMPLES_RUN = ("folder", "database", "sql-database")


def test_a_stopped_run_of_the_built_in_grammar_opens_whole_and_resumes():
    run = shutil.copytree(FORMAT_1 / "run", "run")
    expected, lm = json.loads((FORMAT_1 / "expected.json").read_text()), core.load(run)
    assert lm.next_probs(PROMPT).tolist() == pytest.approx(expected, abs=1e-6)
    assert [core.load(run, step).step for step in core.snapshots(run)] == [0]
    assert "step 3/6" in screen_of(controller_on(run))
    assert resume(run) == "finished" and core.load(run).step == 6


@pytest.mark.parametrize("name", STORED)
def test_a_run_on_each_kind_of_corpus_opens_evaluates_and_resumes(name, monkeypatch):
    """The project's folder has moved, too, since these runs were stored."""
    (project, kind), stored = name.split("/"), STORED[name]
    run = shutil.copytree(PROJECTS[project], "renamed") / Path("checkpoints", kind)
    lm = core.load(run)
    assert lm.next_probs(stored["prompt"]).tolist() == pytest.approx(stored["next"], abs=1e-5)
    assert [core.load(run, step).step for step in core.snapshots(run)] == stored["snapshots"]
    assert f"step {stored['step']}/6" in screen_of(controller_on(run))
    monkeypatch.setattr(Truth, "floor", lambda *_: 0.0)  # these two are slow, and are not stored
    monkeypatch.setattr(losses, "KL_RECORDS", 5)
    report = core.evaluate(lm, 5)
    assert report.model.val_loss == pytest.approx(stored["val_loss"], abs=1e-4)
    assert report.to_json()["old_loss"] == pytest.approx(stored.get("old_loss"), abs=1e-4)
    assert report.to_json()["counts"]["executes"]["total"] == (5 if kind in WITH_SAMPLES_RUN else 0)
    if "resumed" in stored:
        monkeypatch.setattr(recipes, "quickest_dtype", lambda _: torch.float32)
        assert resume(run) == "finished"
        probs = core.load(run).next_probs(stored["prompt"]).tolist()
        assert probs == pytest.approx(stored["resumed"], abs=1e-4)


def test_a_run_on_pairs_keeps_the_tokens_that_it_was_trained_with():
    stored = STORED["project-1.1.0/pairs"]
    lm = core.load(FORMAT_1 / "project-1.1.0" / "checkpoints" / "pairs")
    assert lm.encode(stored["prompt"]) == stored["ids"]
    assert lm.answer(*stored["question"]) == stored["answer"]


def test_a_watched_run_replays_without_its_script():
    run = shutil.copytree(FORMAT_2 / "project-2.0.0" / "checkpoints" / "watched", "watched")
    lm = core.load(run)
    attention = lm.trace(lm.task.examples[0]).attention
    assert attention.shape[:2] == (2, 2) and torch.allclose(attention.sum(-1), torch.ones(1), 0.01)
    assert core.snapshots(run) == [0, 3]
    assert "L0 H0" in screen_of(showing(controller_on(run), "matrix"))


def test_answers_to_lessons_since_rewritten_are_marked_as_they_were(cli):
    Path("class").mkdir(), shutil.copy(FIXTURES / "answers-1.3.0.json", "class")
    (row,) = csv.DictReader(io.StringIO(cli("lessons", "--results", "class")))
    marks = [row[f"{stop} right"] for stop in ("basics 4", "forward 4", "cost 1")]
    assert marks == ["yes", "no", "yes"]
    assert (row["basics done"], row["basics 8 goal"]) == ("yes", "met")
