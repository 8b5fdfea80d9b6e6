"""Runs side by side: what differs between them, and how far each varies from seed to seed."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple, get_args

from core.errors import TinySQLError
from core.runs.folder import RUNS, RunFolder
from core.runs.metrics import History, Point
from core.runs.planning import check, folder_name, resolved
from core.runs.record import Record
from core.settings import KINDS, MODEL_FIELDS, SHAPE, Settings
from core.stages import MEASURES, STAGE_SETTINGS
from core.stages.words import BOOKKEEPING, value_of
from core.tasks.source import BPE

COMPARISONS = RUNS / "compare"
MOST_RUNS = 100
Run = tuple[str, Record, History]


def _yes_or_no(text: str) -> bool:
    return {"yes": True, "true": True, "on": True, "no": False, "false": False, "off": False}[
        text.lower()
    ]


def _reader(name: str) -> Callable[[str], Any]:
    kind, *_ = get_args(KINDS[name]) or [KINDS[name]]
    return _yes_or_no if kind is bool else kind


_TRAINING = ("size", "recipe", "steps", "batch", "lr", "clip", "decay")
VARIABLE = {n: _reader(n) for n in (*MODEL_FIELDS, *_TRAINING, *STAGE_SETTINGS) if n != "start"}
_OF_THE_SOURCE: dict[str, Callable[[str], Any]] = {"tokenizer": str, "vocabulary": int}
VARIABLE |= _OF_THE_SOURCE
# None of these changes what is learned, apart from the seed, which is what a spread is over.
_IMMATERIAL = ("seed", "threads", "device", "sample_every", "eval_batches", "snapshots", "chosen")


class Spread(NamedTuple):
    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class Group:
    """Runs that differ only in their seed."""

    label: str
    settings: dict[str, Any]  # those in which the groups differ
    parameters: int
    steps: int
    runs: list[str]
    unfinished: int
    results: dict[str, Spread]  # of the finished runs' last scores
    curve: list[tuple[int, float]]  # the mean over the seeds, by step
    ranges: list[tuple[int, float, float]]  # their lowest and highest, where there are several


@dataclass(frozen=True)
class Comparison:
    differing: list[str]
    measure: str  # of the curves: `kl`, `val_loss`, `bits_per_byte`, or the goal of the runs' stage
    groups: list[Group]


def experiment(
    base: Settings, vary: str, seeds: int, parent: Path = COMPARISONS
) -> dict[Path, Settings]:
    """The runs for `name=a,b,c`, a seed at a time. All else is as in `base`, its steps included.

    A run's folder is named for its settings and its data's content, so an edit makes new runs.
    """
    flag, _, listed = vary.partition("=")
    name = flag.strip().removeprefix("--").replace("-", "_")
    texts = [text.strip() for text in listed.split(",")]
    advice = "vary one setting over two values or more, as in positions=learned,none."
    if name not in VARIABLE or "=" in listed:
        raise TinySQLError(f"{advice} It can be {', '.join(VARIABLE).replace('_', '-')}.")
    try:
        values = list(dict.fromkeys(map(VARIABLE[name], texts)))
    except (KeyError, ValueError):
        kind = "yes or no" if VARIABLE[name] is _yes_or_no else "numbers"
        raise TinySQLError(f"{flag} takes {kind}, not {listed}") from None
    if len(values) < 2:
        raise TinySQLError(advice)
    if seeds * len(values) > MOST_RUNS:
        raise TinySQLError(f"that is {seeds * len(values):,} runs, and the limit is {MOST_RUNS}")
    if name not in _OF_THE_SOURCE:
        check(base)
    held, content = base if base.start else resolved(base), base.content()
    if name == "recipe":  # a rate means something only within its recipe
        held = replace(held, lr=base.lr)
    runs = {}
    for seed in range(base.seed, base.seed + seeds):
        for value in values:
            settings = _with(replace(held, seed=seed), name, value)
            settings = replace(settings, lora=settings.lora or None)  # as in lora=0,8
            check(settings)
            described = json.dumps([asdict(resolved(settings)) | {"chosen": ()}, content])
            digest = hashlib.sha256(described.encode()).hexdigest()
            runs[parent / f"{folder_name(settings)}-seed-{seed}-{digest[:6]}"] = settings
    return runs


def _with(settings: Settings, name: str, value: Any) -> Settings:
    source = settings.source
    if name == "tokenizer":
        size = source.vocabulary if value == BPE else None
        return replace(settings, source=replace(source, tokenizer=value, vocabulary=size))
    if name == "vocabulary":
        return replace(settings, source=replace(source, tokenizer=BPE, vocabulary=value))
    return replace(settings, **{name: value})


def needs_training(folder: RunFolder) -> bool:
    """A run that blew up would only blow up again."""
    return not folder.exists or not (
        (status := folder.read_status()).state == "finished" or status.diverged
    )


def compare(runs: Sequence[Run]) -> Comparison:
    if any(record.script for _, record, _ in runs):
        return _compare_by_name(runs)
    runs = _each_once(runs)
    described = [_described(record) for _, record, _ in runs]
    differing = [
        name for name in described[0] if any(one[name] != described[0][name] for one in described)
    ]
    if "size" in differing:  # it says all that these do, unless they were set apart from it
        shaped = any(getattr(record.settings, name) for _, record, _ in runs for name in SHAPE)
        differing = [name for name in differing if name not in (("size",) if shaped else SHAPE)]
    if len(differing) > 1 and {"data", "db"} & set(differing):
        differing = [name for name in differing if name != "corpus"]
    goals = {record.stage.goal(record.plan) for _, record, _ in runs}
    measure = goals.pop() if len(goals) == 1 else "val_loss"
    if measure == "val_loss" and all(record.floor is not None for _, record, _ in runs):
        measure = "kl"
    if not all(record.cuts_text_as(runs[0][1]) for _, record, _ in runs):
        measure = "bits_per_byte"
    if "tokenizer" in differing and len({one["vocabulary"] for one in described}) == 2:
        differing.remove("vocabulary")
    alike: dict[str, list[Run]] = {}
    for run, settings in zip(runs, described, strict=True):
        label = ", ".join(f"{name}={_spelled(settings[name])}" for name in differing)
        alike.setdefault(label or "the same settings", []).append(run)
    groups = [_group(label, members, differing, measure) for label, members in alike.items()]
    return Comparison(differing, measure, groups)


def _compare_by_name(runs: Sequence[Run]) -> Comparison:
    """A watched script's settings are not known, and it may measure no validation loss."""
    validated = all(any("val_loss" in p for p in history.scores) for _, _, history in runs)
    measure, groups = "val_loss" if validated else "training_loss", []
    for name, record, history in dict(zip((run[0] for run in runs), runs, strict=True)).values():
        points = [{"step": p["step"], measure: p[measure]} for p in history.scores if measure in p]
        if not validated:
            steps = [point for point in history.steps if "loss" in point]
            size = max(1, len(steps) // 20)
            parts = (steps[max(0, end - size) : end] for end in range(len(steps), 0, -size))
            points = [{"step": p[-1]["step"], measure: fmean(s["loss"] for s in p)} for p in parts][
                ::-1
            ]
        if record.script and points:
            record = replace(record, plan=replace(record.plan, steps=points[-1]["step"]))
        groups.append(_group(Path(name).name, [(name, record, History([], points))], [], measure))
    sizes = {record.vocabulary for _, record, _ in runs} - {0}
    return Comparison(["run", "tokens"] if len(sizes) > 1 else ["run"], measure, groups)


def _each_once(runs: Sequence[Run]) -> list[Run]:
    """A run that is named twice, or copied, is not two seeds. Of such, the furthest on is kept."""
    kept: dict[str, Run] = {}
    for run in runs:
        _, record, history = run
        same = json.dumps([_described(record), record.settings.seed])
        if same not in kept or history.step > kept[same][2].step:
            kept[same] = run
    return list(kept.values())


def _described(record: Record) -> dict[str, Any]:
    """With every default spelled out, so that leaving one out is no difference."""
    settings, config = record.settings, record.settings.model_config(1)
    fields = {
        name: value
        for name, value in asdict(settings).items()
        if name not in (*_IMMATERIAL, "source")
    }
    fields |= {name: getattr(config, name) for name in ("layers", "heads", "hidden", "context")}
    source = settings.source
    named = {
        "data": " ".join(Path(name).name for name in source.files if name != source.db),
        "db": Path(source.db or "").name,
    }
    fields["start"] = record.plan.base_model
    return (
        fields
        | {"embed": config.width, "records": source.records}
        | {
            "tokenizer": source.tokenizer,
            "vocabulary": record.vocabulary if source.tokenizer == BPE else None,
        }
        | named
        | {"corpus": (record.sha256 or "")[:6]}
    )


def _spelled(value: object) -> str:
    return (
        ("yes" if value else "no")
        if isinstance(value, bool)
        else str("none" if value in (None, "") else value)
    )


def _group(label: str, runs: Sequence[Run], differing: list[str], measure: str) -> Group:
    record, scored = runs[0][1], [history.scores for _, _, history in runs]
    if measure == "bits_per_byte":
        scored = [[_by_the_byte(point, one) for point in log.scores] for _, one, log in runs]
    finals = [
        _figures(scores) for scores in scored if scores and scores[-1]["step"] == record.steps
    ]
    names = [
        name for name in (finals[0] if finals else ()) if all(name in final for final in finals)
    ]
    columns = {name: [final[name] for final in finals] for name in names}
    by_step: dict[int, list[float]] = {}
    for point in (point for scores in scored for point in scores):
        if (value := value_of(point, measure)) is not None:
            by_step.setdefault(point["step"], []).append(value)
    return Group(
        label,
        {name: _described(record)[name] for name in differing},
        record.parameters,
        record.steps,
        [name for name, _, _ in runs],
        len(runs) - len(finals),
        {name: Spread(fmean(values), min(values), max(values)) for name, values in columns.items()},
        [(step, fmean(values)) for step, values in sorted(by_step.items())],
        [(step, min(vs), max(vs)) for step, vs in sorted(by_step.items()) if len(vs) > 1],
    )


def _by_the_byte(point: Point, record: Record) -> Point:
    """In place of its loss, if the run recorded its tokens' length."""
    rest = {name: value for name, value in point.items() if name != "val_loss"}
    scale = record.bits_per_byte
    return rest | {"bits_per_byte": scale * point["val_loss"]} if scale and rest != point else rest


def _figures(scores: Sequence[Point]) -> dict[str, float]:
    """Every number of the last score, and the first's where a stage has a name for that."""
    found = {name: value_of(scores[-1], name) for name in scores[-1] if name not in BOOKKEEPING}
    found |= {
        f"{name}_before": value_of(scores[0], name)
        for name in found
        if f"{name}_before" in MEASURES
    }
    return {name: value for name, value in found.items() if value is not None}
