import json
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import safetensors.torch
import torch

import core
from core.checkpoints.snapshot import write_snapshot
from core.errors import TinySQLError

TEXT = "the café cat, 日本 and Zebras"


def test_probabilities_and_attention_match_transformers(gpt2_folder):
    import transformers

    trace = core.load(gpt2_folder).trace(TEXT)
    theirs = transformers.GPT2LMHeadModel.from_pretrained(gpt2_folder, attn_implementation="eager")
    with torch.no_grad():
        output = theirs(torch.tensor([trace.ids]), output_attentions=True)
    torch.testing.assert_close(trace.probs, output.logits[0].softmax(-1), atol=1e-4, rtol=0)
    torch.testing.assert_close(trace.attention, torch.cat(output.attentions), atol=1e-4, rtol=0)


def test_text_survives_the_tokenizer_and_a_long_prompt_is_refused(gpt2_folder):
    lm = core.load(gpt2_folder)
    assert lm.generate(TEXT, tokens=0) == [TEXT]
    with pytest.raises(TinySQLError, match="this model reads 64"):
        lm.trace("Z" * 65)


def test_another_architecture_is_named(gpt2_folder):
    shutil.copytree(gpt2_folder, "bert")
    Path("bert/config.json").write_text(json.dumps({"model_type": "bert"}))
    with pytest.raises(TinySQLError, match="bert is not a causal language model"):
        core.load("bert")


def test_a_classifier_is_refused(gpt2_folder):
    import transformers

    transformers.GPT2ForSequenceClassification.from_pretrained(gpt2_folder).save_pretrained("judge")
    shutil.copy(gpt2_folder / "tokenizer.json", "judge")
    with pytest.raises(TinySQLError, match="is a GPT2ForSequenceClassification, which does not"):
        core.load("judge")


@pytest.mark.parametrize("missing", ["transformers", "tokenizers", "huggingface_hub"])
def test_a_missing_extra_says_how_to_get_it(gpt2_folder, monkeypatch, missing):
    monkeypatch.setitem(sys.modules, missing, None)
    with pytest.raises(TinySQLError, match=r"needs the models extra.*pipx inject.*pip install"):
        core.load("hf:someone/something" if missing == "huggingface_hub" else gpt2_folder)


def test_a_snapshot_of_all_the_weights_needs_no_transformers(gpt2_folder, monkeypatch):
    lm = core.load(gpt2_folder)
    write_snapshot(Path("whole.safetensors"), replace(lm, step=0))
    monkeypatch.setitem(sys.modules, "transformers", None)
    assert core.load("whole.safetensors").encode(TEXT) == lm.encode(TEXT)


def test_no_network_is_named(monkeypatch, tmp_path):
    from huggingface_hub import constants

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(TinySQLError, match="cannot be reached"):
        core.load("hf:distilbert/distilgpt2")


@pytest.fixture
def folder(gpt2_folder):
    return Path(shutil.copytree(gpt2_folder, "copy"))


def test_a_tokenizers_saved_padding_and_truncation_are_ignored(gpt2_folder, folder):
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_truncation(3)
    tokenizer.enable_padding(length=40)
    tokenizer.save(str(folder / "tokenizer.json"))
    assert core.load(folder).encode(TEXT) == core.load(gpt2_folder).encode(TEXT)


@pytest.mark.parametrize("named", [None, "Own", "AutoTokenizer", "AutoConfig", "RagTokenizer"])
def test_a_tokenizers_own_code_is_never_run(gpt2_folder, folder, named, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda _: "y")  # if transformers should ask
    (folder / "own.py").write_text("import os; os.mkdir('ran')")
    settings = {"tokenizer_class": named, "auto_map": {"AutoTokenizer": ["own.Own", "own.Own"]}}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    assert core.load(folder).encode(TEXT) == core.load(gpt2_folder).encode(TEXT)
    assert not Path("ran").exists()


def test_a_folder_without_a_tokenizer_is_named(folder):
    (folder / "tokenizer.json").unlink()
    with pytest.raises(TinySQLError, match=r"has no tokenizer\.json"):
        core.load(folder)


@pytest.mark.parametrize("stored", ["only the head", "another head"])
def test_tied_weights_are_read_as_transformers_reads_them(folder, stored):
    import transformers

    weights = safetensors.torch.load((folder / "model.safetensors").read_bytes())
    embedding = weights["transformer.wte.weight"]
    weights["lm_head.weight"] = embedding.flip(0)
    if stored == "only the head":
        del weights["transformer.wte.weight"]
    safetensors.torch.save_file(weights, folder / "model.safetensors", {"format": "pt"})
    trace = core.load(folder).trace(TEXT)
    theirs = transformers.GPT2LMHeadModel.from_pretrained(folder)(torch.tensor([trace.ids]))
    torch.testing.assert_close(trace.probs, theirs.logits[0].softmax(-1), atol=1e-4, rtol=0)


def test_weights_from_before_torch_used_zip_open_and_run_no_code(gpt2_folder, folder):
    class Payload:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    weights, path = folder / "model.safetensors", folder / "pytorch_model.bin"
    torch.save(
        safetensors.torch.load(weights.read_bytes()), path, _use_new_zipfile_serialization=False
    )
    weights.unlink()
    assert core.load(folder).next_probs(TEXT).equal(core.load(gpt2_folder).next_probs(TEXT))
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(TinySQLError, match="is damaged"):
        core.load(folder)
    torch.save({"weight": Payload()}, path, _use_new_zipfile_serialization=False)
    with pytest.raises(TinySQLError, match="could run its code"):
        core.load(path)
    assert not Path("ran").exists()


def test_generation_ends_at_the_end_of_text(gpt2_folder):
    texts = core.load(gpt2_folder).generate("the", 100, tokens=30, sampling=core.Sampling(5))
    ended = [text for text in texts if "<|endoftext|>" in text]
    assert ended and all(text.partition("<|endoftext|>")[2] == "" for text in ended)


def test_a_loaded_model_owes_nothing_to_its_file(folder):
    lm, path = core.load(folder), folder / "model.safetensors"
    before = lm.next_probs(TEXT)
    with path.open("r+b") as file:  # in place; cutting it short would kill this process
        file.write(bytes(path.stat().st_size))
    assert torch.equal(lm.next_probs(TEXT), before)
