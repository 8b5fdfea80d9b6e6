"""The baseline: seconds a step of the classic recipe, with no start-up, scoring or saving counted.

python plain_steps.py STEPS BATCH [TEXT]
"""

import sys
import time

import torch

from core.runs.start import begin
from core.settings import Settings
from core.tasks.source import Source

steps, batch = map(int, sys.argv[1:3])
settings = Settings(Source(tuple(sys.argv[3:])), recipe="classic", batch=batch)
trainer = begin(settings).trainer(torch.device("cpu"))
for _ in range(3):  # the first steps are slow, and should not be multiplied
    trainer.advance()
started = time.perf_counter()
for _ in range(steps):
    trainer.advance()
print((time.perf_counter() - started) / steps)
