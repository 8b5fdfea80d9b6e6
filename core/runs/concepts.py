"""Features and probes of a model, with what only its run can give: its step 0, and a store."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from core.analysis.concepts.autoencoder import Autoencoder, train_autoencoder
from core.analysis.concepts.collecting import ordinary
from core.analysis.concepts.features import Features
from core.analysis.concepts.probes import Probe, cases_of_fact, cases_of_lists, probe_on
from core.checkpoints.snapshot import read_snapshot, read_tensors, write_tensors
from core.errors import TinySQLError
from core.language_model import LanguageModel, Prompt
from core.model.sampling_options import MAX_SEED
from core.model.sharing import model_holding
from core.progress import Progress, part
from core.runs.folder import RunFolder

MOST_FEATURES, USUAL_MOST = 8192, 1024
ACTIVE, ACTIVE_IN_TEXT = 4, 16


def features(
    lm: LanguageModel,
    site: str,
    *,
    count: int | None = None,
    active: int | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Features:
    """A sparse autoencoder on a site of the stream. That of a snapshot is kept with its run."""
    if site not in stream_sites(lm):
        raise TinySQLError(f"features are of the stream, at a site such as L0.out, and not {site}")
    count = min(2 * lm.config.width, USUAL_MOST) if count is None else count
    if active is None:
        active = min(count, ACTIVE if lm.task.grammar else ACTIVE_IN_TEXT)
    whole = all(type(number) is int for number in (count, active, seed))
    if not (whole and 1 <= active <= count <= MOST_FEATURES and 0 <= seed <= MAX_SEED):
        raise TinySQLError(
            f"features need whole numbers, with 1 ≤ active ≤ count ≤ {MOST_FEATURES:,} and 0 ≤ seed"
        )
    records = ordinary(lm, part(progress, 0, 0.1))
    if not records[1].unseen:
        raise TinySQLError("this model has too few different prompts to test features on new ones")
    (seen,) = records[0].read(lm, [site], part(progress, 0.1, 0.2))
    (fresh,) = records[1].read(lm, [site], part(progress, 0.2, 0.3))
    path = _place(lm, f"{site}-{count}-{active}-{seed}")
    if not (autoencoder := path and _stored(path, seen, count, active)):
        autoencoder = train_autoencoder(seen, count, active, seed, part(progress, 0.3, 0.95))
        _store(path, autoencoder, lm)
    return Features.of(lm, site, autoencoder, records, (seen, fresh))


def probe(
    lm: LanguageModel,
    fact: str | Mapping[str, Sequence[Prompt]],
    *,
    seed: int = 0,
    progress: Progress | None = None,
) -> Probe:
    """Of a fact that the task offers, or of labels with prompts, read at their last tokens."""
    if isinstance(fact, str):
        name, cases = fact, cases_of_fact(lm, fact)
    elif isinstance(fact, Mapping):
        name, cases = None, cases_of_lists(lm, fact)
    else:
        raise TinySQLError("a probe takes a fact's name, or a mapping of labels to prompts")
    return probe_on(lm, untrained_like(lm), cases, name, seed, progress)


def stream_sites(lm: LanguageModel) -> list[str]:
    places = ("in", "mid", "out") if lm.config.has_mid else ("in", "out")
    return [f"L{layer}.{place}" for layer in range(lm.config.layers) for place in places]


def untrained_like(lm: LanguageModel) -> LanguageModel:
    """Its run's step 0 or, where that is no random start, random weights of the same shape."""
    if lm.run_folder and not lm.base_model:
        with suppress(OSError, TinySQLError):
            start = read_snapshot(RunFolder(lm.run_folder).snapshot(0))
            if start.config == lm.config:
                return replace(start, task=lm.task, run_folder=lm.run_folder)
    generator, weights = torch.Generator().manual_seed(0), {}
    for name, weight in lm.model.state_dict().items():
        if weight.ndim == 2:
            weights[name] = 0.02 * torch.randn(weight.shape, generator=generator)
        else:
            weights[name] = torch.full_like(weight, float(not name.endswith("bias")))
    return LanguageModel(model_holding(lm.config, weights), lm.task)


def _place(lm: LanguageModel, name: str) -> Path | None:
    if not (lm.run_folder and lm is lm.intact):
        return None
    run = RunFolder(lm.run_folder)
    kept = lm.step in run.snapshot_steps()
    return run.features / f"step-{lm.step}-{name}.safetensors" if kept else None


def _stored(path: Path, stream: Tensor, count: int, active: int) -> Autoencoder | None:
    """One that is damaged, or is not of these very weights, is just trained again."""
    with suppress(OSError, TinySQLError, TypeError, RuntimeError):
        found = Autoencoder(**read_tensors(path)[0], active=active)
        fits = found.directions.shape == (count, stream.shape[1])
        if fits and torch.allclose(found.centre, stream.mean(0), atol=1e-3):
            return found
    return None


def _store(path: Path | None, autoencoder: Autoencoder, lm: LanguageModel) -> None:
    tensors = {name: one for name, one in vars(autoencoder).items() if isinstance(one, Tensor)}
    if path:
        with suppress(OSError):  # somebody else's run can still be looked at
            path.parent.mkdir(exist_ok=True)
            write_tensors(path, tensors, {"step": lm.step})
