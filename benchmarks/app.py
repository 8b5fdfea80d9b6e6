"""The installed command in a pseudo-terminal: what a user would time with a stopwatch."""

import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.measure import COMMAND, p95, run, seconds, show
from tests.terminal import Terminal
from tinysql_tui.panes import views_of
from tinysql_tui.workshop.syllabus import changed, plain_gpt

LARGE = (200, 55)
EMPTY_APP = [sys.executable, Path(__file__).with_name("empty_app.py")]
PROMPT = "SELECT region , SUM ( qty ) FROM sales GROUP BY".split()  # noqa: SIM905
BACKSPACE = "\x7f"


def until(terminal: Terminal, words: str, started: float) -> float:
    """Seconds to the end of the frame that holds `words`. The slow emulator is left out."""
    received = b""
    while words.encode() not in received:
        assert time.perf_counter() - started < 120, terminal.text
        received += terminal.read()
    ended = time.perf_counter()
    while terminal.read(0.001):
        ended = time.perf_counter()
    return ended - started


def key_time(terminal: Terminal, key: str, words: str) -> float:
    pause(terminal, 0.08)
    started = time.perf_counter()
    terminal.send(key)
    return until(terminal, words, started)


def pause(terminal: Terminal, length: float) -> None:
    end = time.perf_counter() + length
    while (left := end - time.perf_counter()) > 0:
        terminal.read(left)


def launch_times(command: list[object], *marks: str) -> list[float]:
    started = time.perf_counter()
    with Terminal(command, LARGE) as terminal:
        times = [until(terminal, words, started) for words in marks]
        terminal.send("\x11")  # ctrl+q
        terminal.wait()
    return times


def take_backs(terminal: Terminal, rounds: int) -> list[float]:
    """Each key makes a new prompt, so the model runs and every pane is drawn again."""
    times = []
    for _ in range(rounds):
        times += [
            key_time(terminal, BACKSPACE, f"surprise at {token}:") for token in PROMPT[-2:0:-1]
        ]
        times.append(key_time(terminal, "E", "surprise at BY:"))
    return times


def launch() -> None:
    """In turns, since a machine's speed drifts."""
    rounds = [
        (
            *launch_times(EMPTY_APP, "ready"),
            *launch_times([COMMAND, "--new"], "Next token", "bigram", "surprise at"),
            seconds(lambda: run("-c", "import torch", program=sys.executable)),
        )
        for _ in range(9)
    ]
    empty, frame, loss, bars, torch = map(statistics.median, zip(*rounds, strict=True))
    show("first frame", frame, "an empty Textual app", empty)
    show("first loss point", loss, "import torch", torch)
    show("first prediction", bars, "import torch", torch)
    show(
        "--help",
        seconds(lambda: run("--help"), 5),
        "import typer",
        seconds(lambda: run("-c", "import typer", program=sys.executable), 5),
    )


def watched() -> None:
    pairs = [
        (seconds(lambda: run("train")), *launch_times([COMMAND, "--new"], "✓ finished"))
        for _ in range(3)
    ]
    headless, in_app = map(statistics.median, zip(*pairs, strict=True))
    show("launch to finished, in the app", in_app, "headless", headless)


def keys() -> None:
    views = [(pane, name) for pane in range(4) for name in views_of(pane)]
    _keys([COMMAND, "--new", "--steps", "100000"], views)


def keys_in_a_script() -> None:
    """The plain GPT is watched. Its own process answers each new prompt, between two steps."""
    Path("gpt.py").write_text(changed(plain_gpt(), [("STEPS = 300", "STEPS = 100_000")]))
    views = [(pane, name) for pane in (1, 2) for name in views_of(pane)]
    _keys([COMMAND, "watch", "gpt.py"], [(0, "loss"), *views], _typed_and_taken_back)


def _typed_and_taken_back(terminal: Terminal, rounds: int) -> list[float]:
    times = []
    for _ in range(rounds // 2):
        terminal.send(f"e\x15<start> {' '.join(PROMPT)}\r")  # ctrl+u clears the line
        terminal.until("surprise at BY:", 10)
        times += [key_time(terminal, BACKSPACE, f"surprise at {one}:") for one in PROMPT[-2:0:-1]]
    return times


def _keys(
    command: list[object], views: list[tuple[int, str]], press: Callable = take_backs
) -> None:
    """The empty app has its turn after each view, beside the same trainer."""
    ours: dict[str, list[float]] = {}
    theirs: list[float] = []
    with Terminal(EMPTY_APP, LARGE) as empty, Terminal(command, LARGE) as terminal:
        until(empty, "ready", time.perf_counter())
        until(terminal, "surprise at", time.perf_counter())
        for pane, name in views:
            terminal.send(str(pane + 1))
            pause(terminal, 1)
            ours[name] = press(terminal, 4)
            terminal.send("z")
            ours[name] += press(terminal, 2)
            theirs += [key_time(empty, key, f"pressed-{key}") for key in "ab" * 5]
            terminal.send("zv")
        assert "● training" in terminal.text
        terminal.send("q")
        if "watch" in command:
            terminal.until("stop it, as ctrl+c would")
            terminal.send("s")
        terminal.wait()
    base = 1000 * p95(theirs)
    for name, times in ours.items():
        median = f"median {1000 * statistics.median(times):.0f} ms"
        show(f"{name}, 95th percentile", 1000 * p95(times), "an empty app", base, "ms", median)
    print(f"  the empty app's median: {1000 * statistics.median(theirs):.1f} ms")


def idle() -> None:
    """Linux only, since it reads /proc."""

    def percent_of_a_core(command: list[object], ready: str) -> float:
        with Terminal(command, LARGE) as terminal:
            until(terminal, ready, time.perf_counter())
            pause(terminal, 2)
            before = _cpu_seconds(terminal.pid)
            pause(terminal, 20)
            return 100 * (_cpu_seconds(terminal.pid) - before) / 20

    run("train")
    empty = percent_of_a_core(EMPTY_APP, "ready")
    print(
        f"  a finished run: {percent_of_a_core([COMMAND], 'surprise at'):.2f}% of a core; an empty"
        f" app: {empty:.2f}%"
    )


def _cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
