"""Training from Python, with a progress bar that suits a terminal or a notebook."""

import inspect
import json
import math
import os
import sys
import threading
from collections.abc import Callable
from dataclasses import fields
from typing import Any, get_type_hints

import msgspec
from tqdm.auto import tqdm

from core.atomic import write_atomically
from core.checkpoints.header import damaged
from core.errors import TinySQLError, converted
from core.language_model import LanguageModel
from core.runs import runner
from core.runs.folder import Control, RunFolder, Status
from core.runs.loading import load
from core.runs.metrics import Point
from core.runs.record import Record
from core.settings import KINDS, Settings, choices_in
from core.stages import MEASURES
from core.tasks.reward_names import PYTHON
from core.tasks.rewards import Function
from core.tasks.source import Source

REWARDS = "rewards.json"  # what a Python function gave some samples, to know it again by


def train(
    folder: str | os.PathLike[str], *, resume: bool = False, **settings: Any
) -> LanguageModel:
    """The flags of `tinysql-tui train` as keywords, with `start=` for `--from`.

    After an interruption, `resume=True` carries on from the last place that was saved.
    `reward` may be a function of (prompt, answer). It is not stored: to resume, give it again.
    """
    run, function = RunFolder.named(folder), None
    if callable(settings.get("reward")):
        _check_arguments(function := settings["reward"])
        settings["reward"] = PYTHON + getattr(function, "__name__", "reward")[:100]
    chosen = _settings(settings)
    if resume and function:
        _check_same_reward(run, function, settings["reward"])
    repeated = settings.keys() - ({"reward"} if function else set())
    if resume and repeated and not run.read_record().is_run_of(chosen):
        raise TinySQLError("a resumed run keeps its settings: give the same ones, or none")
    surveyed: dict[tuple[str, str], Any] = {}  # the function's rewards before the first step
    surveying = not resume

    def reward(prompt: str, answer: str) -> Any:
        assert function
        given = function(prompt, answer)
        if surveying:
            surveyed[prompt, answer] = given
        return given

    with tqdm(unit="step", delay=0.001) as bar:

        def show(news: Record | Status | Point) -> None:
            nonlocal surveying
            if isinstance(news, Record):
                surveying = False
                if surveyed:
                    _keep_rewards(run, surveyed)
                bar.reset(news.steps)
                bar.delay = 0  # it is on show now; with a delay, a short run would stay at step 0
                for note in news.notes:
                    bar.write(f"note: {note if note.isprintable() else repr(note)}", sys.stderr)
            elif isinstance(news, dict) and news["kind"] == "step":
                shown = {name: f"{news[name]:.3f}" for name in news.keys() & {"loss", *MEASURES}}
                bar.set_postfix(dict(sorted(shown.items())), refresh=False)
                bar.update(news["step"] - bar.n)

        stop = threading.Event()
        runner.train(run, None if resume else chosen, stop, show, Control(), function and reward)
    return load(run.path)


def _keep_rewards(run: RunFolder, surveyed: dict[tuple[str, str], Any]) -> None:
    """The worst, the best, and some between: most samples may earn the same."""
    ranked = sorted((float(reward), *sample) for sample, reward in surveyed.items())
    kept = sorted({*ranked[:16], *ranked[:: len(ranked) // 32 + 1], *ranked[-16:]})
    write_atomically(run.path / REWARDS, json.dumps(kept).encode())


def _check_same_reward(run: RunFolder, function: Function, name: str) -> None:
    """By its rewards. One that has chance in it, or whose run kept none, goes by its name."""
    was, path = run.read_record().plan.reward or "", run.path / REWARDS
    if not was.startswith(PYTHON):
        raise TinySQLError("this run's reward was not a Python function, so it cannot take one")
    refusal = "a resumed run keeps its reward function"
    try:
        content = path.read_bytes() if path.exists() else b"[]"
        kept = msgspec.json.decode(content, type=list[tuple[float, str, str]])
    except ValueError:
        raise damaged(path, "it does not list rewards") from None
    now, again = ([float(function(*sample)) for _, *sample in kept] for _ in range(2))
    if not kept or now != again:
        if name != was:
            raise TinySQLError(f"{refusal}, which was {was.removeprefix(PYTHON)}")
        return
    for (before, _, answer), reward in zip(kept, now, strict=True):
        if not math.isclose(before, reward, rel_tol=1e-4, abs_tol=1e-6):
            raise TinySQLError(
                f"{refusal}, which gave {before:g} for {answer[:60]!r}. This one gives {reward:g}."
            )


def _check_arguments(function: Callable[..., Any]) -> None:
    try:
        inspect.signature(function).bind("", "")
    except TypeError:
        raise TinySQLError("a reward function takes two texts: (prompt, answer)") from None
    except ValueError:  # one that is built in may have no signature
        pass


def _settings(given: dict[str, Any]) -> Settings:
    given = {name: _as_text(value) for name, value in given.items() if value is not None}
    own = {one.name: given.pop(one.name) for one in fields(Source) if one.name in given}
    data = own.get("data", ())
    own["data"] = tuple(map(_as_text, data)) if isinstance(data, list | tuple) else (data,)
    unchecked = {name: given.pop(name) for name in ("start", "device", "threads") if name in given}
    kinds = get_type_hints(Source) | KINDS
    for name, value in (own | unchecked).items():
        converted(value, kinds[name], f"the setting {name}")
    source = Source(**own)
    return Settings.suited_to(source, **choices_in(given), **unchecked).absolute()


def _as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value
