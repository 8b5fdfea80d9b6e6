"""Training a model further: a small one whole, and an open one through LoRA."""

import json
import statistics
import sys
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import core
from benchmarks.app import EMPTY_APP, LARGE, key_time, pause, until
from benchmarks.measure import COMMAND, evaluation, p95, run, seconds, show
from core.checkpoints.bases import locate
from core.data.corpus import Example
from core.evaluation.losses import loss_on
from core.tasks.loading import load_dataset
from core.tasks.source import Source
from tests.terminal import Terminal

MODEL, PAIRS = "hf:HuggingFaceTB/SmolLM2-135M", 1000
LORA = "--from", MODEL, "--lora", 8, "--pairs", "pairs.jsonl"
OUR_STEPS, PEFT_STEPS = 90, 60  # of 4 examples, and of 8
# A child's peak memory starts from its parent's, so a small process stands between.
WATCHER = """import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - started, used.ru_maxrss / 1024)"""


class Process(NamedTuple):
    seconds: float
    megabytes: float
    lines: list[str]


def fine_tune() -> None:
    """In turns, since a machine's speed drifts."""
    for seed in range(3):
        train, first, tuned = partial(run, "train", "--seed", seed), f"tiny-{seed}", f"ask-{seed}"
        built_in = seconds(partial(train, "--checkpoint", first))
        took = seconds(
            partial(train, "--checkpoint", tuned, "--from", first, "--task", "ask-narrow")
        )
        found = evaluation(tuned, 500)
        quality = f"loss {found['val_loss']:.4f}, on the old data {found['old_loss']:.3f}"
        show(f"seed {seed}", took, "the built-in run", built_in, more=quality)


def lora() -> None:
    """Both are judged on all the validation pairs, and neither is timed while it is."""
    folder = locate(MODEL).folder  # so that neither is timed while it downloads
    _write_pairs()
    ours = _watched(COMMAND, "train", "--checkpoint", "run", *LORA, "--steps", OUR_STEPS)
    val = _write_examples("run")
    script = Path(__file__).with_name("plain_lora.py")
    theirs = _watched(sys.executable, script, folder, "examples.json", PEFT_STEPS)
    goal, judging = map(float, theirs.lines[-1].split())

    loss = loss_on(core.load("run"), val)
    verdict = f"loss {loss:.4f} against {goal:.4f}: {'' if loss <= goal else 'NOT '}as good"
    show("launch to exit", ours.seconds, "PEFT", theirs.seconds - judging, more=verdict)
    show("peak memory", ours.megabytes, "PEFT", theirs.megabytes, "MB")


def lora_keys(rounds: int = 8) -> None:
    """The empty app has its turn after each round, beside the same trainer."""
    locate(MODEL)
    _write_pairs()
    ours: list[float] = []
    theirs: list[float] = []
    with (
        Terminal(EMPTY_APP, LARGE) as empty,
        Terminal([COMMAND, "--new", *LORA, "--steps", 1000], LARGE) as terminal,
    ):
        until(empty, "ready", time.perf_counter())
        terminal.until("head L0 H0", 300)
        while '"kind": "step"' not in next(Path().glob("checkpoints/*/metrics.jsonl")).read_text():
            pause(terminal, 1)
        for _ in range(rounds):
            ours += [key_time(terminal, "h", f"L0 H{head}") for head in range(1, 9)]
            ours += [key_time(terminal, "H", f"L0 H{head}") for head in range(7, -1, -1)]
            theirs += [key_time(empty, key, f"pressed-{key}") for key in "ab" * 8]
        assert "● training" in terminal.text
        terminal.send("q")
        terminal.wait()
    medians = " against ".join(f"{1000 * statistics.median(one):.1f}" for one in (ours, theirs))
    what = "another head, 95th percentile"
    show(what, 1000 * p95(ours), "an empty app", 1000 * p95(theirs), "ms", f"median {medians}")


def _write_pairs() -> None:
    dataset = load_dataset(Source(task="ask-narrow"), 256)
    lines = []
    for ids in list(dict.fromkeys(dataset.corpus.train))[:PAIRS]:
        question, _, answer = dataset.task.tokenizer.decode(ids).partition(" ? ")
        lines.append(json.dumps({"question": f"{question}?", "answer": answer}) + "\n")
    assert len(lines) == PAIRS
    Path("pairs.jsonl").write_text("".join(lines))


def _write_examples(folder: str) -> list[Example]:
    """In the run's own token ids. Returns those that validate."""
    lm = core.load(folder)
    corpus = lm.dataset().corpus
    train, val = (
        [Example(ids, lm.task.tokenizer.answer_at(ids)) for ids in split]
        for split in (corpus.train, corpus.val)
    )
    Path("examples.json").write_text(json.dumps({"train": train, "val": val}))
    return val


def _watched(*command: object) -> Process:
    *lines, last = run("-c", WATCHER, *command, program=sys.executable).splitlines()
    took, megabytes = map(float, last.split())
    return Process(took, megabytes, lines)
