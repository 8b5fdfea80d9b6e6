"""The baseline for a reward step: TRL's GRPO trainer, on our own weights in GPT-2's layout.

python trl_steps.py SNAPSHOT PROMPTS GROUP STEPS [tuned], which prints the seconds a step.
"""

import json
import sys
import time
from pathlib import Path

import datasets
import safetensors
import tokenizers
import transformers
import trl

NAMES = {
    "token_embedding": "transformer.wte.weight",
    "position_embedding": "transformer.wpe.weight",
    "output_weight": "lm_head.weight",
    "final_norm": "transformer.ln_f",
    "blocks": "transformer.h",
    "attention_norm": "ln_1",
    "attention.qkv": "attn.c_attn",
    "attention.out": "attn.c_proj",
    "mlp_norm": "ln_2",
    "mlp_up": "mlp.c_fc",
    "mlp_down": "mlp.c_proj",
}
LONGEST = 30  # tokens, as for us

prompts, group, steps = map(int, sys.argv[2:5])
weights = {}
with safetensors.safe_open(sys.argv[1], "pt") as file:
    stored = json.loads(file.metadata()["tinysql_tui"])
    for ours in file.keys():  # noqa: SIM118 (it is no dict)
        name, tensor = ours, file.get_tensor(ours)
        for old, new in NAMES.items():
            name = name.replace(old, new)
        weights[name] = tensor.T if ours.startswith("blocks") and tensor.ndim == 2 else tensor

shape, vocabulary = stored["config"], stored["language"]["tokenizer"]["vocabulary"]
ids = {token: index for index, token in enumerate(vocabulary)}
words = tokenizers.Tokenizer(tokenizers.models.WordLevel(ids, "<s>"))
words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
tokenizer = transformers.PreTrainedTokenizerFast(
    tokenizer_object=words, eos_token=";", pad_token=";", padding_side="left"
)
config = transformers.GPT2Config(
    vocab_size=len(ids),
    n_positions=shape["context"],
    n_embd=shape["width"],
    n_layer=shape["layers"],
    n_head=shape["heads"],
    activation_function="gelu",
    resid_pdrop=0,
    embd_pdrop=0,
    attn_pdrop=0,
    tie_word_embeddings=False,
    bos_token_id=ids["<s>"],
    eos_token_id=ids[";"],
)
model = transformers.GPT2LMHeadModel(config)
model.load_state_dict(weights)
model.save_pretrained(Path("for-trl"))
ends: list[float] = []


class Clock(transformers.TrainerCallback):
    def on_step_end(self, *_: object, **__: object) -> None:
        ends.append(time.perf_counter())


def grouped(completions: list[str], **_: object) -> list[float]:
    return [float("GROUP" in text) for text in completions]


# These two of TRL's defaults are meant for a large model on a GPU.
tuned = {"bf16": False, "gradient_checkpointing": False} if sys.argv[5:] else {}
options = trl.GRPOConfig(
    output_dir="trl",
    per_device_train_batch_size=prompts * group,
    num_generations=group,
    max_completion_length=LONGEST,
    max_steps=steps,
    beta=0.5,
    scale_rewards="none",
    learning_rate=1e-4,
    use_cpu=True,
    save_strategy="no",
    report_to="none",
    disable_tqdm=True,
    logging_steps=steps,
    **tuned,
)
data = datasets.Dataset.from_dict({"prompt": ["<s>"] * prompts * steps})
trl.GRPOTrainer(
    "for-trl", grouped, options, data, processing_class=tokenizer, callbacks=[Clock()]
).train()
print((ends[-1] - ends[1]) / (steps - 2))
