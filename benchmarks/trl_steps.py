"""The baseline for a reward step: TRL's GRPO trainer, on our own weights in GPT-2's layout.

python trl_steps.py SNAPSHOT PROMPTS GROUP STEPS [tuned], which prints the seconds a step.
"""

import sys
import time

import datasets
import transformers
import trl
from trl_model import tokenizer

LONGEST = 30  # tokens, as for us

prompts, group, steps = map(int, sys.argv[2:5])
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
