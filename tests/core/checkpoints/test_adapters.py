"""LoRA adapters to and from PEFT's folders, against PEFT itself."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import core
from core.checkpoints.assemble import with_adapter
from core.checkpoints.peft_folders import write_adapter
from core.errors import TinySQLError
from core.training.lora import new_adapter
from tests.core.checkpoints.test_open_models import TEXT, saved

FAMILIES = ["gpt2", "llama", "qwen2", "qwen3", "neox"]
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft", "ignore:.*did not match")


def base_folder(family, gpt2_folder):
    if family == "gpt2":
        return Path(shutil.copytree(gpt2_folder, "model"))
    return saved(family, gpt2_folder)


def their_base():
    import transformers

    return transformers.AutoModelForCausalLM.from_pretrained(Path("model").resolve())


def made_by_peft(kind="LoraConfig", **settings):
    import peft

    model = peft.get_peft_model(their_base(), getattr(peft, kind)(**settings)).eval()
    for weight in model.parameters():
        if weight.requires_grad:
            weight.data.normal_(0, 0.15)
    model.save_pretrained("adapter")
    return model


def check_same(lm, theirs):
    trace = lm.trace(TEXT)
    with torch.no_grad():
        expected = theirs(torch.tensor([trace.ids])).logits[0]
        with theirs.disable_adapter():
            plain = theirs(torch.tensor([trace.ids])).logits[0]
    assert (expected - plain).abs().max() > 0.1
    torch.testing.assert_close(trace.logits, expected, atol=1e-3, rtol=0)


def trained(verse, start="model", folder="run", **settings):
    settings = {"lora": 2, "steps": 2, "batch": 2, "lr": 0.05, "eval_batches": 1} | settings
    return core.train(folder, start=start, data=verse.data, snapshots=2, threads=1, **settings)


def loaded_by_peft(folder):
    import peft

    return peft.AutoPeftModelForCausalLM.from_pretrained(folder).eval()


@pytest.mark.parametrize("family", FAMILIES)
def test_pefts_adapter_opens_and_ours_opens_in_peft(family, gpt2_folder):
    base_folder(family, gpt2_folder)
    theirs = made_by_peft(r=3, lora_alpha=5, target_modules="all-linear")
    lm = core.load("adapter")
    check_same(lm, theirs)
    assert (lm.adapter_base.name, lm.origin) == (str(Path("model").resolve()), None)
    assert lm.model.block(0).mlp_up.lora_a.shape == (3, 32)

    plain = core.load("model").model
    ours = {
        name: 0.15 * torch.randn_like(thin)
        for name, thin in new_adapter(plain, 2, torch.Generator()).items()
    }
    lm = replace(lm, model=with_adapter(Path(), plain, ours))
    write_adapter(Path("out"), lm, Path("run"))
    theirs = loaded_by_peft("out")
    check_same(lm, theirs)
    check_same(again := core.load("out"), theirs)
    assert len(again.model.block(0).attention.qkv.lora_a) == 2


@pytest.mark.parametrize(
    "settings",
    [
        {"target_modules": ["q_proj", "v_proj"], "use_rslora": True},
        {"target_modules": ["k_proj", "up_proj"], "layers_to_transform": [1]},
        {
            "target_modules": "all-linear",
            "rank_pattern": {"k_proj": 1, r"layers\.0\..*down_proj": 2},
            "alpha_pattern": {"^model.layers.1.self_attn.q_proj": 20, "proj": 99},
        },
    ],
)
def test_its_settings_are_honoured(settings, gpt2_folder):
    saved("llama", gpt2_folder)
    theirs = made_by_peft(r=4, **settings)
    check_same(core.load("adapter"), theirs)


@pytest.mark.parametrize(
    ("family", "added", "whole"),
    [
        ("gpt2", 2, None),
        ("gpt2", 0, ["wte"]),
        ("llama", 2, ["embed_tokens", "lm_head"]),
        ("neox", 2, ["embed_in"]),
    ],
)
def test_embeddings_that_grew_or_were_trained_come_with_it(family, added, whole, gpt2_folder):
    import peft
    import transformers

    base_folder(family, gpt2_folder)
    base, tokenizer = their_base(), transformers.AutoTokenizer.from_pretrained("model")
    if added:
        tokenizer.add_tokens(["<tool>"])
        base.resize_token_embeddings(base.config.vocab_size + added, mean_resizing=False)
    config = peft.LoraConfig(r=2, target_modules="all-linear", modules_to_save=whole)
    theirs = peft.get_peft_model(base, config).eval()
    for weight in theirs.parameters():
        if weight.requires_grad:
            weight.data.normal_(0, 0.15)
    theirs.save_pretrained("adapter")
    tokenizer.save_pretrained("adapter")
    check_same(lm := core.load("adapter"), theirs)
    assert lm.encode("a<tool>") == tokenizer.encode("a<tool>") and lm.adapter_base is None


def test_an_adapter_beside_its_base_goes_on_learning(gpt2_folder, verse):
    saved("neox", gpt2_folder)
    theirs = made_by_peft(r=2, target_modules=["query_key_value"])
    Path("model").rename("both")
    shutil.copytree("adapter", "both", dirs_exist_ok=True)
    check_same(core.load("both"), theirs)
    assert trained(verse, "both").adapter_base.name == str(Path("both").resolve())
    check_same(core.load("run", 0), theirs)
    with pytest.raises(TinySQLError, match=r"needs its base: there is no model in .*model"):
        core.load("adapter")


def test_an_adapters_own_chat_template_is_used(gpt2_folder):
    base_folder("gpt2", gpt2_folder)
    made_by_peft()
    shutil.copy("model/tokenizer.json", "adapter")
    assert core.load("adapter").adapter_base
    Path("adapter/chat_template.jinja").write_text("<{{ messages[0].content }}>")
    assert core.load("adapter").chat("hi") == "<hi>"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"kind": "IA3Config"}, "type IA3"),
        (
            {"kind": "PrefixTuningConfig", "num_virtual_tokens": 2, "task_type": "CAUSAL_LM"},
            "type PREFIX_TUNING",
        ),
        ({"use_dora": True}, "DoRA"),
        ({"modules_to_save": ["ln_f"]}, "ln_f"),
        ({"bias": "all"}, r"bias \(all\)"),
        ({"init_lora_weights": "pissa"}, "pissa"),
        ({"trainable_token_indices": [1]}, "trainable_token_indices"),
        ({"target_modules": ["c_attn", "wte"]}, "wte"),
        ({"target_modules": ["c_attn", "lm_head"]}, "lm_head"),
    ],
)
def test_other_kinds_are_refused_by_name(settings, words, gpt2_folder):
    base_folder("gpt2", gpt2_folder)
    made_by_peft(**settings)
    with pytest.raises(TinySQLError, match=words):
        core.load("adapter")


def test_an_export_replaces_only_its_own_files(gpt2_folder, verse, cli, refused):
    base_folder("gpt2", gpt2_folder)
    lm = trained(verse)
    export = "export", "--checkpoint", "run", "--adapter"
    cli(*export, "out")
    check_same(lm, loaded_by_peft("out"))
    cli(*export, "out", "--step", 0)
    assert not core.load("out").model.block(0).mlp_up.lora_b.any()
    config = Path("out/adapter_config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"lora_alpha": 9}))
    assert "adapter_config.json would be replaced" in refused(*export, "out")
    made_by_peft()
    assert "would be replaced" in refused(*export, "adapter")
    assert "holds a model" in refused(*export, "model")


def test_what_has_no_adapter_for_peft_is_refused_by_its_cause(
    gpt2_folder, verse, text_run, refused
):
    trained(verse, gpt2_folder, "whole", lora=None)
    trained(verse, text_run, "small")
    causes = {"whole": "without --lora", "small": "Hugging Face model", gpt2_folder: "not a run"}
    for name, cause in causes.items():
        assert cause in refused("export", "--checkpoint", name, "--adapter", "out")
    assert not Path("out").exists()
