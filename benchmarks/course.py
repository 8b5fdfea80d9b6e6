"""Byte pairs, the sums, the README's path, and the whole course."""

import re
import statistics
from collections import Counter
from functools import partial
from itertools import pairwise
from pathlib import Path

import tokenizers

import core
from benchmarks.measure import evaluation, reference_file, run, seconds, show
from core.data import bpe
from core.data.bpe_tokenizer import BPETokenizer
from core.evaluation.free_wording import on_shipped_questions
from tinysql_tui.lessons.lesson import SHIPPED

MERGES = 1000
README = Path(__file__).parents[1] / "README.md"
FEW_PAIRS = "--task", "ask", "--records", 2000, "--steps", 300
QUESTION = "Which city has the most customers?"


def byte_pairs() -> None:
    if not (path := reference_file("tinyshakespeare.txt")):
        return
    text = path.read_text("utf-8")
    took = seconds(lambda: list(bpe.learn(text, MERGES)), repeats=5)
    merges, recounted = [top[0][0] for top in bpe.learn(text, MERGES)], []
    plain = seconds(lambda: recounted.extend(_by_recounting(text)))
    show(
        f"{MERGES:,} merges",
        took,
        "recounting",
        plain,
        more=f"the same merges: {merges == recounted}",
    )
    theirs = tokenizers.ByteLevelBPETokenizer()
    theirs.train_from_iterator([text], 256 + MERGES, show_progress=False)
    ours = len(BPETokenizer(merges).cut(text))
    show(
        "the text's length",
        ours,
        "the tokenizers library's",
        len(theirs.encode(text).ids),
        "tokens",
    )
    for name, flags in {"characters": (), "bpe": ("--tokenizer", "bpe")}.items():
        run("train", "--data", path, "--checkpoint", name, *flags)
        found = evaluation(name)
        print(f"  {name}: loss {found['val_loss']:.3f}, {found['bits_per_byte']:.3f} bits per byte")


def _by_recounting(text: str) -> list[bpe.Pair]:
    """It too takes each different word only once, and rewrites only those that hold the pair."""
    words, merges = Counter(map(bpe.bytes_of, bpe.WORD.findall(text))), []
    for _ in range(MERGES):
        counts: dict[bpe.Pair, int] = {}
        for word, times in words.items():
            for pair in pairwise(word):
                counts[pair] = counts.get(pair, 0) + times
        merges.append(best := max(counts, key=counts.__getitem__))
        words = {bpe.joined(w, best) if best[0] in w else w: times for w, times in words.items()}
    return merges


def sums() -> None:
    for task in ("sum", "sum-steps"):
        for seed in range(3):
            run("train", "--task", task, "--seed", seed, "--checkpoint", folder := f"{task}-{seed}")
            print(
                f"  {task}, seed {seed}: {evaluation(folder, 500)['exact']:.1%} right", flush=True
            )


def readme_path() -> None:
    commands = re.findall(
        r"(?m)^tinysql-tui (--(?:task forum|from checkpoints).*?) *(?:#|$)", README.read_text()
    )
    built_in = [seconds(partial(run, "train"))]
    times = [seconds(partial(run, "train", *command.split())) for command in commands[:3]]
    print("   ", run("ask", QUESTION).splitlines()[0])
    built_in.append(seconds(partial(run, "train")))
    parts = " + ".join(f"{took:.0f}" for took in times)
    show("the path", sum(times), "the built-in run", statistics.mean(built_in), more=f"{parts} s")
    for folder in sorted(Path("checkpoints").glob("ask-from-*")):
        free, found = on_shipped_questions(core.load(folder)), evaluation(str(folder), 1000)
        print(
            f"    {folder.name}: right rows {found['rows_match']:.3f}, at a temperature of 1"
            f" {found['pass_at_1']:.3f}; of {free.answerable} free, {free.right} right and"
            f" {free.wrong} wrong"
        )


def pretraining() -> None:
    """The control is the same fine-tuning, from the pretraining run's own random first weights."""
    for seed in range(5):
        run("train", "--task", "forum", "--seed", seed, "--checkpoint", base := f"forum-{seed}")
        for name, start in (("pretrained", base), ("not", min(Path(base, "snapshots").iterdir()))):
            folder = f"{name}-{seed}"
            run("train", "--from", start, *FEW_PAIRS, "--seed", seed, "--checkpoint", folder)
            found = evaluation(folder, 1000)
            scores = f"right rows {found['rows_match']:.3f}, loss {found['val_loss']:.3f}"
            print(f"  seed {seed}, {name}: {scores}", flush=True)


def whole_course() -> None:
    """Each lesson is played twice. The second time finds its runs, and trains nothing."""
    built_in, trained = [], 0.0
    for name in (name for name in SHIPPED if name != "ioi"):
        first, again = (seconds(partial(run, "lessons", "--check", name)) for _ in range(2))
        trained += first - again
        print(f"  {name}: {first:.0f} s, and then {again:.0f} s", flush=True)
        if name in ("basics", "grokking", "rewards", "tour"):
            built_in.append(seconds(partial(run, "train", "--checkpoint", f"built-in-{name}")))
    show("training for the course", trained, "the built-in run", statistics.mean(built_in))
