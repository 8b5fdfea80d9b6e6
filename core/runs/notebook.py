"""Training from Python, with a progress bar that suits a terminal or a notebook."""

import inspect
import os
import sys
import threading
from collections.abc import Callable
from dataclasses import fields
from typing import Any, get_type_hints

from tqdm.auto import tqdm

from core.errors import TinySQLError, converted
from core.language_model import LanguageModel
from core.runs import runner
from core.runs.folder import Control, Record, RunFolder, Status
from core.runs.loading import load
from core.runs.metrics import Point
from core.settings import KINDS, Settings, choices_in
from core.stages import MEASURES
from core.tasks.reward_names import PYTHON
from core.tasks.source import Source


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
    if resume and function and not (run.read_record().plan.reward or "").startswith(PYTHON):
        raise TinySQLError("this run's reward was not a Python function, so it cannot take one")
    repeated = settings.keys() - ({"reward"} if function else set())
    if resume and repeated and not run.read_record().is_run_of(chosen):
        raise TinySQLError("a resumed run keeps its settings: give the same ones, or none")
    with tqdm(unit="step", delay=0.001) as bar:

        def show(news: Record | Status | Point) -> None:
            if isinstance(news, Record):
                bar.reset(news.steps)
                for note in news.notes:
                    bar.write(f"note: {note if note.isprintable() else repr(note)}", sys.stderr)
            elif isinstance(news, dict) and news["kind"] == "step":
                shown = {name: f"{news[name]:.3f}" for name in news.keys() & {"loss", *MEASURES}}
                bar.set_postfix(dict(sorted(shown.items())), refresh=False)
                bar.update(news["step"] - bar.n)

        runner.train(run, None if resume else chosen, threading.Event(), show, Control(), function)
    return load(run.path)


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
