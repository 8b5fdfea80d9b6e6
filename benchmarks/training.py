"""`train`, from launch to exit, and what it reaches."""

import sys
from functools import partial
from pathlib import Path

from benchmarks.measure import evaluation, reference_file, run, seconds, show

SEEDS = range(5)
NO_BFLOAT16 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}


def sql(**environment: str) -> None:
    """The baseline is timed before and after each seed, since a machine's speed drifts."""
    steps = [_a_plain_step(20, 64, **environment)]
    for seed in SEEDS:
        took = _train(f"seed-{seed}", "--seed", seed, **environment)
        steps.append(_a_plain_step(20, 64, **environment))
        classic = 3000 * (steps[-2] + steps[-1]) / 2
        found = evaluation(f"seed-{seed}")
        quality = f"KL {found['kl']:.5f}, runs {found['executes']:.2%}"
        quality += f", agrees {found['groupby_agrees']:.2%}"
        show(f"seed {seed}", took, "classic", classic, more=quality)
    size = sum(path.stat().st_size for path in Path("seed-0").rglob("*"))
    print(f"  a run folder holds {size / 1e6:.0f} MB")


def without_bfloat16() -> None:
    sql(**NO_BFLOAT16)


def ladder() -> None:
    print(run("ladder", "--n", 5000))


def copy_head() -> None:
    for size in ("tiny", "micro"):
        for seed in SEEDS:
            plain = _train(f"{size}-{seed}-plain", "--size", size, "--seed", seed)
            took = _train(f"{size}-{seed}", "--size", size, "--seed", seed, "--copy-head")
            found = evaluation(f"{size}-{seed}", 500)
            held_out = ", ".join(f"{pair['p']:.3f}" for pair in found["heldout"])
            show(
                f"{size}, seed {seed}",
                took,
                "none",
                plain,
                more=f"KL {found['kl']:.5f}, held out {held_out}",
            )


def text() -> None:
    if path := reference_file("tinyshakespeare.txt"):
        plain = 2000 * _a_plain_step(300, 12, path)
        for seed in range(3):
            took = _train(f"seed-{seed}", "--data", path, "--seed", seed)
            loss = (
                f"loss {evaluation(f'seed-{seed}')['val_loss']:.3f} on the whole validation split"
            )
            show(f"seed {seed}", took, "2,000 AdamW steps", plain, more=loss)


def database() -> None:
    if path := reference_file("chinook.sqlite"):
        built_in, took = _train("built-in"), _train("chinook", "--db", path)
        show(
            "chinook",
            took,
            "the built-in run",
            built_in,
            more=f"runs {evaluation('chinook')['executes']:.2%}",
        )


def _train(folder: str, *flags: object, **environment: str) -> float:
    return seconds(partial(run, "train", "--checkpoint", folder, *flags, **environment))


def _a_plain_step(*arguments: object, **environment: str) -> float:
    script = Path(__file__).with_name("plain_steps.py")
    return float(run(script, *arguments, program=sys.executable, **environment))
