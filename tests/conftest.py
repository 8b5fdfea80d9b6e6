import gc
import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import safetensors.torch
import torch
from hypothesis import HealthCheck, settings

import core
from core.runs import process
from core.settings import Settings
from core.tasks.loading import write_corpus
from core.tasks.source import Source
from tests.helpers import COLUMNS, VERSE, downloaded, lines, train
from tinysql_tui.cli.main import run as run_command

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
os.environ["OMP_NUM_THREADS"] = "1"  # tests run side by side, and so do the trainers they start
torch.set_num_threads(1)
process.NICENESS = 0  # or, while other tests keep every core busy, a trainer gets next to no time


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks through all of torch and transformers


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def reference():
    folder = os.environ.get("TINYSQL_REFERENCE")
    if not folder or not Path(folder).is_dir():
        pytest.skip("TINYSQL_REFERENCE does not name the folder of outside data")
    return Path(folder)


@pytest.fixture(scope="session")
def few_queries(tmp_path_factory):
    """The built-in grammar, but a corpus that is quick to load."""
    folder = tmp_path_factory.mktemp("corpus")
    write_corpus(folder, 4000, 1)
    return Source((str(folder),))


@pytest.fixture(scope="session")
def verse(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "verse.txt"
    path.write_text(VERSE, "utf-8")
    return Source((str(path),))


@pytest.fixture(scope="session")
def run(tmp_path_factory, few_queries):
    folder = tmp_path_factory.mktemp("runs") / "micro"
    return train(folder, source=few_queries, size="micro", steps=160, snapshots=None)


@pytest.fixture(scope="session")
def copy_run(tmp_path_factory, few_queries):
    folder = tmp_path_factory.mktemp("runs") / "copy"
    return train(folder, source=few_queries, size="micro", steps=None, copy_head=True)


@pytest.fixture(scope="session")
def text_run(tmp_path_factory, verse):
    return train(tmp_path_factory.mktemp("runs") / "verse", source=verse, steps=40, context=16)


@pytest.fixture(scope="session")
def asked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    with closing(sqlite3.connect(folder / "pets.db")) as db:
        db.executescript(
            f"CREATE TABLE pets ({','.join(COLUMNS)}); INSERT INTO pets VALUES (1,2,3,4,5,6,7,8)"
        )
    source = Source(pairs=lines(folder / "pets.jsonl"), db=str(folder / "pets.db"))
    settings = Settings.suited_to(source, steps=120, snapshots=4, threads=1)
    return train(folder / "run", **vars(settings))


@pytest.fixture(scope="session")
def lm(run):
    return core.load(run)


@pytest.fixture(scope="session")
def gpt2_folder(tmp_path_factory):
    """A small GPT-2 with random weights, in the layout that `transformers` saves."""
    import tokenizers

    folder = tmp_path_factory.mktemp("gpt2")
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(
        [VERSE], 400, special_tokens=["<|endoftext|>"], show_progress=False
    )
    tokenizer.save(str(folder / "tokenizer.json"))
    size = tokenizer.get_vocab_size()
    config = {"model_type": "gpt2", "vocab_size": size, "n_positions": 64, "n_embd": 32}
    (folder / "config.json").write_text(json.dumps(config | {"n_layer": 2, "n_head": 4}))
    block = {"ln_1": [32], "attn.c_attn": [32, 96], "attn.c_proj": [32, 32]}
    block |= {"ln_2": [32], "mlp.c_fc": [32, 128], "mlp.c_proj": [128, 32]}
    modules = {f"h.{n}.{name}": shape for n in range(2) for name, shape in block.items()}
    shapes = {"wte.weight": [size, 32], "wpe.weight": [64, 32]}
    for name, shape in (modules | {"ln_f": [32]}).items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    torch.manual_seed(0)
    weights = {
        f"transformer.{name}": 0.3 * torch.randn(shape) + ("ln_" in name and "weight" in name)
        for name, shape in shapes.items()
    }
    safetensors.torch.save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return folder


@pytest.fixture(scope="session")
def chat_folder(gpt2_folder, tmp_path_factory):
    folder = shutil.copytree(gpt2_folder, tmp_path_factory.mktemp("chat") / "model")
    template = "{% for turn in messages %}{{ turn.role }}: {{ turn.content }}\n{% endfor %}sat:"
    (folder / "chat_template.jinja").write_text(template)
    return folder


@pytest.fixture(scope="session")
def asked_freely(tmp_path_factory):
    """Of --task ask, on one small table."""
    folder = tmp_path_factory.mktemp("asked")
    rows = [f"{town},{5 * at},{at % 4}" for at, town in enumerate(["Lima", "Oslo", "Paris"] * 4)]
    (folder / "sales.csv").write_text("\n".join(["region,price,qty", *rows]))
    source = Source(task="ask", db=str(folder / "sales.csv"))
    settings = Settings.suited_to(source, steps=400, threads=1, snapshots=2, sample_every=999)
    return train(folder / "run", **vars(settings))


@pytest.fixture(scope="session")
def real_gpt2():
    return core.load(downloaded("openai-community/gpt2"))


@pytest.fixture
def cli(capsys):
    """Run a command that must succeed, and return what it printed."""

    def call(*arguments):
        capsys.readouterr()
        status = run_command([str(argument) for argument in arguments])
        out, call.err = capsys.readouterr()
        assert status == 0, call.err
        return out

    return call


@pytest.fixture
def refused(capsys):
    """Run a command that must fail, and return its one line of error."""

    def call(*arguments):
        capsys.readouterr()
        assert run_command([str(argument) for argument in arguments]) != 0
        out, err = capsys.readouterr()
        assert not out and "Traceback" not in err
        assert err.splitlines()[-1].startswith("error: ")
        return err.splitlines()[-1]

    return call
