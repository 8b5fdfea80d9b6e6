"""python -m benchmarks [NAME ...]"""

import compileall
import os
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from benchmarks import (
    app,
    concepts,
    course,
    fine_tuning,
    generation,
    open_models,
    questions,
    rewards,
    scale,
    training,
    watching,
    workshop,
)

BENCHMARKS = {
    "train": training.sql,
    "no-bfloat16": training.without_bfloat16,
    "copy-head": training.copy_head,
    "text": training.text,
    "database": training.database,
    "generate": generation.queries,
    "launch": app.launch,
    "watched": app.watched,
    "watch": watching.nanogpt,
    "keys": app.keys,
    "watch-keys": app.keys_in_a_script,
    "plain-gpt": workshop.plain_gpt,
    "checks": workshop.checks,
    "ladder": training.ladder,
    "idle": app.idle,
    "long-run": scale.long_run,
    "large-corpus": scale.large_corpus,
    "large-table": scale.large_table,
    "large-grammar": scale.large_grammar,
    "gpt2": open_models.gpt2,
    "sweeps": open_models.sweeps,
    "why": open_models.why,
    "next-token": open_models.next_token,
    "fine-tune": fine_tuning.fine_tune,
    "questions": questions.built_in,
    "spider": questions.spider,
    "questions-lora": questions.open_model,
    "closed-form": rewards.closed_form,
    "dpo": rewards.preferences,
    "rewards": rewards.questions,
    "trl": rewards.beside_trl,
    "concepts": concepts.tiny,
    "moods": concepts.moods,
    "bpe": course.byte_pairs,
    "sums": course.sums,
    "path": course.readme_path,
    "pretraining": course.pretraining,
    "course": course.whole_course,
    "lora": fine_tuning.lora,
    "lora-keys": fine_tuning.lora_keys,
}

if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
    sys.exit(f"no such benchmark: {', '.join(unknown)}. There are: {', '.join(BENCHMARKS)}")
for package in ("core", "tinysql_tui"):  # as pip does when it installs them
    compileall.compile_dir(Path(__file__).parents[1] / package, quiet=1)
print(f"{os.cpu_count()} cores")
for name in sys.argv[1:] or BENCHMARKS:
    print(f"\n{name}", flush=True)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        BENCHMARKS[name]()
