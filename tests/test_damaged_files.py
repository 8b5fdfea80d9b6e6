"""Every file that is read, damaged at random: it still works, or the error is one of ours."""

import json
import os
import pickle
import random
import re
import shutil
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
import torch

import core
from core.checkpoints.header import GARBLED
from core.data.bpe_tokenizer import BPETokenizer
from core.errors import TinySQLError
from core.runs.planning import check
from core.settings import Settings
from core.tasks.dataset import Dataset
from core.tasks.loading import load_dataset
from core.tasks.source import Source
from tests.core.checkpoints.test_open_models import saved
from tests.core.tasks.test_grammar_files import PETS
from tests.helpers import PAIRS, controller_on, lines, screen_of, showing, table, train
from tinysql_tui.lessons import lesson
from tinysql_tui.lessons.answers import AnswerFile
from tinysql_tui.lessons.results import results_of
from tinysql_tui.panes import VIEWS
from tinysql_tui.panes.training.step_history import StepState

ROOT = Path(core.__file__).parents[1]
TRIES = int(os.environ.get("TINYSQL_MONKEY", "300")) // 6
WRONG_VALUES = [
    b"-1",
    b"0",
    b"1e999",
    b"0.5",
    b'""',
    b'"x"',
    b"[]",
    b"[1]",
    b"{}",
    b"true",
    b"null",
]
A_VALUE = re.compile(rb'(?<=[:=] )(?:"[^"]*"|[\w.+-]+|\[[^][]*\]|\{[^{}]*\})')


def damaged(content, rng):
    """Cut short, a bit flipped, a line lost or repeated, or a value of the wrong kind."""
    at, rows = rng.randrange(len(content)), content.splitlines(True)
    row, values = rng.randrange(len(rows)), list(A_VALUE.finditer(content[:20_000]))
    if values and rng.random() < 0.6:
        start, end = rng.choice(values).span()
        return content[:start] + rng.choice(WRONG_VALUES) + content[end:]
    return rng.choice(
        [
            content[:at],
            content[:at] + bytes([content[at] ^ 1 << rng.randrange(8)]) + content[at + 1 :],
            b"".join(rows[:row] + rows[row + 1 :]),
            b"".join(rows[: row + 1] + rows[row:]),
        ]
    )


def survives(path, read, tries=TRIES):
    read()
    path, content = Path(path), Path(path).read_bytes()
    rng = random.Random(path.name)
    for _ in range(tries):
        path.write_bytes(damaged(content, rng))
        with suppress(TinySQLError):
            read()
    path.write_bytes(content)


def trainable(**source):
    def read():
        settings = Settings.suited_to(Source(**source)) if "data" not in source else None
        load_dataset(Source(**source).absolute(), settings.context or 64 if settings else 64)
        return settings and check(settings)

    return read


@pytest.mark.parametrize("name", ["pets", "nested"])
def test_a_grammar(name, monkeypatch):
    monkeypatch.setattr(
        Dataset, "drawn", lambda task, *_: task.records(5, 0) and Dataset(None, task, [])
    )
    shipped = ROOT / f"core/tasks/builtin/{name}.toml"
    pets = f'answer = "SELECT"\nunseen = 0.2\nexamples = ["SELECT"]\n[settings]\nsteps = 9\n{PETS}'
    Path("task.toml").write_bytes(pets.encode() if name == "pets" else shipped.read_bytes())
    survives("task.toml", trainable(task="task.toml"), TRIES // 2)


@pytest.mark.parametrize("name", ["pairs.jsonl", "pairs.json", "pairs.csv", "pairs.tsv"])
def test_pairs(name):
    lines("pairs.jsonl"), table("pairs.csv", ","), table("pairs.tsv", "\t")
    Path("pairs.json").write_text(json.dumps(PAIRS, indent=1))
    survives(name, trainable(pairs=name))


@pytest.mark.parametrize("dialect", ["sqlite", "mysql", "postgres"])
def test_a_file_of_queries(dialect):
    Path("a.sql").write_text("-- all\nSELECT 'it''s', \"b\" /* c */ FROM t WHERE x = $$y$$;\n" * 4)
    survives("a.sql", trainable(data=("a.sql",), dialect=dialect))


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("tinysql_tui/lessons/shipped/*.toml")), ids=lambda path: path.stem
)
def test_a_lesson(path):
    Path("shipped").mkdir(), Path("shipped/apology.txt").write_text("a text")
    survives(
        shutil.copy(path, "shipped/mine.toml"), lambda: lesson.read_lesson("shipped/mine.toml")
    )


def test_a_students_answers():
    Path("class").mkdir()
    for name in ("a.json", "b.json"):
        (file := AnswerFile(Path("class", name))).note("forward", 4, True, {"answer": "1"})
        file.note("forward", 7, marks={"goal": "met"})

    def read():
        assert '"a.json"' in results_of(Path("class"), lambda _: None)
        AnswerFile(Path(shutil.copy("class/b.json", "mine.json"))).note(
            "forward", 4, marks={"answer": ""}
        )

    survives("class/b.json", read, 4 * TRIES)


def test_stored_merges_are_refused_or_cut_text_as_they_say():
    stored = BPETokenizer([(b"a", b"b"), (b"ab", b"c")]).to_json()
    content, rng, outcomes = json.dumps(stored, indent=1).encode(), random.Random(0), Counter()
    for _ in range(200):
        try:
            tokenizer = BPETokenizer.from_json(read := json.loads(damaged(content, rng)))
        except GARBLED:  # which a snapshot's reader calls damage
            outcomes["refused"] += 1
            continue
        outcomes["whole" if read == stored else "changed"] += 1
        ids = tokenizer.encode("abc")
        assert b"".join(map(tokenizer.bytes_of, ids)) == b"abc"
        assert len(tokenizer.vocabulary) == 256 + len(read["merges"]) + len(read["marks"])
        assert read != stored or ids == [257]
    assert outcomes["refused"] > 50 and outcomes["changed"]


@pytest.mark.parametrize("name", ["run.json", "metrics.jsonl"])
def test_a_reward_runs_small_files(name, run):
    train("run", size="tiny", steps=2, batch=2, start=str(run), reward="contains:GROUP")

    def look():
        controller = controller_on("run")
        controller.subject = StepState.put(controller.subject, phase="history")
        for view in ("loss", "compare", "about"):
            assert "went wrong" not in screen_of(showing(controller, view))

    survives(f"run/{name}", look)


@pytest.mark.parametrize("family", ["llama 3", "neox", "gpt2"])
def test_an_open_models_folder(family, gpt2_folder):
    if family == "gpt2":
        shutil.copytree(gpt2_folder, "model")
    else:
        saved(family, gpt2_folder, shard="60KB")
    settings = {"chat_template": "{{ messages[0].content }}", "eos_token": "<|endoftext|>"}
    Path("model/tokenizer_config.json").write_text(json.dumps(settings))
    for path in sorted(Path("model").iterdir()):
        tries = TRIES * 2 if path.name == "config.json" else TRIES // 3
        survives(path, lambda: core.load("model").generate("the cat", tokens=2), tries)


@pytest.mark.parametrize("name", ["ckpt.pt", "meta.pkl"])
def test_nanogpts_files(name):
    shapes = {"wte": (2, 2), "wpe": (4, 2), "ln_f": (2,), "h.0.ln_1": (2,), "h.0.ln_2": (2,)}
    shapes |= {"h.0.attn.c_attn": (6, 2), "h.0.attn.c_proj": (2, 2)}
    shapes |= {"h.0.mlp.c_fc": (8, 2), "h.0.mlp.c_proj": (2, 8)}
    weights = {f"transformer.{name}.weight": torch.ones(shape) for name, shape in shapes.items()}
    shape = {"n_layer": 1, "n_head": 1, "n_embd": 2, "vocab_size": 2, "block_size": 4}
    torch.save({"model": weights, "model_args": shape | {"bias": False}}, "ckpt.pt")
    Path("meta.pkl").write_bytes(pickle.dumps({"itos": {0: "a", 1: "b"}}))
    survives(name, lambda: core.load("ckpt.pt").generate("a", tokens=2))


@pytest.mark.parametrize("name", ["run.json", "status.json", "control.json", "metrics.jsonl"])
def test_a_runs_small_files(name, run):
    shutil.copytree(run, "run")
    Path("run/control.json").write_text('{"paused": false, "until": 0, "pace": 2}')
    log = Path("run/metrics.jsonl")
    log.write_text("".join(log.read_text().splitlines(True)[-4:]))

    def look():
        controller = controller_on("run")
        controller.subject = StepState.put(controller.subject, phase="history")
        for view in ("loss", "compare", "about", "step"):
            assert "went wrong" not in screen_of(showing(controller, view))

    survives(f"run/{name}", look)


@pytest.mark.parametrize("lost", ["verse.txt", "run/snapshots", "run/metrics.jsonl", "run"])
def test_every_view_survives_the_loss_of_a_file_while_the_run_is_open(lost, verse):
    shutil.copy(verse.data[0], "verse.txt")
    controller = controller_on(train("run", source=Source(("verse.txt",)), context=8, steps=2))
    screen_of(controller)
    shutil.move(lost, "elsewhere")
    controller.poll()
    for view in VIEWS:
        assert "went wrong" not in screen_of(showing(controller, view)), view
