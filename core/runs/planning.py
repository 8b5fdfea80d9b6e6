"""From what was chosen to a plan with every number in it. Training reads only the plan."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

from core.errors import TinySQLError
from core.model.config import LARGE
from core.settings import Settings
from core.stages import STAGE_SETTINGS, STAGES, stage_of
from core.stages.stage import Stage
from core.tasks.sources import kind_of
from core.training.plan import Plan, Watching

SNAPSHOTS, MOST_SCORES, SCORES_WHEN_LARGE = 14, 60, 4
MOST_STEPS = 2000  # that a run takes by default to get through a file
# The room for a run's snapshots, and more for a model of which that would not hold enough.
SNAPSHOT_BYTES, ENOUGH, MOST_SNAPSHOT_BYTES, FEWEST = 14_000_000, 6, 70_000_000, 3


class Sizes(NamedTuple):
    """What is known only once the data has been read and the model opened."""

    vocabulary: int
    parameters: int
    stored: int  # of those, in each snapshot
    has_answers: bool
    own_writing: bool = False
    records: int = 0  # to train on, in a file that is to be read through


def check(settings: Settings) -> None:
    """All that can be refused without reading a file."""
    settings.check_values()
    stage, unset = stage_of(settings), Settings()
    if stage.flag and not settings.start:
        raise TinySQLError(f"--{stage.flag} is for training a model further: name one with --from")
    for name in STAGE_SETTINGS:
        allowed = name in ("start", stage.flag, *stage.takes)
        if not allowed and getattr(settings, name) != getattr(unset, name):
            raise TinySQLError(_misplaced(name, stage))
    stage.check(settings)


def _misplaced(name: str, stage: type[Stage]) -> str:
    flags = [f"--{one.flag}" for one in STAGES.values() if name in one.takes]
    if "--start" in flags and not stage.flag:
        return f"--{name} is for training a model further: name one with --from"
    if "--start" in flags or not flags:
        return f"--{name} does not go with --{stage.flag}"
    return f"--{name} goes with {' or '.join(reversed(flags))}"


def resolved(
    settings: Settings, vocabulary: int = 0, parameters: int = 0, records: int = 0
) -> Settings:
    """With the stage's own numbers, where none was given."""
    stage = stage_of(settings)
    usual: dict[str, Any] = stage.pace(settings, vocabulary, parameters)._asdict() | stage.defaults(
        settings
    )
    if records:
        a_step = (settings.batch or usual["batch"]) * (1 - settings.replay)
        usual["steps"] = max(usual["steps"], min(MOST_STEPS, math.ceil(records / a_step)))
    return replace(settings, **{k: v for k, v in usual.items() if getattr(settings, k) is None})


def folder_name(settings: Settings) -> str:
    """One that says what the run is."""
    return stage_of(settings).folder_name(settings) + ("-lora" if settings.lora else "")


def plan_for(settings: Settings, sizes: Sizes) -> Plan:
    stage = stage_of(settings)
    full = resolved(settings, sizes.vocabulary, sizes.parameters, sizes.records)
    assert full.steps and full.batch and full.lr
    gentle = full.start and (full.lora or sizes.parameters > LARGE)
    return Plan(
        stage=stage.name,
        recipe=full.recipe,
        steps=full.steps,
        batch=full.batch,
        rate=full.lr,
        clip=full.clip,
        seed=full.seed,
        decay=full.decay,
        tuning=stage.tuning(full, sizes.has_answers),
        optimizer="adamw" if gentle or full.recipe == "classic" else "muon",
        length_bands=4 if kind_of(full.source).free_wording else 1,
        device=full.device,
        threads=full.threads,
        watching=_watching(full, full.steps, sizes),
        base_model=full.start and full.base_name,
        own_writing=sizes.own_writing,
        replay=full.replay,
        reward=stage.reward_name(full),
        beta=full.beta or 0.0,
        group=full.group or 1,
        records=sizes.records,
    )


def _watching(settings: Settings, steps: int, sizes: Sizes) -> Watching:
    scores = max(SNAPSHOTS, min(MOST_SCORES, steps // 50))
    if kind_of(settings.source).slow_to_score:
        scores = SNAPSHOTS
    scores = stage_of(settings).most_scores or scores
    if settings.start and sizes.parameters > LARGE:  # each takes seconds
        scores = settings.snapshots or SCORES_WHEN_LARGE
    kept = milestones(steps, settings.snapshots or min(SNAPSHOTS, scores))
    halved = not settings.snapshots and 4 * sizes.stored * len(kept) > SNAPSHOT_BYTES
    if halved:
        # The first and the last stay float32, and so each takes the room of two.
        usual, most = (
            size // (2 * sizes.stored) - 2 for size in (SNAPSHOT_BYTES, MOST_SNAPSHOT_BYTES)
        )
        count = min(len(kept), max(usual, min(ENOUGH, most), FEWEST))
        kept = [kept[round(at * (len(kept) - 1) / (count - 1))] for at in range(count)]
    scored = kept if settings.sample_every else sorted({*kept, *milestones(steps, scores)})
    keeps_start = settings.snapshots != 1 or bool(settings.start)
    every, batches = settings.sample_every, settings.eval_batches
    return Watching(tuple(kept), tuple(scored), every, batches, halved, keeps_start)


def milestones(steps: int, count: int) -> list[int]:
    """`count` steps from first to last, closer together early, where the model changes most."""
    return sorted({0, steps} | {round(steps * (i / (count - 1)) ** 1.7) for i in range(count - 1)})
