"""Saving the screen as a lesson of one stop."""

import json
import os
from contextlib import suppress
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any

from core.checkpoints.header import HUB_PREFIX
from core.errors import TinySQLError
from core.runs.record import Record
from core.settings import NOT_FOR_A_FILE, Settings
from core.tasks.reward_names import PYTHON
from core.tasks.source import TASKS, Source
from core.tasks.sources import kind_of
from tinysql_tui.lessons import staging
from tinysql_tui.state.followed_run import FollowedRun
from tinysql_tui.state.view_state import ViewState


def share(state: ViewState, folder: Path) -> Path:
    runs, stop = {"main": state.run}, staging.as_keys(state)
    if state.run.record:
        stop["step"] = state.lm.step
    if state.pinned:
        runs[name := "main" if state.pinned is state.run else "pinned"] = state.pinned
        stop["pin"] = name
        if state.pinned.record and state.prediction.pinned:
            stop["pin_step"] = state.prediction.pinned.step
    elif state.run.base_model:
        stop["pin"] = ""
    if compared := {f"run{at}": run for at, run in enumerate(state.compared, 1) if run.record}:
        runs, stop["compare"] = runs | compared, list(compared)
    tables: dict[str, dict[str, Any]] = {}
    for name, run in runs.items():
        tables |= _tables(name, run, folder)
    tables["[[stop]]"] = {
        "text": "A saved screen. To say what to look at, edit this text in its file."
    } | stop
    text = 'title = "A saved screen"\n' + "".join(
        f"\n{heading}\n" + "".join(f"{key} = {as_toml(value)}\n" for key, value in keys.items())
        for heading, keys in tables.items()
    )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for number in count(1):
            with (
                suppress(FileExistsError),
                (path := folder / f"screen-{number}.toml").open("x", encoding="utf-8") as file,
            ):
                file.write(text)
                break
    except OSError as error:
        raise TinySQLError(f"cannot save to {folder}: {error.strerror}") from None
    return path


def _tables(name: str, run: FollowedRun, folder: Path) -> dict[str, dict[str, Any]]:
    """A whole run that it started from is described too, so that both can be trained anywhere."""
    tables = {f"[runs.{name}]": (keys := _described(run, folder))}
    if "from" in keys and run.record:
        first = FollowedRun(run.record.settings.start or "")
        first.poll()
        if first.record and first.status.state == "finished":
            keys["from"] = f"{name}-first"
            tables |= _tables(keys["from"], first, folder)
    return tables


def _first_has_changed(record: Record) -> bool:
    """Or has gone. Then only the run's own folder can show it."""
    try:
        return bool(record.settings.start) and record.content != record.settings.content()
    except (OSError, TinySQLError):
        return True


def _described(run: FollowedRun, folder: Path) -> dict[str, Any]:
    """Files are named from the lesson's folder, so that both can move together."""

    def near(name: str) -> str:
        if name.startswith(HUB_PREFIX):
            return name
        with suppress(ValueError):  # on another drive
            name = os.path.relpath(name, folder)
        return Path(name).as_posix()

    in_python = run.record and (run.record.plan.reward or "").startswith(PYTHON)
    if not run.record or in_python or _first_has_changed(run.record):
        return {"checkpoint": near(run.checkpoint)}
    settings = run.record.settings
    source = {k: v for k, v in asdict(settings.source).items() if v != getattr(Source(), k)}
    source |= {
        key: near(source[key])
        for key in ("db", "pairs", "task")
        if source.get(key, TASKS[0]) not in TASKS
    }
    if "data" in source:
        source["data"] = list(map(near, source["data"]))
    if settings.start:
        source["from"] = near(settings.start)
    # A task would suggest its own settings in place of any that were left out.
    usual = {} if kind_of(settings.source).suggested() and not settings.start else vars(Settings())
    chosen = {
        k: v
        for k, v in vars(settings).items()
        if k not in NOT_FOR_A_FILE and v is not None and v != usual.get(k)
    }
    return source | chosen | {key: near(path) for key, path in settings.own_files.items()}


def as_toml(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (f"{as_toml(key)} = {as_toml(inner)}" for key, inner in value.items())
        return f"{{ {', '.join(pairs)} }}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
