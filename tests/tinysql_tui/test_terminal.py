import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

import core
from core.runs.folder import RunFolder
from tests.helpers import COMMAND, wait_for
from tests.terminal import Terminal

termios = pytest.importorskip("termios", reason="needs a POSIX pseudo-terminal")

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*use of forkpty"),
]


def processes_naming(folder):
    listing = subprocess.check_output(["ps", "-e", "-ww", "-o", "args"], text=True)
    return [line for line in listing.splitlines() if str(folder) in line]


@pytest.fixture
def training(tmp_path, few_queries):
    Path("core.py").write_text("raise SystemExit('somebody else wrote this')")
    flags = "--size", "nano", "--steps", "100000", "--data", few_queries.data[0]
    with Terminal([COMMAND, "--new", "--checkpoint", tmp_path / "run", *flags]) as terminal:
        terminal.until("gap to perfect")
        assert len(processes_naming(tmp_path / "run")) == 2
        yield terminal


def test_the_installed_app_trains_steps_and_leaves_cleanly(training, tmp_path):
    training.until("to be guided")
    training.send("2eselect city from\r")  # at once, as over a slow link
    training.until("After “FROM”")
    training.send("3l")
    training.until("what follows “FROM”, head L0 H0")
    training.send("q")
    assert training.wait() == 0
    assert training.raw.rindex(b"\x1b[?1049l") > training.raw.rindex(b"\x1b[?1049h")
    assert termios.tcgetattr(training.fd)[3] & termios.ECHO
    assert not processes_naming(tmp_path / "run")
    assert RunFolder(Path("run")).read_status().state == "stopped" and core.load("run").step > 0


@pytest.mark.parametrize("ending", ["kill -9", "closed terminal", "ctrl+c"])
def test_however_the_app_ends_its_trainer_saves_and_goes(training, tmp_path, ending):
    if ending == "kill -9":
        os.kill(training.pid, signal.SIGKILL)
    elif ending == "ctrl+c":
        training.send("e\x03")
    else:
        training.hang_up()
    training.wait()
    wait_for(lambda: not processes_naming(tmp_path / "run"))
    assert RunFolder(Path("run")).read_status().state == "stopped" and core.load("run").step > 0


def test_the_app_draws_on_the_terminal_and_asks_for_plain_keys(run):
    with Terminal(["/bin/sh", "-c", f"exec '{COMMAND}' --checkpoint '{run}' 2>log"]) as terminal:
        terminal.until("surprise at BY", 30)
        terminal.send("q")
        assert terminal.wait() == 0
    assert Path("log").read_bytes() == b""
    assert not re.search(rb"\x1b\[>\d+u", terminal.raw)  # Kitty's protocol


def test_a_terminal_that_cannot_show_the_app_is_told_so(run):
    with Terminal([COMMAND, "--checkpoint", run], PYTHONIOENCODING="euc-jp") as terminal:
        terminal.until("that euc_jp lacks", 10)
        assert terminal.wait() == 1


def test_ctrl_z_suspends_the_app_and_fg_brings_it_back(run):
    with Terminal(["/bin/sh", "-i"], PS1="ready> ", ENV="") as shell:
        shell.send(f"'{COMMAND}' --checkpoint '{run}'\n")
        shell.until("surprise at BY")
        shell.send("\x1a")
        shell.until("Stopped", 10)
        shell.screen.reset()
        shell.send("fg\n")
        shell.until("surprise at BY")
        shell.send("q")
        shell.until("ready>")
