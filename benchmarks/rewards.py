"""Reward runs: what they reach, how long they take, and a step beside TRL's."""

import json
import math
import statistics
import sys
from functools import partial
from pathlib import Path

import torch

from benchmarks.measure import evaluation, run, seconds, show
from core.training.recipes import quickest_dtype

SEEDS, RECORDS = range(5), 2000
TRL_PYTHON = Path(sys.prefix, "trl", "bin", "python")
PROMPTS, GROUP, STEPS = 16, 8, 8


def closed_form() -> None:
    for seed in SEEDS:
        built_in = _train(first := f"tiny-{seed}", "--seed", seed)
        rate = _rate(first, "GROUP")
        for beta in (1, 0.5):
            flags = "--from", first, "--reward", "contains:GROUP", "--beta", beta, "--seed", seed
            took = _train(folder := f"{first}-{beta}", *flags)
            lifted = rate * math.exp(1 / beta)
            reached = (
                f"{_rate(folder, 'GROUP'):.3f}, where {lifted / (lifted + 1 - rate):.3f} is best"
            )
            show(f"seed {seed}, β = {beta}", took, "the built-in run", built_in, more=reached)


def preferences() -> None:
    for seed in range(3):
        built_in = _train(base := f"tiny-{seed}", "--seed", seed)
        lifted = (rate := _rate(base, "LIMIT")) * math.exp(1 / 0.7)
        flags = "--from", base, "--prefer", "contains:LIMIT", "--beta", 0.7, "--seed", seed
        took = _train(folder := f"{base}-dpo", *flags)
        reached = f"{_rate(folder, 'LIMIT'):.3f}, where {lifted / (lifted + 1 - rate):.3f} is best"
        show(f"seed {seed}", took, "the built-in run", built_in, more=reached)
    _loss_beside_trls(base, folder)


def _loss_beside_trls(base: str, trained: str) -> None:
    import core
    from core.data.corpus import Example
    from core.stages.prefer import FIRST_WINS, dpo_loss
    from core.training.samples import Samples

    if not TRL_PYTHON.exists():
        print("  skipped: run `make trl` to install TRL")
        return
    before, after = core.load(base), core.load(trained)
    queries = [query for query in before.generate("", 40) if query.endswith(";")][:32]
    pairs = [
        {"prompt": "<s>", "chosen": f" {chosen}", "rejected": f" {rejected}"}
        for chosen, rejected in zip(queries[::2], queries[1::2], strict=True)
    ]
    Path("pairs.jsonl").write_text("\n".join(map(json.dumps, pairs)))
    samples = Samples.of(
        [Example(tuple(before.encode(one))) for one in queries], after.model, [FIRST_WINS] * 16
    )
    ratios = samples.answer_log_probs(after.model) - samples.answer_log_probs(before.model)
    snapshots = (max(Path(folder, "snapshots").iterdir()) for folder in (base, trained))
    script = Path(__file__).with_name("trl_dpo.py")
    theirs = run(script, *snapshots, "pairs.jsonl", 0.7, program=str(TRL_PYTHON)).splitlines()[-1]
    ours = dpo_loss(0.7 * ratios, samples.verdicts)
    print(f"  the loss of 16 pairs: {ours:.6f}, and TRL's is {float(theirs):.6f}")


def questions() -> None:
    """A built-in run is timed before each and after, since a machine's speed drifts."""
    for seed in SEEDS:
        _train(weak := f"weak-{seed}", "--task", "ask", "--records", RECORDS, "--seed", seed)
        print(f"  seed {seed}, taught {RECORDS:,}: {_tries(weak)}")
        built_in = [seconds(partial(run, "train"))]
        for reward, *more in (["right-rows"], ["runs", "--beta", "0"]):
            flags = "--from", weak, "--reward", reward, *more, "--seed", seed
            took = _train(folder := f"{weak}-{reward}", *flags)
            built_in.append(seconds(partial(run, "train")))
            passed, total = _logged(folder)[-1]["executes"]
            reached = f"{_tries(folder)}; {passed / total:.1%} run"
            show(reward, took, "the built-in run", statistics.mean(built_in[-2:]), more=reached)


def beside_trl() -> None:
    if not TRL_PYTHON.exists():
        print("  skipped: run `make trl` to install TRL")
        return
    baselines = {"tuned for a CPU": ["tuned"]}
    if quickest_dtype(torch.device("cpu")) == torch.bfloat16:  # or else its default takes minutes
        baselines["as it comes"] = []
    _train("tiny")
    script, rounds = Path(__file__).with_name("trl_steps.py"), []
    for turn in range(3):
        flags = "--reward", "contains:GROUP", "--beta", 0.5, "--batch", PROMPTS, "--group", GROUP
        _train(
            folder := f"ours-{turn}",
            "--from",
            "tiny",
            *flags,
            "--steps",
            STEPS,
            "--snapshots",
            1,
            "--sample-every",
            STEPS,
        )
        ends = [point["seconds"] for point in _logged(folder) if point["kind"] == "step"]
        snapshot = max(Path("tiny/snapshots").iterdir())
        trl = partial(run, script, snapshot, PROMPTS, GROUP, STEPS, program=str(TRL_PYTHON))
        theirs = [float(trl(*flags).splitlines()[-1]) for flags in baselines.values()]
        rounds.append(((ends[-1] - ends[1]) / (STEPS - 2), *theirs))
    ours, *theirs = map(statistics.median, zip(*rounds, strict=True))
    for how, took in zip(baselines, theirs, strict=True):
        show(f"a step of {PROMPTS * GROUP} samples", ours, f"TRL's GRPO, {how}", took)


def _train(folder: str, *flags: object) -> float:
    return seconds(partial(run, "train", "--checkpoint", folder, *flags))


def _rate(folder: str, word: str, count: int = 10_000) -> float:
    written = run("generate", "--checkpoint", folder, "--n", count, "--temperature", 1)
    return sum(word in line for line in written.splitlines()) / count


def _tries(folder: str) -> str:
    found = evaluation(folder, 300)
    return f"first try {found['pass_at_1']:.3f}, within 16 {found['pass_at_16']:.3f}"


def _logged(folder: str) -> list[dict]:
    return list(map(json.loads, Path(folder, "metrics.jsonl").read_text().splitlines()))
