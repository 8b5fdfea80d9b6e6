"""Timing, and printing a figure beside its baseline."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

COMMAND = str(Path(sys.executable).with_name("tinysql-tui"))
REFERENCE = Path(os.environ.get("TINYSQL_REFERENCE", "")).resolve()


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The median."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def run(*arguments: object, program: str = COMMAND, **environment: str) -> str:
    command = [program, *map(str, arguments)]
    return subprocess.run(
        command, env=os.environ | environment, check=True, capture_output=True, text=True
    ).stdout


def evaluation(checkpoint: str, samples: int = 5000) -> dict[str, Any]:
    return json.loads(run("eval", "--checkpoint", checkpoint, "--json", "--n", samples))


def p95(times: Sequence[float]) -> float:
    return statistics.quantiles(times, n=20, method="inclusive")[-1]


def show(
    what: str, value: float, baseline: str, base: float, unit: str = "s", more: str = ""
) -> None:
    ratio = f"{base / value:.1f}× less than" if base > 2 * value else f"{value / base:.2f}×"
    print(
        f"  {what}: {value:.4g} {unit}, {ratio} {baseline} ({base:.4g} {unit})  {more}", flush=True
    )


def reference_file(name: str) -> Path | None:
    if (REFERENCE / name).is_file():
        return REFERENCE / name
    print(f"  skipped: set TINYSQL_REFERENCE to a folder that holds {name}")
    return None
