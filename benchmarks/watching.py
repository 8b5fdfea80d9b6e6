"""What watching costs a script: nanoGPT, at 4 layers of width 128."""

import re
import shutil
import statistics
import sys
from contextlib import chdir
from pathlib import Path

from benchmarks.measure import reference_file, run, show

STEPS, SETTLED = 120, 20
FLAGS = "config/train_shakespeare_char.py --device=cpu --compile=False --n_layer=4 --n_head=4"
FLAGS += f" --n_embd=128 --block_size=64 --batch_size=12 --max_iters={STEPS} --eval_iters=2"


def nanogpt() -> None:
    if not (script := reference_file("scripts/nanoGPT/train.py")):
        return
    shutil.copytree(script.parent, "nanoGPT", copy_function=shutil.copyfile)
    data = Path("nanoGPT/data/shakespeare_char")
    shutil.copyfile(script.parents[2] / "tinyshakespeare.txt", data / "input.txt")
    prepare = (data / "prepare.py").read_text().replace("import requests", "")
    (data / "prepare.py").write_text(prepare)
    run(data / "prepare.py", program=sys.executable)
    flags, alone, watched = ["train.py", *FLAGS.split(), "--log_interval=1"], [], []
    with chdir("nanoGPT"):
        for _ in range(3):
            alone.append(_a_step(run(*flags, program=sys.executable)))
            watched.append(_a_step(run("watch", "--no-app", *flags)))
    show("a watched step", statistics.median(watched), "one alone", statistics.median(alone), "ms")


def _a_step(printed: str) -> float:
    """The mean of the times that the script itself gives, snapshots and all."""
    return statistics.mean(map(float, re.findall(r"time ([\d.]+)ms", printed)[SETTLED:]))
