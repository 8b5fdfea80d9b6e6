"""Much more data than usual, beside the usual amount."""

import json
import shutil
import sqlite3
import statistics
import sys
import time
from contextlib import closing
from pathlib import Path

from benchmarks.app import LARGE, launch_times, take_backs, until
from benchmarks.measure import COMMAND, run, show
from tests.terminal import Terminal

LONG = 1_000_000
# A child's peak starts from its parent's size, so the parent must be a small process of its own.
PEAK_MEMORY = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
UNTIL_A_LOSS = """import resource, subprocess, sys, time
started = time.perf_counter()
with subprocess.Popen(sys.argv[1:], stderr=subprocess.PIPE, text=True) as trainer:
    next(line for line in trainer.stderr if line.startswith("step 1/"))
    seconds = time.perf_counter() - started
    trainer.kill()
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(seconds, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)"""


def long_run() -> None:
    """A real run's log, with its steps repeated until there are a million."""
    run("train", "--checkpoint", "short")
    shutil.copytree("short", "long")
    points = [json.loads(line) for line in Path("short/metrics.jsonl").read_text().splitlines()]
    steps = [point for point in points if point["kind"] == "step"]
    with Path("long/metrics.jsonl").open("w") as log:
        for step in range(LONG):
            print(json.dumps(steps[step * len(steps) // LONG] | {"step": step + 1}), file=log)
        for point in points:
            if point["kind"] == "score":
                print(json.dumps(point | {"step": point["step"] * LONG // len(steps)}), file=log)
    record = json.loads(Path("long/run.json").read_text())
    record["settings"]["steps"] = record["plan"]["steps"] = LONG
    Path("long/run.json").write_text(json.dumps(record))

    def curve_and_redraw(name: str) -> tuple[float, float]:
        command = [COMMAND, "--checkpoint", name]
        (opened,) = launch_times(command, "bigram")
        with Terminal(command, LARGE) as terminal:
            until(terminal, "surprise at BY", time.perf_counter())
            return opened, 1000 * statistics.median(take_backs(terminal, 4))

    short, long = curve_and_redraw("short"), curve_and_redraw("long")
    show("launch to the curve of 1,000,000 steps", long[0], "a default run", short[0])
    show("key to repaint, median", long[1], "a default run", short[1], "ms")


def large_corpus() -> None:
    for name, count in (("usual", 100_000), ("large", 1_000_000)):
        run("data", "--n", count, "--out", name)
    _compare("1,000,000 queries", _start("--data", "large"), "100,000", _start("--data", "usual"))
    sample = Path("usual/queries.txt").read_text()[:1_000_000]
    for megabytes in (20, 200):
        Path(f"{megabytes}.txt").write_text(sample * megabytes)
    _compare("200 MB of text", _start("--data", "200.txt"), "20 MB", _start("--data", "20.txt"))


def large_table() -> None:
    for rows in (10_000, 10_000_000):
        with closing(sqlite3.connect(f"{rows}.db")) as connection:
            connection.executescript(
                f"CREATE TABLE t AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n"
                f" LIMIT {rows}) SELECT i, 'a' || (i % 7) AS a, 'b' || (i % 5) AS b FROM n"
            )
    _compare("10,000,000 rows", _start("--db", "10000000.db"), "10,000", _start("--db", "10000.db"))


def large_grammar() -> None:
    def words(count: int, keys: str = "") -> str:
        rule = json.dumps([f"w{index}" for index in range(count)])
        return f'{keys}[rules]\nstart = ["{{n}} likes {{n}} and {{n}} ;"]\nn = {rule}'

    sentences = [f"the s{i % 40} v{i // 40 % 30} a o{i // 1200} ;" for i in range(60_000)]
    grammars = {
        "10,000 words": words(10_000),
        "29,990 words": words(29_990),  # a vocabulary may have 30,000 tokens
        "10,000 distinct words": words(10_000, 'distinct = ["n"]\n'),
        "60,000 sentences": f"[rules]\nstart = {json.dumps(sentences)}",
    }
    base = _first_loss(words(100))
    for what, grammar in grammars.items():
        wall, cpu, megabytes = _first_loss(grammar)
        show(f"{what}, to the first loss", wall, "100 words", base[0])
        show(f"{what}, CPU time", cpu, "100 words", base[1])
        show(f"{what}, memory", megabytes, "100 words", base[2], "MB")


def _first_loss(grammar: str) -> list[float]:
    """Seconds, CPU seconds and peak megabytes until the default model's first step: medians."""
    Path("grammar.toml").write_text(grammar)
    train = [COMMAND, "train", "--task", "grammar.toml", "--print-every", 1]
    tries = [run("-c", UNTIL_A_LOSS, *train, program=sys.executable).split() for _ in range(3)]
    return [statistics.median(map(float, figures)) for figures in zip(*tries, strict=True)]


def _start(*flags: str) -> tuple[float, float]:
    """Seconds and peak megabytes of one step of the smallest model, so that the data shows."""
    started = time.perf_counter()
    train = [COMMAND, "train", "--size", "nano", "--steps", 1, *flags]
    peak = run("-c", PEAK_MEMORY, *train, program=sys.executable)
    return time.perf_counter() - started, int(peak) / 1024


def _compare(
    what: str, ours: tuple[float, float], baseline: str, base: tuple[float, float]
) -> None:
    show(f"{what}, one step", ours[0], baseline, base[0])
    show(f"{what}, memory", ours[1], baseline, base[1], "MB")
