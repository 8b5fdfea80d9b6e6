"""The baseline for LoRA: `transformers` and PEFT, in a plain padded float32 loop.

python plain_lora.py MODEL EXAMPLES.json STEPS, which prints the validation loss at the end,
and how many seconds that took to measure.
"""

import json
import random
import sys
import time
from pathlib import Path

import peft
import torch
import transformers
from torch.nn.utils.rnn import pad_sequence

BATCH, IGNORED = 8, -100


def padded(examples: list[tuple[list[int], int]]) -> dict[str, torch.Tensor]:
    """Each is its ids, and where its answer begins."""
    rows = [torch.tensor(ids) for ids, _ in examples]
    labels = [torch.tensor([IGNORED] * first + ids[first:]) for ids, first in examples]
    return {
        "input_ids": pad_sequence(rows, batch_first=True),
        "attention_mask": pad_sequence([torch.ones_like(row) for row in rows], batch_first=True),
        "labels": pad_sequence(labels, batch_first=True, padding_value=IGNORED),
    }


name, examples, steps = sys.argv[1], json.loads(Path(sys.argv[2]).read_text()), int(sys.argv[3])
torch.manual_seed(0)
model = peft.get_peft_model(
    transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32),
    peft.LoraConfig(r=8, lora_alpha=16, target_modules="all-linear", task_type="CAUSAL_LM"),
).train()
optimizer = torch.optim.AdamW([w for w in model.parameters() if w.requires_grad], lr=1.5e-3)
order: list[tuple[list[int], int]] = []
random.seed(0)
while len(order) < steps * BATCH:
    order += random.sample(examples["train"], len(examples["train"]))
for step in range(steps):
    model(**padded(order[step * BATCH : (step + 1) * BATCH]), use_cache=False).loss.backward()
    optimizer.step()
    optimizer.zero_grad()

model.eval()
nats, tokens, started = 0, 0, time.perf_counter()
with torch.no_grad():
    for at in range(0, len(examples["val"]), BATCH):
        batch = padded(examples["val"][at : at + BATCH])
        count = int((batch["labels"] != IGNORED).sum())
        nats += model(**batch, use_cache=False).loss.item() * count
        tokens += count
print(nats / tokens, time.perf_counter() - started)
