"""Flags that must not be ignored, limits, and dead ends."""

import io
import subprocess
import sys
from pathlib import Path, PureWindowsPath

import pytest
import torch

import core
from core.errors import TinySQLError
from core.runs import runner
from core.runs.folder import RunFolder
from core.runs.planning import check
from core.settings import Settings
from core.tasks.source import Source
from core.training.loop import Trainer
from tests.helpers import VERSE, resume, same_weights, train
from tinysql_tui.cli import view
from tinysql_tui.cli.main import run as run_command


def test_a_flag_at_its_default_value_counts(cli, refused, run, few_queries, monkeypatch):
    train("half", stop_at=3, source=few_queries, seed=3)
    assert "--seed cannot change" in refused(
        "train", "--resume", "--checkpoint", "half", "--seed", 0
    )
    assert "after the command" in refused("--size", "tiny", "eval")
    monkeypatch.setattr(view, "show", lambda *_: 0)
    for stream in ("stdin", "stdout"):
        monkeypatch.setattr(getattr(sys, stream), "isatty", lambda: True)
    for flag in ("--seed=1", "--threads=1", "--device=cpu"):  # none of them asks for a new run
        cli("--checkpoint", run, flag)
    assert "already holds a run" in refused("--checkpoint", run, "--size", "tiny")


def test_on_windows_escape_and_ctrl_c_are_read_as_textual_asks_for_them():
    """Its driver there always turns on Kitty's protocol, in which they come as these codes."""
    script = """
import sys
from unittest.mock import patch
from tinysql_tui.cli.view import set_up_textual
with patch.object(sys, "platform", "win32"):
    set_up_textual()
from textual._xterm_parser import XTermParser
print(*(event.key for event in XTermParser().feed("\\x1b[27u\\x1b[99;5u")))
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.split() == ["escape", "ctrl+c"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("explain --token nonsense", "nonsense is not in"),
        ("explain --other nonsense", "nonsense is not in"),
        ("export --pin nonsense", "not a model file"),
    ],
)
def test_nonsense_is_refused_though_it_would_not_be_shown(refused, run, arguments, cause):
    Path("nonsense").write_text("words")
    assert cause in refused(*arguments.split(), "--checkpoint", run)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_as_many_snapshots_are_kept_as_were_asked_for(few_queries, count):
    steps = core.snapshots(train("run", source=few_queries, snapshots=count))
    assert (len(steps), steps[-1]) == (count, 12)


def test_a_run_survives_the_renaming_of_its_project():
    Path("old/texts").mkdir(parents=True)
    Path("old/texts/poem.txt").write_text(VERSE, "utf-8")
    options = {"source": Source(("old/texts/poem.txt",)), "context": 8}
    train("old/checkpoints/run", stop_at=3, **options)
    whole = train("whole", **options)
    Path("old").rename("new")
    assert resume("new/checkpoints/run") == "finished"
    assert same_weights("new/checkpoints/run", whole)
    assert core.evaluate(core.load("new/checkpoints/run")).model.val_loss


def test_the_memory_guard_counts_the_real_batch_and_attention(verse):
    for options in (
        {"source": verse, "context": 4096, "heads": 16, "dropout": 0.1},
        {"recipe": "classic", "context": 4096},
    ):
        with pytest.raises(TinySQLError, match="more than 8 GB"):
            check(Settings(**options))
    check(Settings(context=8192))  # the grammar's queries are short, whatever would fit
    check(Settings(verse, context=4096, heads=16))


def test_running_out_of_memory_is_named_and_fails_the_run(refused, monkeypatch):
    monkeypatch.setattr(Trainer, "advance", lambda _: torch.empty(2**55))
    assert "not enough memory" in refused("train", "--size", "nano", "--checkpoint", "run")
    assert RunFolder(Path("run")).read_status().state == "failed"
    assert "--lr must be" in refused("train", "--lr", "1e38")


def test_scoring_stops_a_sample_that_has_gone_astray(few_queries):
    lm = core.load(train("run", source=few_queries, steps=1, context=400), step=0)
    assert max(len(s.text.split()) for s in core.evaluate(lm, 50).model.scores.samples) == 63


def test_a_narrow_encoding_is_warned_of_once(text_run, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "iso-8859-1"))
    assert run_command(["generate", "--checkpoint", str(text_run), "--prompt", "é日本"]) == 0
    assert sys.stdout.buffer.getvalue().startswith(b"\xe9??")
    assert capsys.readouterr().err.count("PYTHONUTF8=1") == 1


class TestOtherPlatforms:
    """What their sources say they do, imitated here."""

    def test_a_file_that_a_viewer_holds_does_not_fail_a_finished_run(
        self, few_queries, monkeypatch
    ):
        unlink = Path.unlink

        def held(path, **options):
            if path.name == "live.safetensors":
                raise PermissionError(13, "in use by another process")
            unlink(path, **options)

        monkeypatch.setattr(Path, "unlink", held)
        assert RunFolder(train("run", source=few_queries)).read_status().state == "finished"

    def test_a_closed_pipe_may_be_an_invalid_argument(self, run, monkeypatch):
        class Closed(io.StringIO):
            encoding = "utf-8"

            def write(self, _):
                raise OSError(22, "Invalid argument")

        monkeypatch.setattr(sys, "stdout", Closed())
        assert run_command(["generate", "--checkpoint", str(run)]) == 0

    def test_a_network_path_has_no_host(self):
        from core.tasks.sql.database import file_uri

        assert file_uri(PureWindowsPath(r"\\box\share\a #1.db")) == "file:////box/share/a%20%231.db"
        assert file_uri(PureWindowsPath(r"C:\a.db")) == "file:///C:/a.db"

    def test_a_card_that_runs_no_kernel_is_passed_over(self, monkeypatch):
        def no_kernel(*_, **__):
            raise RuntimeError("CUDA error: no kernel image is available")

        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch, "ones", no_kernel)
        assert runner._device("auto").type == "cpu"
        with pytest.raises(TinySQLError, match="no kernel image"):
            runner._device("cuda")
