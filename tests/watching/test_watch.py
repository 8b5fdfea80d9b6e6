"""`watch` as a command, and the app on a script that is running."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import core
from core.runs.folder import Control, RunFolder
from core.runs.watching import supervisor
from core.runs.watching.token_files import read_names
from tests.helpers import COMMAND, controller_on, driving, screen_of, showing, wait_for
from tests.watching.scripts import RECURRENT, logged, script, watched
from tinysql_tui.panes import FOLDED, VIEWS
from tinysql_tui.state import actions


def watch(*arguments):
    command = [COMMAND, "watch", "--no-app", "--checkpoint", "run", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=200)


def test_its_arguments_output_traceback_and_status_are_passed_on():
    ending = "import sys\nprint(sys.argv[1:], sys.path[0])\nmodel(torch.zeros(1, 99).long())"
    name = script({"= 40,": "= 3,", "    losses.append(loss.item())": ending})
    done = watch(name, "--data", "a", "b", "--help")
    alone = subprocess.run(
        [sys.executable, name, "--data", "a", "b", "--help"], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (1, alone.stdout) and done.stderr.endswith(
        alone.stderr
    )
    assert len(logged("step")) == 3 and set(os.listdir()) == {"run", name}  # noqa: PTH208
    assert "IndexError" in screen_of(controller_on("run"))


def test_a_script_that_trains_nothing_is_told_so():
    done = watch(script(text="print('hello')"))
    assert (done.returncode, done.stdout) == (0, "hello\n") and "without training" in done.stderr


def test_two_processes_with_workers_and_a_compiled_model_leave_one_log():
    start = """torch.distributed.init_process_group("gloo")
torch.manual_seed(torch.distributed.get_rank())
list(torch.utils.data.DataLoader(range(4), num_workers=1))
model = nn.parallel.DistributedDataParallel(torch.compile(Model(), backend="aot_eager"))
"""
    name = script({"model = Model()\n": start, "= 40,": "= 5,"})
    done = watch(
        "--", "torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node", "2", name
    )
    assert done.returncode == 0, done.stderr
    assert [point["step"] for point in logged("step")] == [1, 2, 3, 4, 5]
    assert core.load("run").trace(core.load("run").task.examples[0]).attention.shape[:2] == (2, 2)


async def test_a_live_script_is_paused_stepped_asked_and_stopped():
    folder = RunFolder(Path("run"))
    supervisor.prepare(
        folder,
        name := script(
            {
                "= 40,": "= 10**6,",
                '    x, y = batch("train")': "    torch.save(model.state_dict(), 'now.pt')\n    x, y = batch('train')",
            }
        ),
    )
    process = supervisor.start_apart(folder, [sys.executable, name])
    try:
        async with driving("run") as app:
            await app.pilot.press("s")
            await app.until("‖ paused")
            step = app.controller.run.history.step
            await app.pilot.press("S")
            await app.until(f"step {step + 1:,}")
            await app.press("2", "e", *"a cat", "enter", "space")
            assert app.tokens[:5] == [*"a cat"] and len(app.tokens) == 6
            ours = core.load("run").trace("a cat")
            variables = {}
            exec(Path(name).read_text().partition("optimizer =")[0], variables)
            (model := variables["model"].eval()).load_state_dict(torch.load("now.pt"))
            assert torch.allclose(ours.logits, model(torch.tensor([ours.ids]))[0], atol=1e-5)
            assert logged("step")[-1]["step"] == step + 1
            await app.pilot.press("q")
            await app.until(
                lambda: "still training" in str(app.app.screen.query("Static").first().content)
            )
            await app.pilot.press("s")
        wait_for(lambda: process.poll() is not None)
        assert folder.read_status().state == "stopped"
    finally:
        folder.write_control(Control(stop=True))
        process.wait()


def test_a_pause_ends_when_its_viewer_has_gone():
    age = "os.utime('run/control.json', (0, 0))"
    pause = f"import os, pathlib\npathlib.Path('run/control.json').write_text('{{\"paused\": true}}')\n{age}\n"
    assert len(watched(script({"losses, measured": pause + "losses, measured"}))["losses"]) == 40


@pytest.mark.parametrize("changes", [{}, RECURRENT], ids=["transformer", "recurrent"])
def test_every_view_shows_a_finished_run_or_says_what_it_lacks(changes):
    watched(script(changes))
    controller = controller_on("run")
    for name in (*VIEWS, *FOLDED):
        screen = " ".join(screen_of(showing(controller, name), (100, 30)).replace("┃", " ").split())
        lacks = name in ("forward", "why", "lens", "neurons", *FOLDED)
        assert lacks == ("offers only its guesses" in screen or "does not offer" in screen), screen
        assert ("No attention" in screen) == (
            bool(changes) and name in ("tokens", "matrix", "heads")
        )
        assert "✗" not in screen
    controller.act(actions.clear)
    for _ in range(5):
        controller.act(actions.sample)
    state = controller.update()
    assert len(state.subject.tokens) == 6
    assert any(text[:6] == list(state.subject.tokens) for text in state.lm.model.recorded)


def test_watched_runs_are_compared(cli):
    for folder, rate in (("slow", "1e-5"), ("quick", "3e-3")):
        watched(script({"3e-3": rate}), folder)
    printed = cli("compare", "slow", "quick")
    assert "“quick” has the lowest validation loss" in printed and "slow" in printed


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", '["a", "b", "é"]'),
        ("a.json", '{"b": 1, "a": 0, "é": 2}'),
        ("a.json", '{"0": "a", "1": "b", "2": "é"}'),
        ("a.txt", "\ufeffa\r\nb\r\né\r\n"),
    ],
)
def test_a_file_names_the_tokens(name, content):
    Path(name).write_bytes(content.encode())
    assert read_names(name)["names"] == ["a", "b", "é"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["none.py"], "none.py does not exist"),
        (["--python", "nowhere", "train.py"], "not a program"),
        (["--no-app", "--tokens", "train.py.json", "train.py"], "there is no file"),
        (["--no-app", "--checkpoint", ".", "train.py"], "not empty"),
        (["train.py"], "--no-app"),
    ],
)
def test_what_cannot_be_watched_is_refused(arguments, cause, refused):
    script()
    assert cause in refused("watch", *arguments)
