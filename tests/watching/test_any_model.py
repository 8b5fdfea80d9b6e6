"""Models that only `transformers` can run, and its `Trainer`."""

import json
import shutil
from pathlib import Path

import pytest
import torch
import transformers

import core
from tests.helpers import controller_on, screen_of, showing
from tests.watching.scripts import logged, script, watched

SMALL = {"vocab_size": 400, "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2}
SMALL |= {"num_attention_heads": 4, "num_key_value_heads": 2, "pad_token_id": 0, "eos_token_id": 1}
FAMILIES = {
    "gemma3_text": {"head_dim": 4, "sliding_window": 3},
    "olmo2": {},
    "mistral": {"sliding_window": 3},
}
TRAINER = f"""
import torch, transformers
torch.manual_seed(0)
config = transformers.AutoConfig.for_model("olmo2", **{SMALL})
model = transformers.AutoModelForCausalLM.from_config(config)
rows = [dict(input_ids=ids, labels=ids) for ids in torch.randint(2, 9, (64, 10))]
options = transformers.TrainingArguments(
    "out", max_steps=6, logging_steps=1, eval_strategy="steps", eval_steps=3, save_steps=3, use_cpu=True,
    per_device_train_batch_size=4, gradient_accumulation_steps=2, report_to="none", learning_rate=0.01,
)
trainer = transformers.Trainer(model, options, train_dataset=rows[16:], eval_dataset=rows[:16])
trainer.train()
"""


@pytest.mark.parametrize("family", FAMILIES)
def test_its_bars_and_attention_are_the_librarys_own(family, gpt2_folder, refused):
    config = transformers.AutoConfig.for_model(family, **SMALL | FAMILIES[family])
    model = transformers.AutoModelForCausalLM.from_config(
        config, attn_implementation="eager"
    ).eval()
    model.save_pretrained("model")
    shutil.copy(gpt2_folder / "tokenizer.json", "model")
    lm = core.load("model")
    trace = lm.trace("the cat sat on the mat")
    theirs = model(ids := torch.tensor([trace.ids]), output_attentions=True)
    assert torch.allclose(trace.logits, theirs.logits[0], atol=1e-5)
    assert torch.allclose(trace.attention, torch.cat(theirs.attentions), atol=1e-6)
    greedy = model.generate(ids, max_new_tokens=4, do_sample=False)[0].tolist()
    assert next(lm.sample(trace.ids, 1, 4, core.Sampling(0), 0)) == greedy
    assert "of its attention" in screen_of(showing(controller_on("model"), "matrix"), (120, 30))
    assert "not trained here" in refused("train", "--from", "model", "--lora", 2)


def test_a_model_with_code_of_its_own_or_no_causal_mask_is_refused():
    for name, fields, cause in (
        ("own", {"model_type": "olmo2", "auto_map": {"AutoModel": "evil.Model"}}, "auto_map"),
        ("bert", {"model_type": "bert"}, "not a causal language model"),
        ("new", {"model_type": "unheard-of"}, "not a causal language model"),
    ):
        Path(name).mkdir()
        Path(name, "config.json").write_text(json.dumps(fields))
        with pytest.raises(core.TinySQLError, match=cause):
            core.load(name)


def test_a_trainer_is_watched_and_its_folder_opens_as_a_run():
    variables = watched(script(text=TRAINER))
    history = variables["trainer"].state.log_history
    for ours, theirs, points in (
        ("loss", "loss", "step"),
        ("grad_norm", "grad_norm", "step"),
        ("val_loss", "eval_loss", "score"),
    ):
        found = [point[ours] for point in logged(points) if ours in point]
        assert found == pytest.approx([one[theirs] for one in history if theirs in one], rel=1e-3)
    before = sorted(Path("out").rglob("*"))
    assert core.snapshots("out") == [3, 6] and core.load("out", 3).step == 3
    probs = variables["model"].eval()(torch.tensor([[3, 4]])).logits[0, -1].softmax(-1)
    assert torch.allclose(core.load("out").next_probs("3 4"), probs, atol=1e-6)
    screen = screen_of(controller_on("out"))
    assert "step 6/6" in screen and f"validation {history[-2]['eval_loss']:.3f}" in screen
    assert sorted(Path("out").rglob("*")) == before
