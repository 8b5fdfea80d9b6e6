"""`--task ask`, on questions that its grammar did not write."""

import json
from functools import partial

import core
from benchmarks.fine_tuning import MODEL
from benchmarks.measure import REFERENCE, reference_file, run, seconds, show
from core.checkpoints.bases import locate
from core.evaluation.free_wording import Question, Tally, on_shipped_questions, tally

SET_ASIDE = "concert_singer", "network_1"  # never looked at while the wordings were written


def built_in(seeds: int = 2) -> None:
    for seed in range(seeds):
        _timed(f"seed {seed}", f"ask-{seed}", "--seed", seed)
        print(f"    {_in_words(on_shipped_questions(core.load(f'ask-{seed}')))}")
    if chinook := reference_file("chinook.sqlite"):
        _timed("Chinook", "chinook", "--db", chinook)


def spider() -> None:
    if not (file := reference_file("spider-simple/questions.jsonl")):
        return
    by_database: dict[str, list[Question]] = {}
    for row in map(json.loads, file.read_text("utf-8").splitlines()):
        by_database.setdefault(row["db"], []).append(Question(row["question"], row["answer"]))
    for name, questions in by_database.items():
        database = REFERENCE / "spider-simple" / f"{name}.sqlite"
        run("train", "--task", "ask", "--db", database, "--checkpoint", name)
        label = f"{name} (set aside)" if name in SET_ASIDE else name
        print(f"  {label}: {_in_words(tally(core.load(name), questions))}", flush=True)


def open_model() -> None:
    locate(MODEL)
    _timed("SmolLM2-135M with LoRA", "lora", "--from", MODEL, "--lora", 8)
    print(f"    {_in_words(on_shipped_questions(core.load('lora')))}")


def _timed(what: str, folder: str, *flags: object) -> None:
    """Against the mean of a built-in run just before and one just after."""
    before = seconds(partial(run, "train"))
    took = seconds(partial(run, "train", "--task", "ask", "--checkpoint", folder, *flags))
    show(what, took, "the built-in run", (before + seconds(partial(run, "train"))) / 2)


def _in_words(found: Tally) -> str:
    return (
        f"{found.right} right, {found.wrong} wrong and {found.declined} declined, of"
        f" {found.answerable} that can be answered and {found.unanswerable} that cannot"
    )
