"""The baseline: seconds a step of the classic recipe, with no start-up, scoring or saving counted.

python plain_steps.py STEPS BATCH [TEXT]
"""

import sys
import time

import torch

from core.runs.settings import Settings
from core.runs.start import new_trainer
from core.tasks.loading import load_dataset
from core.tasks.source import Source

steps, batch = map(int, sys.argv[1:3])
settings = Settings(Source(tuple(sys.argv[3:])), recipe="classic", batch=batch)
corpus = load_dataset(settings.source, 64).corpus
trainer = new_trainer(
    settings.plan(settings.model_config(corpus.vocab_size)), corpus, torch.device("cpu")
)
for _ in range(3):  # the first steps are slow, and should not be multiplied
    trainer.advance()
started = time.perf_counter()
for _ in range(steps):
    trainer.advance()
print((time.perf_counter() - started) / steps)
