"""python -m benchmarks [NAME ...]"""

import os
import sys
import tempfile
from contextlib import chdir

from benchmarks import app, generation, gpt2, scale, training

BENCHMARKS = {
    "train": training.sql,
    "no-bfloat16": training.without_bfloat16,
    "copy-head": training.copy_head,
    "text": training.text,
    "database": training.database,
    "generate": generation.queries,
    "launch": app.launch,
    "watched": app.watched,
    "keys": app.keys,
    "idle": app.idle,
    "long-run": scale.long_run,
    "large-corpus": scale.large_corpus,
    "large-table": scale.large_table,
    "gpt2": gpt2.distilgpt2,
}

if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
    sys.exit(f"no such benchmark: {', '.join(unknown)}. There are: {', '.join(BENCHMARKS)}")
print(f"{os.cpu_count()} cores")
for name in sys.argv[1:] or BENCHMARKS:
    print(f"\n{name}", flush=True)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        BENCHMARKS[name]()
