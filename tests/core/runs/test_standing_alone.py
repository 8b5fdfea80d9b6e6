"""A run needs nothing outside its folder, and what is handed round holds no data."""

import hashlib
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import core
from core.runs.planning import Sizes, plan_for
from core.runs.start import begin
from core.settings import Settings
from core.tasks.grammar import Truth
from core.tasks.source import Source
from tests.helpers import (
    FIXTURES,
    VERSE,
    controller_on,
    lines,
    resume,
    same_weights,
    screen_of,
    showing,
    train,
)
from tinysql_tui.panes import VIEWS

PINS = [f"{4000 + 7 * at}" for at in range(30)]


def sources():
    Path("project").mkdir()
    Path("project/verse.txt").write_text(VERSE, "utf-8")
    Path("project/few.sql").write_text("".join(f"SELECT a{n % 7} FROM t;\n" for n in range(40)))
    with closing(sqlite3.connect("project/staff.db")) as db, db:
        db.execute("CREATE TABLE staff (team, pin)")
        db.executemany(
            "INSERT INTO staff VALUES (?, ?)", [("ab"[int(p) % 2], int(p)) for p in PINS]
        )
    pairs = [{"question": f"pin of {at}", "answer": f"it is {pin}"} for at, pin in enumerate(PINS)]
    return {
        "text": Source(("project/verse.txt",)),
        "sql": Source(("project/few.sql",)),
        "pairs": Source(pairs=lines("project/pins.jsonl", pairs)),
        "database": Source(db="project/staff.db", records=500),
    }


@pytest.mark.parametrize("kind", ["text", "sql", "pairs", "database"])
def test_a_moved_run_scores_and_resumes_with_its_sources_gone(kind):
    source = sources()[kind]
    whole = train("whole", source=source, steps=4, context=32)
    train("project/run", source=source, steps=4, context=32, stop_at=2)
    loss = core.evaluate(core.load("project/run"), 2).model.val_loss
    shutil.move("project/run", "moved")
    shutil.rmtree("project")
    report = core.evaluate(core.load("moved"), 2)
    assert loss and report.model.val_loss == pytest.approx(loss)
    assert (kind == "database") == any("is not there any more" in note for note in report.notes)
    assert resume("moved") == "finished" and same_weights(whole, "moved")


def test_what_is_handed_round_holds_no_pair_and_no_path(cli, refused, tmp_path):
    base = train("base", source=sources()["pairs"])
    tuned = train("tuned", source=Source(pairs=lines("pets.jsonl")), start=str(base), size="tiny")
    for view in VIEWS:
        if view not in ("compare", "step", "neurons"):
            cli("export", "--checkpoint", base.resolve(), "--view", view, "--out", f"out/{view}")
    assert "holds none of them" in refused("export", "--checkpoint", base, "--view", "step")
    for path in (*base.glob("snapshots/*"), *tuned.glob("snapshots/*"), *Path("out").iterdir()):
        content = path.read_bytes()
        text = content[:200_000].decode(errors="replace")
        assert str(tmp_path) not in text, path
        assert not any(f"is {pin}" in text or f'"is", "{pin}"' in text for pin in PINS), path
        assert '"specimens": [[' not in text.replace("\\", ""), path


def test_a_snapshot_of_questions_holds_no_row(tmp_path):
    source = Source(task="ask", db=sources()["database"].db, records=64)
    run = train("run", source=source, steps=2)
    text = (alone := Path(shutil.copy(max(run.glob("snapshots/*")), "alone"))).read_bytes()
    assert not any(f'"{pin}'.encode() in text[:400_000] for pin in PINS)
    assert str(tmp_path).encode() not in text
    assert "away from its run" in core.load(alone).task.cannot_execute


def test_opening_an_old_run_rewrites_nothing():
    project = shutil.copytree(FIXTURES / "format-1" / "project-1.2.0", Path("project"))

    def digests():
        files = (path for path in project.rglob("*") if path.is_file())
        return {path: hashlib.sha256(path.read_bytes()).digest() for path in files}

    before = digests()
    for run in project.glob("checkpoints/*"):
        core.evaluate(core.load(run), 2)
        screen_of(controller_on(run))
    assert digests() == before


def test_a_log_with_numbers_of_its_own_is_shown_whole(run):
    log = shutil.copytree(run, Path("run")) / "metrics.jsonl"
    points = [json.loads(line) | {"wobble": 0.25} for line in log.read_text().splitlines()]
    log.write_text("".join(json.dumps(point) + "\n" for point in points))
    screen = screen_of(showing(controller_on("run"), "loss"), (120, 40))
    assert "wobble" in screen and "0.25" in screen and "cannot be read" not in screen


def test_the_default_runs_snapshots_fit_in_14_megabytes():
    weights = Settings().model_config(155).parameters
    watching = plan_for(Settings(), Sizes(155, weights, weights, False)).watching
    between = len(watching.snapshots) - 2
    assert between >= 4 and weights * (2 * 4 + between * (2 if watching.halved else 4)) < 14e6


def test_no_step_reads_the_truth(few_queries, monkeypatch):
    trainer = begin(Settings(few_queries, size="nano")).trainer("cpu")
    for name in ("next", "probability", "floor"):
        for kind in (Truth, *Truth.__subclasses__()):
            monkeypatch.setattr(kind, name, lambda *_: pytest.fail("it read the truth"))
    assert trainer.advance().loss > trainer.advance().loss
