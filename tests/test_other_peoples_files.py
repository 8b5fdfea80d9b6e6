"""Nothing that is not ours is ever replaced. What is ours can be written again."""

import errno
import shutil
from pathlib import Path

import pytest

THEIRS = '{"state": "Texas", "name": "mine"}\n'


def everything():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "name"),
    [
        *(("data --n 5 --out", name) for name in ("manifest.json", "queries.txt")),
        *(
            ("train --size nano --steps 1 --checkpoint", name)
            for name in (
                *("status.json", "control.json", "metrics.jsonl", "trainer.lock", "snapshots"),
                *("live.safetensors", "resume.safetensors", "snapshots/step-00000000.safetensors"),
            )
        ),
        *(("export --checkpoint RUN --out", name) for name in ("bars.svg", "bars.json")),
    ],
)
def test_a_name_that_is_taken_is_refused(refused, run, command, name):
    path = Path("project", name)
    path.parent.mkdir(parents=True)
    path.write_text(THEIRS)
    before = everything()
    assert f"{path} would be replaced" in refused(
        *command.replace("RUN", str(run)).split(), "project"
    )
    assert everything() == before


def test_an_export_cannot_replace_a_run_or_a_figure_that_was_edited(cli, refused, run):
    shutil.copytree(run, "run")
    assert "run.json would be replaced" in refused(
        "export", "--checkpoint", "run", "--out", "run/run"
    )
    for view in ("bars", "matrix"):
        cli("export", "--checkpoint", "run", "--view", view, "--out", "figure")
    for path, word in ((Path("figure.svg"), "region"), (Path("figure.json"), '"cursor"')):
        path.write_text(path.read_text("utf-8").replace(word, word.upper()), "utf-8")
        assert f"{path} would be" in refused("export", "--checkpoint", "run", "--out", "figure")


def test_our_own_corpus_is_replaced_unless_it_was_edited(cli, refused):
    cli("data", "--n", 9)
    cli("data", "--n", 5, "--seed", 2)
    Path("data/queries.txt").write_text("SELECT city FROM customers ;")
    assert "queries.txt would be replaced" in refused("data", "--n", 5)


def test_a_folder_with_other_things_in_it_can_take_a_run(cli):
    Path("notes.txt").write_text("mine")
    Path("status.json").write_text('{"state": "failed", "message": "no space"}')
    cli("train", "--size", "nano", "--steps", 1, "--checkpoint", ".")
    assert Path("notes.txt").read_text() == "mine"


def test_a_full_disk_leaves_the_old_corpus_whole(cli, refused, monkeypatch):
    cli("data", "--n", 5)
    before, write = everything(), Path.write_bytes

    def until_full(path, content):
        write(path, content[:99])
        if "manifest" in path.name:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as full:
        full.setattr(Path, "write_bytes", until_full)
        assert "manifest.json: No space left" in refused("data", "--n", 50)
    assert everything() == before
    cli("data", "--n", 50)
