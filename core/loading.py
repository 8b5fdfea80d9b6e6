"""Opening whatever `--checkpoint` names."""

import os
from pathlib import Path

import torch

from core.checkpoints import gpt2, hub, tater_tot, tiny_sql_gpt
from core.checkpoints.snapshot import read_snapshot
from core.data.loading import load_corpus
from core.errors import TinySQLError
from core.language_model import LanguageModel
from core.progress import Progress
from core.training.loop import Trainer
from core.training.run_folder import HUB_PREFIX, RunFolder
from core.training.settings import Settings

MAX_FILE_BYTES = 8_000_000_000


def load(
    checkpoint: str | os.PathLike[str], step: int | None = None, *, progress: Progress | None = None
) -> LanguageModel:
    """A run folder (its newest snapshot, or the one at `step`), a model file, or `hf:NAME`."""
    run = RunFolder.named(checkpoint)
    name, path = os.fspath(checkpoint), run.path
    try:
        if run.exists:
            return _load_run(run, step)
        if step is not None:
            raise TinySQLError(f"{name} is not a run folder, so it has no snapshot at step {step}")
        if name.startswith(HUB_PREFIX):
            return gpt2.read_gpt2(hub.download(name.removeprefix(HUB_PREFIX), progress))
        if (path / gpt2.CONFIG).is_file():
            return gpt2.read_gpt2(path)
        if path.is_dir():
            raise TinySQLError(f"{name} holds neither a run (run.json) nor GPT-2 (config.json)")
        if not path.is_file():
            raise TinySQLError(
                f"{name} is not a file" if path.exists() else f"{name} does not exist"
            )
        return _load_file(path)
    except OSError as error:
        raise TinySQLError(f"{name} cannot be read: {error.strerror or error}") from None


def snapshots(run: str | os.PathLike[str]) -> list[int]:
    """The steps at which a run has snapshots, each of which `load` takes."""
    folder = RunFolder.named(run)
    folder.read_record()
    return folder.snapshot_steps()


def untrained() -> LanguageModel:
    """The default model, as it is before its first step."""
    settings = Settings()
    corpus = load_corpus(settings.source, settings.model_config(1).context)
    return LanguageModel(
        Trainer(settings, corpus, torch.device("cpu")).model.eval(), corpus.language, 0
    )


def _load_run(run: RunFolder, step: int | None) -> LanguageModel:
    run.read_record()
    steps = run.snapshot_steps()
    if step is not None and step not in steps:
        raise TinySQLError(f"{run.path} has snapshots at steps {steps}, not at {step}")
    if not steps:
        raise TinySQLError(f"{run.path} has no snapshot yet")
    if step is None and (run.live_step() or 0) > steps[-1]:
        try:
            return read_snapshot(run.live)
        except FileNotFoundError:  # the run has just finished
            steps = run.snapshot_steps()
    return read_snapshot(run.snapshot(steps[-1] if step is None else step))


def _load_file(path: Path) -> LanguageModel:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise TinySQLError(f"{path} is past the limit of {MAX_FILE_BYTES // 10**9} GB for a model")
    with path.open("rb") as file:
        start = file.read(64)
    if start.startswith(tiny_sql_gpt.MAGIC):
        reader = tiny_sql_gpt.read_tiny_sql_gpt
    elif tater_tot.MAGIC in start:
        reader = tater_tot.read_tater_tot
    elif start[4:9] == b"\0\0\0\0{":
        reader = read_snapshot
    else:
        raise TinySQLError(
            f"{path} is {'not a model file' if start else 'empty'}. A checkpoint is a run folder,"
            " a snapshot, a Tiny SQL GPT .pt, a Tater Tot V2 file, or GPT-2."
        )
    try:
        return reader(path)
    except TinySQLError as error:
        raise error if str(path) in str(error) else TinySQLError(f"{path}: {error}") from None
