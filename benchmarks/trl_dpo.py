"""TRL's DPO loss on one batch: python trl_dpo.py BASE_SNAPSHOT TRAINED_SNAPSHOT PAIRS BETA"""

import importlib
import json
import sys
from pathlib import Path

import datasets
import torch
import trl
import trl_model

base, sys.argv[1] = trl_model.model, sys.argv[2]
trained = importlib.reload(trl_model).model
pairs = [json.loads(line) for line in Path(sys.argv[3]).read_text().splitlines()]
options = trl.DPOConfig(
    "trl",
    beta=float(sys.argv[4]),
    per_device_train_batch_size=len(pairs),
    use_cpu=True,
    bf16=False,
    gradient_checkpointing=False,
    report_to="none",
)
data = datasets.Dataset.from_list(pairs)
trainer = trl.DPOTrainer(
    trained, base, options, train_dataset=data, processing_class=trl_model.tokenizer
)
with torch.no_grad():
    print(trainer.compute_loss(trainer.model, next(iter(trainer.get_train_dataloader()))).item())
