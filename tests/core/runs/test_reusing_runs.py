"""A run is reused only if it would be the same run, and lessons train only their own."""

import json
import shutil
import sqlite3
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.errors import TinySQLError
from core.runs.comparison import experiment
from core.runs.folder import Control, RunFolder
from core.runs.planning import resolved
from core.runs.process import TrainerProcess
from core.settings import Settings
from core.tasks.source import Source
from tests.helpers import PAIRS, controller_on, lines, train, wait_for
from tinysql_tui.lessons.finding import run_for
from tinysql_tui.lessons.lesson import read_lesson
from tinysql_tui.lessons.player import Player
from tinysql_tui.state.runs import Runs

SMALL = {"size": "nano", "embed": 4, "heads": 1, "steps": 1, "snapshots": 2, "sample_every": 99}
GRAMMAR = 'records = 100\n[rules]\nstart = {{ "a ;" = 1, "b ;" = 1.00000{} }}'


def write_database(version):
    Path("mine.db").unlink(missing_ok=True)
    with closing(sqlite3.connect("mine.db")) as db:
        db.executescript(f"CREATE TABLE pets (name); INSERT INTO pets VALUES ({version})")


def write_query(version):
    Path("sql").mkdir(exist_ok=True)
    Path("sql/a.sql").write_text(f"SELECT {version}; SELECT 8; SELECT 9;")


# Each kind of data, and how to write either of two versions of it, which are alike in size.
KINDS = {
    "text": (Source(("a.txt",)), lambda v: Path("a.txt").write_text(f"text {v} " * 200)),
    "folder": (Source(("sql",)), write_query),
    "grammar": (Source(task="g.toml"), lambda v: Path("g.toml").write_text(GRAMMAR.format(v))),
    "pairs": (
        Source(pairs="a.csv"),
        lambda v: Path("a.csv").write_text(f"q,a\nb,{'c d' if v else 'c-d'}\ne,f"),
    ),
    "database": (Source(pairs="b.jsonl", db="mine.db"), write_database),
}
CHANGES = {"seed": 1, "steps": 2, "lr": 0.5, "batch": 3, "tied": True, "clip": 0, "norm": "rms"}


@pytest.fixture
def started(monkeypatch):
    """The folders in which a trainer would have been started or steered."""
    folders = []
    monkeypatch.setattr(Runs, "_start", lambda _, run, *__: folders.append(run.folder.path))
    monkeypatch.setattr(RunFolder, "write_control", lambda folder, _: folders.append(folder.path))
    return folders


@pytest.mark.parametrize("kind", KINDS)
def test_a_run_is_reused_only_if_its_data_and_its_settings_are_the_same(kind, started):
    source, write = KINDS[kind]
    lines("b.jsonl", PAIRS[:9]), write(0)
    trained = Settings(source, **SMALL).absolute()
    run, folders = train("checkpoints/mine", **vars(trained)), experiment(trained, "layers=1,2", 1)

    @settings(max_examples=12)
    @given(st.integers(0, 1), st.sets(st.sampled_from(list(CHANGES)), max_size=1))
    def check(version, changed):
        write(version)
        wanted = replace(trained, **{name: CHANGES[name] for name in changed})
        same = version == 0 and not changed
        assert (run_for(Runs(), wanted, None) == str(run)) == same
        assert bool(folders.keys() & experiment(wanted, "layers=1,2", 1).keys()) == same

    check()


def test_a_lesson_on_pairs_finds_its_run_whose_steps_were_left_to_the_data(started):
    wanted = Settings(Source(pairs=lines("a.jsonl")), **SMALL | {"steps": None}).absolute()
    run = train("checkpoints/mine", stop_at=1, **vars(wanted))
    assert run_for(Runs(), wanted, 0) == str(run) and not started


def test_compare_trains_again_after_an_edit_and_counts_no_run_twice(cli, refused):
    flags = "compare", "--task", "g.toml", "--size", "nano", "--steps", 1, "--seeds", 1, "--json"
    for version, reused in ((0, 0), (1, 0), (0, 2)):
        KINDS["grammar"][1](version)
        groups = json.loads(cli(*flags, "--vary", "tied=no,yes"))["groups"]
        assert cli.err.count("reused") == reused
    (run,) = groups[0]["runs"]
    shutil.copytree(run, "copy")
    assert json.loads(cli("compare", run, f"{run}/", "copy", "--json"))["groups"][0]["runs"] == [
        run
    ]
    assert "one setting" in refused(*flags, "--vary", "tied=no,yes", "--vary", "layers=1,2")


@pytest.mark.parametrize(("typed", "rates"), [(None, [0.008, 0.001]), (0.5, [0.5, 0.5])])
def test_each_recipe_keeps_its_own_rate_unless_one_was_chosen(few_queries, typed, rates):
    record = RunFolder(train("run", source=few_queries, steps=1, lr=typed)).read_record()
    runs = experiment(record.as_chosen, "recipe=fast,classic", 1)
    assert [resolved(one).lr for one in runs.values()] == rates


def test_a_lesson_trains_only_its_own_runs(verse, started):
    shutil.copy(verse.paths[0], "verse.txt")
    own = {"size": "nano", "steps": 9, "snapshots": 3, "sample_every": 10_000, "context": 8}
    mine = train("checkpoints/mine", stop_at=4, source=Source(("verse.txt",)), **own)
    alike = "data = 'verse.txt'\n" + "\n".join(f"{key} = {value!r}" for key, value in own.items())
    ways = ["", f"[runs.main]\ncheckpoint = '{mine}'", f"[runs.main]\n{alike}"]
    stops = ["", "step = 0", "step = 3", "step = 6", "step = 'end'", "pace = 2"]
    stops += ["pin = 'twin'", "pin = 'main'\npin_step = 7", "compare = ['main']"]

    @settings(max_examples=60)
    @given(st.sampled_from(ways), st.lists(st.sampled_from(stops), min_size=1, max_size=3))
    def check(runs, keys):
        Path("lesson.toml").write_text(runs + "".join(f"\n[[stop]]\n{one}" for one in keys))
        controller = controller_on(mine)
        with suppress(TinySQLError):
            player = Player(read_lesson("lesson.toml"), controller)
            player.begin()
            for _ in keys:
                controller.update(), player.go(1)
        assert all(path.parent == Path("checkpoints/lessons") for path in started)

    check()
    assert started


def test_ask_passes_over_a_run_that_failed(asked, cli):
    for name in ("sound", "failed"):
        shutil.copytree(asked, f"checkpoints/{name}", copy_function=shutil.copy)
    Path("checkpoints/failed/status.json").write_text('{"state": "failed", "message": "no"}')
    cli("ask", "Show age, name")
    assert "from checkpoints/sound" in cli.err


def test_more_files_than_a_command_line_holds_reach_the_trainer():
    names = tuple(str(Path(f"{'query' * 20}-{n}.sql").absolute()) for n in range(2600))
    for name in names:
        Path(name).write_text("SELECT 1;")
    trainer = TrainerProcess(RunFolder(Path("run")), Settings(Source(names), **SMALL), Control())
    wait_for(lambda: not trainer.running)
    assert trainer.failure is None
    assert RunFolder(Path("run")).read_record().notes == ["read 2,600 queries"]
    trainer.stop()
