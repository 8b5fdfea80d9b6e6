"""The baseline: seconds a step of the classic recipe, with no start-up, scoring or saving counted.

python plain_steps.py STEPS BATCH [TEXT]
"""

import sys
import time

import torch

from core.data.loading import load_corpus
from core.data.source import Source
from core.training.loop import Trainer
from core.training.settings import Settings

steps, batch = map(int, sys.argv[1:3])
settings = Settings(Source(tuple(sys.argv[3:])), recipe="classic", batch=batch)
trainer = Trainer(settings, load_corpus(settings.source, 64), torch.device("cpu"))
for _ in range(3):  # the first steps are slow, and should not be multiplied
    trainer.advance()
started = time.perf_counter()
for _ in range(steps):
    trainer.advance()
print((time.perf_counter() - started) / steps)
