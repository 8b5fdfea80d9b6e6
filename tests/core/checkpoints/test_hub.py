"""The first download, from a stand-in hub on localhost."""

import json
import os
import time
from pathlib import Path

import psutil
import pytest
import safetensors.torch
import torch
from huggingface_hub import constants, hf_api, hf_hub_download

import core
from core.checkpoints import hugging_face
from core.checkpoints.hub import _bar, download
from tests.core.checkpoints.test_open_models import saved
from tests.helpers import COMMAND
from tests.stand_in_hub import REPOSITORY, files_of, serving
from tests.terminal import Terminal

NAME = f"hf:{REPOSITORY}"
FIRST, SECOND = "a" * 40, "b" * 40
pytestmark = pytest.mark.filterwarnings("ignore:.*use of forkpty")


@pytest.fixture
def hub(gpt2_folder, tmp_path, monkeypatch):
    files = files_of(gpt2_folder)
    with serving({FIRST: files, SECOND: files | {"model.safetensors": b"newer"}}) as hub:
        address = hub.url + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address)
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.setattr(hf_api.api, "endpoint", hub.url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        hub.environment = {
            "HF_ENDPOINT": hub.url,
            "HF_HOME": str(tmp_path),
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": "0",
        }
        yield hub


@pytest.mark.parametrize(
    ("arguments", "words"),
    [([], "surprise at"), (["generate", "--prompt", "the cat", "--tokens", "1"], "the cat")],
)
def test_the_first_download_works_on_a_terminal(hub, arguments, words):
    pytest.importorskip("termios", reason="needs a POSIX pseudo-terminal")
    with Terminal([COMMAND, *arguments, "--checkpoint", NAME], **hub.environment) as terminal:
        terminal.until(words, 40)
        terminal.send("q")
        assert terminal.wait() == 0
    assert "model.safetensors" in hub.fetched


def test_every_file_is_of_one_commit_and_is_fetched_once(hub, gpt2_folder):
    hub.moves_on, shares = True, []
    lm = core.load(NAME, progress=shares.append)
    assert lm.next_probs("the").equal(core.load(gpt2_folder).next_probs("the"))
    assert shares[-1] == 1
    core.load(f"{NAME}@{FIRST}")
    assert sorted(hub.fetched) == sorted(set(hub.fetched))


def test_only_what_is_needed_is_fetched(hub):
    spare = ["pytorch_model.bin", "vocab.json", "merges.txt", "onnx/config.json", "modeling.py"]
    hub.commits[FIRST] |= dict.fromkeys(spare, b"spare")
    download(REPOSITORY, None, weights=False)
    assert hub.fetched == ["config.json", "tokenizer.json"]
    core.load(NAME)
    assert hub.fetched[2:] == ["model.safetensors"]


def test_weights_in_several_files_are_all_fetched(hub, gpt2_folder):
    folder, shares = saved("qwen2", gpt2_folder, shard="20KB"), []
    hub.commits[FIRST] = files_of(folder)
    lm = core.load(NAME, progress=shares.append)
    assert lm.next_probs("the").equal(core.load(folder).next_probs("the"))
    assert shares == sorted(shares) and shares[0] < shares[-1] == 1


def test_a_cached_branch_is_checked_again(hub, gpt2_folder):
    weights = safetensors.torch.load_file(gpt2_folder / "model.safetensors")
    doubled = {name: 2 * weight for name, weight in weights.items()}
    hub.commits[SECOND]["model.safetensors"] = safetensors.torch.save(doubled)
    assert core.load(NAME).origin == f"{NAME}@{FIRST}"
    hub.branches["main"] = SECOND
    assert core.load(NAME).model.token_embedding.equal(doubled["transformer.wte.weight"])


@pytest.mark.parametrize("trouble", ["offline", "busy", "silent"])
def test_the_cache_serves_when_the_hub_does_not(hub, monkeypatch, trouble):
    core.load(NAME)
    monkeypatch.setattr("core.checkpoints.hub.ANSWER_SECONDS", 0.1)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", trouble == "offline")
    hub.refusals["api"] = 503, ""
    if trouble == "silent":
        hub.answers.clear()
    lm = core.load(NAME)
    assert lm.origin == f"{NAME}@{FIRST}" and not lm.notes


def test_a_dropped_connection_is_named_and_what_a_quit_left_is_removed(hub, monkeypatch):
    hub.drops_weights = True
    monkeypatch.setattr(time, "sleep", lambda _: None)  # between the client's own retries
    with pytest.raises(core.TinySQLError, match="broke off"):
        core.load(NAME)
    (blobs,) = Path("hub").glob("models--*/blobs")
    (blobs / "f00d.1234.incomplete").write_bytes(b"half")
    hub.drops_weights = False
    core.load(NAME)
    assert not list(blobs.glob("*.incomplete"))


def test_a_missing_model_is_named(hub):
    with pytest.raises(core.TinySQLError, match="not a public model"):
        core.load("hf:some/other")


@pytest.mark.parametrize(("status", "words"), [(404, "was not found"), (403, "HTTP 403")])
def test_a_mirror_may_refuse_what_it_lacks_without_saying_why(hub, gpt2_folder, status, words):
    hub.bare_refusal = status
    assert core.load(NAME).next_probs("the").equal(core.load(gpt2_folder).next_probs("the"))
    with pytest.raises(core.TinySQLError, match=words):
        core.load("hf:some/other")


@pytest.mark.parametrize(("file", "status"), [("config.json", 401), ("tokenizer.json", 403)])
def test_a_gated_model_says_how_to_get_access(hub, file, status):
    hub.refusals[file] = status, "GatedRepo"
    with pytest.raises(
        core.TinySQLError, match=r"gated.*terms.*some/model.*hf auth login.*HF_TOKEN"
    ):
        core.load(NAME)


@pytest.fixture
def instruct(hub, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda _: None)  # between the client's own retries
    hub.commits[FIRST]["chat_template.jinja"] = b"{{ messages[0].content }}"
    hub.commits[FIRST]["generation_config.json"] = b'{"eos_token_id": [8, 9]}'


@pytest.mark.parametrize("file", ["chat_template.jinja", "generation_config.json"])
def test_a_busy_hub_is_not_taken_to_lack_a_file(hub, instruct, file):
    hub.refusals[file] = 429, ""
    with pytest.raises(core.TinySQLError, match=r"HTTP 429.*Try again"):
        core.load(NAME)
    hub.refusals.clear()
    tokenizer = core.load(NAME).task.tokenizer
    assert tokenizer.chat and tokenizer.ends == (8, 9)


@pytest.mark.parametrize("trouble", ["busy", "offline"])
def test_what_a_partial_download_lacks_is_fetched_when_it_can_be(
    hub, instruct, monkeypatch, trouble
):
    for file in ("config.json", "tokenizer.json", "model.safetensors"):
        hf_hub_download(REPOSITORY, file)
    hub.refusals["api"] = 429, ""
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", trouble == "offline")
    assert "chat template or stop tokens may be missing" in core.load(NAME).notes[0]
    hub.refusals.clear()
    for offline in (False, True):
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", offline)
        lm = core.load(NAME)
        assert lm.task.tokenizer.chat and lm.task.tokenizer.ends == (8, 9) and not lm.notes


@pytest.mark.parametrize("mirror", [None, 403])
@pytest.mark.parametrize("beside", [False, True])
def test_an_adapter_opens_on_its_base_and_again_offline(hub, beside, mirror, monkeypatch):
    a, b = torch.randn(2, 32), torch.randn(96, 2)
    module = "base_model.model.transformer.h.1.attn.c_attn"
    tensors = {f"{module}.lora_A.weight": a, f"{module}.lora_B.weight": b}
    config = {"peft_type": "LORA", "r": 2, "lora_alpha": 6}
    config |= {"base_model_name_or_path": REPOSITORY, "revision": FIRST}
    files = {"adapter_config.json": json.dumps(config).encode()}
    files["adapter_model.safetensors"] = safetensors.torch.save(tensors)
    hub.commits[SECOND] = hub.commits[FIRST] | files if beside else files
    hub.branches["main"], hub.bare_refusal = SECOND, mirror
    for offline in (False, True):
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", offline)
        lm = core.load(NAME)
        qkv = lm.model.block(1).attention.qkv
        torch.testing.assert_close(qkv.matrix, qkv.weight + 3 * b @ a)
        assert lm.adapter_base.name == f"{NAME}@{SECOND if beside else FIRST}"


def test_an_exported_adapter_names_its_bases_commit(hub, verse, cli):
    core.train("run", start=NAME, lora=2, data=verse.data, steps=1, batch=2, threads=1)
    hub.branches["main"] = SECOND
    cli("export", "--checkpoint", "run", "--adapter", "out")
    config = json.loads(Path("out/adapter_config.json").read_text())
    assert (config["base_model_name_or_path"], config["revision"]) == (REPOSITORY, FIRST)


def test_progress_never_runs_backwards_between_two_bars():
    shares = []
    kind = _bar(shares.append)
    with kind(total=100, name="transfer") as transfer, kind(total=100) as writing:
        for bar, amount in ((transfer, 50), (writing, 10), (transfer, -50), (writing, 90)):
            bar.update(amount)
    assert shares == [0.5, 0.5, 0.5, 1]


def test_a_revision_opens_even_from_an_older_kind_of_file(hub, gpt2_folder):
    weights = safetensors.torch.load_file(gpt2_folder / "model.safetensors")
    torch.save({name: 2 * weight for name, weight in weights.items()}, "older.bin")
    del hub.commits[SECOND]["model.safetensors"]
    hub.commits[SECOND]["pytorch_model.bin"], hub.branches["step8"] = (
        Path("older.bin").read_bytes(),
        SECOND,
    )
    assert core.load(f"{NAME}@step8").model.token_embedding.equal(
        2 * core.load(NAME).model.token_embedding
    )
    with pytest.raises(core.TinySQLError, match="has no revision step9"):
        core.load(f"{NAME}@step9")


def test_a_model_too_large_for_memory_is_refused_before_it_downloads(hub):
    shape = {"n_layer": 100, "n_head": 128, "n_embd": 16384, "n_positions": 64, "vocab_size": 9}
    hub.commits[FIRST]["config.json"] = json.dumps({"model_type": "gpt2"} | shape).encode()
    with pytest.raises(core.TinySQLError, match="GB of memory"):
        core.load(NAME)
    assert hub.fetched == ["config.json"]


def test_memory_is_known_without_sysconf_and_a_container_has_less(monkeypatch):
    reported = psutil.virtual_memory()._replace(total=3_000_000_000)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: reported)
    monkeypatch.delattr(os, "sysconf", raising=False)  # as on Windows
    monkeypatch.setattr(hugging_face, "CONTAINER_LIMITS", ["memory.max"])
    assert hugging_face.machine_memory() == 3e9
    for limit, expected in (("max\n", 3e9), ("2000000000\n", 2e9)):
        Path("memory.max").write_text(limit)
        assert hugging_face.machine_memory() == expected
