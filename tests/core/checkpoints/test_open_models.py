"""Llama, Qwen2, Qwen3, GPT-NeoX and nanoGPT, against `transformers`."""

import json
import os
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import core
from core.checkpoints import chat
from core.errors import TinySQLError
from tests.core.analysis.test_walk import check_every_sum
from tests.helpers import VERSE, controller_on, downloaded, screen_of, showing
from tests.tinysql_tui.panes.test_every_view import Expected, check

TEXT = "the café cat sat on the mat, and 日本 was that"
SHAPE = {"hidden_size": 32, "intermediate_size": 40, "num_hidden_layers": 2, "vocab_size": 420}
SHAPE |= {"num_attention_heads": 4, "max_position_embeddings": 64}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
MODELS = {
    "llama": ("llama", {"num_key_value_heads": 2, "rms_norm_eps": 0.1, "rope_theta": 50.0}),
    "llama, unusual": (
        "llama",
        {"head_dim": 6, "attention_bias": True, "mlp_bias": True, "tie_word_embeddings": True}
        | {"hidden_act": "gelu", "rope_scaling": {"rope_type": "linear", "factor": 3.0}},
    ),
    "llama 3": ("llama", {"rope_scaling": LLAMA3 | {"original_max_position_embeddings": 16}}),
    "qwen2": ("qwen2", {"num_key_value_heads": 1}),
    "qwen3": ("qwen3", {"num_key_value_heads": 2, "head_dim": 12, "rms_norm_eps": 0.1}),
    "qwen3, biased": ("qwen3", {"num_key_value_heads": 4, "head_dim": 4, "attention_bias": True}),
    "neox": ("gpt_neox", {"rotary_pct": 0.5, "rotary_emb_base": 70, "layer_norm_eps": 0.1}),
    "neox, serial": ("gpt_neox", {"use_parallel_residual": False, "attention_bias": False}),
}


def saved(name, tokenizer_from, dtype=torch.float32, shard="1GB", **changes):
    import transformers

    kind, fields = MODELS[name]
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.for_model(kind, **SHAPE | fields | changes)
    )
    for weight in model.parameters():
        weight.data += 0.25 * torch.randn_like(weight)
    model.to(dtype).save_pretrained("model", max_shard_size=shard)
    shutil.copy(tokenizer_from / "tokenizer.json", "model")
    return Path("model")


def check_matches(folder, tolerance=1e-4):
    import transformers

    lm = core.load(folder)
    trace = lm.trace(TEXT)
    theirs = transformers.AutoModelForCausalLM.from_pretrained(
        folder, attn_implementation="eager", dtype=torch.float32
    )
    with torch.no_grad():
        output = theirs(torch.tensor([trace.ids]), output_attentions=True)
    assert lm.config.parameters == theirs.num_parameters()
    torch.testing.assert_close(trace.probs, output.logits[0].softmax(-1), atol=tolerance, rtol=0)
    torch.testing.assert_close(
        trace.attention, torch.cat(output.attentions), atol=tolerance, rtol=0
    )
    return trace


@pytest.mark.parametrize("name", MODELS)
def test_each_family_matches_transformers_and_its_sums_are_true(name, gpt2_folder):
    trace, lm = check_matches(saved(name, gpt2_folder)), core.load("model")
    check_every_sum(lm, trace.ids, len(trace.ids) - 2)
    found = core.attribute(lm, TEXT, 7)
    assert sum(found.parts.values()) == pytest.approx(
        (trace.logits[-1, 7] - trace.logits[-1].mean()).item(), abs=1e-4
    )
    ids = next(lm.sample(TEXT, 1, 3, core.Sampling(0), 0))  # through the cache
    assert lm.trace(ids).probs[len(trace.ids) - 1 : -1].argmax(-1).tolist() == ids[len(trace.ids) :]


@pytest.mark.parametrize("name", ["llama, unusual", "llama 3", "neox"])
def test_a_config_as_older_versions_wrote_it_is_the_same_model(name, gpt2_folder):
    newer = core.load(saved(name, gpt2_folder)).config
    Path("model/config.json").write_text(
        json.dumps({"model_type": MODELS[name][0]} | SHAPE | MODELS[name][1])
    )
    assert replace(core.load("model").config, head_width=newer.head_width) == newer


@pytest.mark.parametrize(("inside", "outside"), [(16, 40), (None, 40), (None, None)])
def test_the_original_context_is_found_where_transformers_finds_it(gpt2_folder, inside, outside):
    def stated(length):
        return {"original_max_position_embeddings": length} if length else {}

    config = {"model_type": "llama", "rope_scaling": LLAMA3 | stated(inside)} | stated(outside)
    (saved("llama 3", gpt2_folder) / "config.json").write_text(json.dumps(SHAPE | config))
    check_matches("model")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_shards_open(gpt2_folder, dtype):
    assert len(list(saved("qwen2", gpt2_folder, dtype, "20KB").glob("*.safetensors"))) > 2
    check_matches("model")


@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M", "EleutherAI/pythia-70m"])
def test_real_models_match_transformers(name):
    import transformers

    trace = check_matches(downloaded(name))
    assert trace.ids == transformers.AutoTokenizer.from_pretrained(downloaded(name))(TEXT).input_ids


@pytest.mark.parametrize(
    "unusual",
    [
        {"rope_scaling": {"rope_type": "yarn", "factor": 4.0}},
        {"hidden_act": "mish"},
        {"use_sliding_window": True, "sliding_window": 2, "max_window_layers": 0},
    ],
    ids=["yarn", "mish", "sliding window"],
)
def test_what_our_transformer_cannot_be_is_left_to_transformers(unusual, gpt2_folder):
    import transformers

    config = transformers.Qwen2Config(
        **SHAPE, **unusual, num_key_value_heads=2, initializer_range=0.3
    )
    theirs = transformers.Qwen2ForCausalLM(config).eval()
    theirs.save_pretrained("unusual")
    ids = [3, 1, 4, 1, 5, 9, 2, 6]
    wanted = theirs(torch.tensor([ids])).logits[0]
    for name in ("tokenizer.json", "vocab.json", "merges.txt"):
        if (gpt2_folder / name).exists():
            shutil.copy(gpt2_folder / name, "unusual")
    assert torch.allclose(core.load("unusual").trace(ids).logits, wanted, atol=1e-4)


def test_quantised_weights_are_refused_by_name():
    config = {"model_type": "qwen2", **SHAPE, "quantization_config": {"bits": 4}}
    Path("config.json").write_text(json.dumps(config))
    with pytest.raises(TinySQLError, match=r"its quantization_config.* is not supported"):
        core.load(".")


@pytest.mark.parametrize("name", ["llama", "qwen3", "neox"])
def test_every_view_is_true_of_it(name, gpt2_folder):
    controller = controller_on(saved(name, gpt2_folder), "the cat sat on the")
    subject = controller.update().subject
    check(controller, Expected("model", subject.tokens, subject.cursor), [(80, 24)])


def test_thirty_layers_fit_the_screen(gpt2_folder):
    controller = controller_on(saved("llama", gpt2_folder, num_hidden_layers=30), "the cat")
    shown = {"lens": ("embedding", "after L29"), "forward": ("id", "layers 1–29", "probab")}
    for view, names in shown.items():
        screen = screen_of(showing(controller, view))
        assert all(name in screen for name in names), screen


def test_a_sentencepiece_tokenizer_starts_its_prompts_and_round_trips(gpt2_folder):
    import tokenizers

    pieces = [
        "<unk>",
        "<s>",
        "</s>",
        *(f"<0x{b:02X}>" for b in range(256)),
        "▁",
        "a",
        "t",
        "▁a",
        "▁at",
    ]
    model = tokenizers.models.BPE(
        {p: i for i, p in enumerate(pieces)}, [("▁", "a"), ("▁a", "t")], byte_fallback=True
    )
    tokenizer = tokenizers.Tokenizer(model)
    tokenizer.add_special_tokens(pieces[:3])
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(prepend_scheme="first")
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        "<s> $A", None, [("<s>", 1)]
    )
    tokenizer.save(str(saved("llama", gpt2_folder) / "tokenizer.json"))
    lm = core.load("model")
    assert lm.trace("at a\né").tokens == ["<s>", " at", " a", "\n", "\\xc3", "\\xa9"]
    assert lm.generate("at a\né", tokens=0) == ["at a\né"] and len(set(lm.vocabulary)) == 420


class TestChat:
    @pytest.fixture
    def with_template(self, gpt2_folder):
        def write(template):
            end = {"__type": "AddedToken", "content": "<|endoftext|>"}
            settings = {"chat_template": template, "eos_token": end}
            Path(shutil.copytree(gpt2_folder, "model"), "tokenizer_config.json").write_text(
                json.dumps(settings)
            )
            return core.load("model")

        return write

    def test_the_template_is_shown_as_tokens(self, with_template, cli, refused, gpt2_folder):
        with_template("{% for m in messages %}{{ m.role }}:{{ m.content + eos_token }}{% endfor %}")
        found = json.loads(
            cli("explain", "--checkpoint", "model", "--chat", "--prompt", "{{ 1 }}", "--json")
        )
        assert (
            "".join(found["tokens"][:-1]) == "user:{{ 1 }}"
            and found["tokens"][-1] == "<|endoftext|>"
        )
        assert "no chat template" in refused("generate", "--checkpoint", gpt2_folder, "--chat")

    @pytest.mark.parametrize(
        "template",
        [
            "{{ cycler.__init__.__globals__.os.mkdir('ran') }}",
            "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
            "{{ 'a' * 10**10 }}",
        ],
    )
    def test_a_hostile_template_is_stopped(self, with_template, template, monkeypatch):
        monkeypatch.setattr(chat, "SECONDS", 1)
        with pytest.raises(TinySQLError, match="chat template"):
            with_template(template).chat("hello")
        assert not Path("ran").exists()

    def test_a_real_one_gives_what_transformers_gives(self):
        import transformers

        folder = downloaded("HuggingFaceTB/SmolLM2-135M-Instruct")
        lm, theirs = core.load(folder), transformers.AutoTokenizer.from_pretrained(folder)
        ids = theirs.apply_chat_template(
            [{"role": "user", "content": "Hi"}], add_generation_prompt=True
        )
        assert lm.encode(lm.chat("Hi")) == ids["input_ids"]


class TestNanoGPT:
    @pytest.fixture(params=[True, False])
    def theirs(self, request):
        """nanoGPT is GPT-2 with exact GELU, [out, in] matrices and, if asked, no biases."""
        import transformers

        characters, bias = sorted(set(VERSE)), request.param
        shape = {"n_layer": 2, "n_head": 2, "n_embd": 8, "vocab_size": len(characters)}
        model = transformers.GPT2LMHeadModel(
            transformers.GPT2Config(n_positions=16, activation_function="gelu", **shape)
        )
        weights = {}
        for name, weight in model.named_parameters(remove_duplicate=False):
            if bias or "bias" not in name:
                weight.data.normal_(0, 0.5)
                weights[f"_orig_mod.{name}"] = (
                    weight.data.T if ".h." in name and weight.ndim == 2 else weight.data
                )
        for folder in ("out", "data/verse"):
            Path(folder).mkdir(parents=True)
        arguments = shape | {"block_size": 16, "bias": bias, "dropout": 0.2}
        torch.save(
            {"model": weights, "model_args": arguments, "config": {"dataset": "verse"}},
            "out/ckpt.pt",
        )
        Path("data/verse/meta.pkl").write_bytes(pickle.dumps({"itos": dict(enumerate(characters))}))
        return model.eval()

    def test_it_opens_with_its_characters(self, theirs):
        trace = core.load("out").trace("the café")
        assert "".join(trace.tokens) == "the café"
        torch.testing.assert_close(trace.logits, theirs(torch.tensor([trace.ids])).logits[0])

    def test_an_untied_one_keeps_its_own_output_layer(self, theirs):
        stored = torch.load("out/ckpt.pt")
        theirs.lm_head.weight = torch.nn.Parameter(theirs.lm_head.weight.flip(0))
        stored["model"]["_orig_mod.lm_head.weight"] = theirs.lm_head.weight.data
        stored["model"]["_orig_mod.transformer.h.0.attn.bias"] = torch.ones(1, 1, 16, 16).tril()
        torch.save(stored, "out/ckpt.pt")
        trace = core.load("out").trace("the café")
        torch.testing.assert_close(trace.logits, theirs(torch.tensor([trace.ids])).logits[0])

    def test_a_weight_that_nanogpt_lacks_is_not_left_out(self, theirs):
        stored = torch.load("out/ckpt.pt")
        stored["model"]["lm_head.bias"] = torch.ones(theirs.config.vocab_size)
        torch.save(stored, "out/ckpt.pt")
        with pytest.raises(TinySQLError, match=r"altered nanoGPT: lm_head\.bias"):
            core.load("out")

    @pytest.mark.parametrize(
        ("shape", "words"),
        [
            ({"dim": 8, "n_layers": 1}, r"is a llama2\.c checkpoint"),
            ({"depth": 1}, "not nanoGPT's"),
        ],
    )
    def test_a_relatives_checkpoint_is_not_called_damaged(self, shape, words):
        torch.save({"model": {}, "model_args": shape}, "ckpt.pt")
        with pytest.raises(TinySQLError, match=words):
            core.load("ckpt.pt")

    def test_its_meta_file_runs_no_code_and_is_missed_by_name(self, theirs):
        class Payload:
            def __reduce__(self):
                return os.mkdir, ("ran",)

        Path("data/verse/meta.pkl").write_bytes(pickle.dumps({"itos": Payload()}))
        with pytest.raises(TinySQLError, match="could run its code"):
            core.load("out/ckpt.pt")
        shutil.rmtree("data")
        with pytest.raises(TinySQLError, match=r"needs the meta\.pkl"):
            core.load("out/ckpt.pt")
        assert not Path("ran").exists()
