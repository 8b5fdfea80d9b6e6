"""Opening whatever `--checkpoint` names."""

import os
from dataclasses import replace

from core.checkpoints.load import load_model
from core.checkpoints.snapshot import read_snapshot
from core.errors import TinySQLError
from core.language_model import LanguageModel
from core.progress import Progress
from core.runs.folder import RunFolder
from core.runs.trainer_folder import TrainerFolder
from core.runs.watching.asking import load_watched


def load(
    checkpoint: str | os.PathLike[str], step: int | None = None, *, progress: Progress | None = None
) -> LanguageModel:
    """A run folder (its newest snapshot, or the one at `step`), a model file, or `hf:NAME`."""
    run = RunFolder.named(checkpoint)
    name, path = os.fspath(checkpoint), run.path
    try:
        if run.exists:
            return replace(_load_run(run, step), run_folder=path.absolute())
        if step is not None:
            raise TinySQLError(f"{name} is not a run folder, so it has no snapshot at step {step}")
        return load_model(name, path, progress)
    except OSError as error:
        raise TinySQLError(f"{name} cannot be read: {error.strerror or error}") from None


def snapshots(run: str | os.PathLike[str]) -> list[int]:
    """The steps at which a run has snapshots, each of which `load` takes."""
    folder = RunFolder.named(run)
    folder.read_record()
    return folder.snapshot_steps()


def _load_run(run: RunFolder, step: int | None) -> LanguageModel:
    script, steps = run.read_record().script, run.snapshot_steps()
    if step is not None and step not in steps:
        raise TinySQLError(f"{run.path} has snapshots at steps {steps}, not at {step}")
    if script and not isinstance(run, TrainerFolder):
        return load_watched(run, script, step)
    if not steps:
        raise TinySQLError(f"{run.path} has no snapshot yet")
    if script:
        path = run.snapshot(step := steps[-1] if step is None else step)
        return replace(load_model(str(path), path, None), step=step)
    if step is None and (run.step_of(run.live) or 0) > steps[-1]:
        try:
            return read_snapshot(run.live)
        except FileNotFoundError:  # the run has just finished
            steps = run.snapshot_steps()
    return read_snapshot(run.snapshot(steps[-1] if step is None else step))
