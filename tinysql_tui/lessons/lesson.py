"""Reading a lesson's file. It is data from end to end, and a mistake in it names its stop."""

import json
import math
import os
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_type_hints

from core import upgrade
from core.checkpoints.header import HUB_PREFIX
from core.errors import TinySQLError
from core.runs.planning import check, resolved
from core.settings import Settings, choices_in
from core.stages import STAGE_SETTINGS
from core.tasks.catalogue import read_toml
from core.tasks.source import TASKS, Source
from tinysql_tui.lessons import figures, staging
from tinysql_tui.lessons.answers import EDITION
from tinysql_tui.lessons.code import code_of

CORE_PATH = ("basics", "loss", "attention", "forward", "gradient", "sampling", "mending")
SHIPPED = (
    *CORE_PATH,
    *("tokenizer", "circuits", "copying", "induction", "grokking", "facts", "fine-tuning"),
    *("text-to-sql", "rewards", "steps", "concepts", "cost", "ioi", "tour"),
)
END, TWIN = "end", "twin"
MOST_STOPS, MOST_CHOICES = 200, 9
AT_SCALE = "In a model like ChatGPT:"
_LESSON_KEYS: dict[str, Any] = dict.fromkeys(("title", "about", "recap", "at_scale", "next"), str)
_LESSON_KEYS |= {"edition": int, "exercises": list[str], "mystery": int}


@dataclass(frozen=True)
class Model:
    """A run to find or train, or else a checkpoint to open."""

    settings: Settings | None = None
    checkpoint: str = ""
    fresh: bool = False  # whether it is trained anew each time, to be watched
    first: str = ""  # the lesson's run that it trains further, whose folder is found when playing


@dataclass(frozen=True)
class Stop:
    state: dict[str, Any]  # what is on screen, in the keys of `staging`
    title: str = ""
    text: str = ""
    keys: str = ""  # what to press. A handout leaves it out
    code: str = ""  # a function of the plain GPT, to show
    line: str = ""  # a piece of the lines of it to point at
    run: str | None = None
    step: int | str | None = None
    pace: float | None = None
    pin: str | None = None  # None pins the base model, if there is one; "" pins nothing
    pin_step: int | None = None
    compare: list[str] = field(default_factory=list)
    pick: str | None = None
    needs: list[str] = field(default_factory=list)  # or else it is skipped
    claims: list[str] = field(default_factory=list)  # or else it waits
    also: dict[str, str] = field(default_factory=dict)  # claim -> what is said if it holds
    question: str = ""
    answer: str = ""
    choices: list[str] = field(default_factory=list)  # with none, an answer is typed
    accept: list[str] | None = None  # answers that are right. With neither, it is only to think on
    goal: str = ""
    done: str = "Done!"
    solution: dict[str, Any] = field(default_factory=dict)

    @property
    def takes_an_answer(self) -> bool:
        return bool(self.choices) or self.accept is not None


@dataclass(frozen=True)
class Lesson:
    name: str
    key: str  # under which a student's answers are kept
    title: str
    about: str
    runs: dict[str, Model]  # with none, it is about the model on screen
    stops: list[Stop]
    recap: str = ""
    at_scale: str = ""  # how this differs in a model like ChatGPT
    next: str = ""  # the lesson to go on to
    edition: int = 1  # of a shipped one. Answers are kept by stop, so new stops need a new edition
    exercises: list[str] = field(default_factory=list)  # of the workshop, at which it ends
    mystery: int = 0  # or else the number of one of those

    @property
    def ending(self) -> str:
        return " ".join(filter(None, [self.recap, self.at_scale and f"{AT_SCALE} {self.at_scale}"]))

    @property
    def homework(self) -> str:
        if self.mystery:
            return f"Now mend one: mystery {self.mystery}."
        return f"Now write {' and '.join(self.exercises)} yourself." if self.exercises else ""

    @property
    def homework_command(self) -> list[str]:
        if self.mystery:
            return ["mystery", str(self.mystery)]
        return ["workshop", "--at", ",".join(self.exercises)] if self.exercises else []

    @property
    def is_marked(self) -> bool:
        """Whether there is anything to record of it. A saved screen has nothing."""
        return bool(self.recap) or any(stop.goal or stop.question for stop in self.stops)


def read_lesson(name: str, seed: int | None = None) -> Lesson:
    """`seed` stands in for that of every run."""
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (`Path`'s raises on ~nobody)
    if name in SHIPPED:
        path = Path(__file__).with_name("shipped") / f"{name}.toml"
    if not os.path.isfile(path):  # noqa: PTH113 (`Path`'s raises on a name that is too long)
        raise TinySQLError(
            f"a lesson is one of {', '.join(SHIPPED)} or a TOML file, and there is no file {name}"
        )
    written = read_toml(path)
    with naming(name):
        staging.converted(
            written,
            _LESSON_KEYS | {"runs": dict[str, dict[str, Any]], "stop": list[dict[str, Any]]},
        )
        if written.get("next", SHIPPED[0]) not in SHIPPED:
            raise TinySQLError(f"next is one of {', '.join(SHIPPED)}")
        if not 0 < len(written.get("stop", ())) <= MOST_STOPS:
            raise TinySQLError(f"it needs from 1 to {MOST_STOPS} stops, each under [[stop]]")
        key = name if name in SHIPPED else f"{path.stem}#{_fingerprint(written)}"
        if "edition" in written:
            key += f"{EDITION}{written['edition']}"
        for exercise in written.get("exercises", ()):
            code_of(exercise)
        runs, stops = {}, []
        for run, keys in (tables := written.get("runs", {})).items():
            with naming(f"run {run}"):
                runs[run] = _model(keys, path.parent, seed, tables)
        for run in runs:
            lineage(runs, run)
        for number, keys in enumerate(written["stop"], 1):
            with naming(stop_name(number, str(keys.get("title", "")))):
                stops.append(_stop(upgrade.stop(keys), runs))
    texts: dict[str, Any] = {"title": path.stem, "about": ""} | {
        k: written[k] for k in _LESSON_KEYS if k in written
    }
    return Lesson(name, key, runs=runs, stops=stops, **texts)


def _fingerprint(written: dict[str, Any]) -> str:
    """The same wherever the file is, and after a teacher has corrected its answers."""
    asked = [stop | {"accept": None, "answer": None} for stop in written["stop"]]
    text = json.dumps(written | {"stop": asked}, sort_keys=True, default=str)
    return f"{zlib.crc32(text.encode()):08x}"


def lineage(runs: Mapping[str, Model], name: str) -> list[str]:
    """The run, the one that it starts from, the one that that starts from, and so on."""
    names = [name]
    while first := runs[names[-1]].first:
        if first in names:
            raise TinySQLError(f"run {first} starts from itself, so it could never begin")
        names.append(first)
    return names


def stop_name(number: int, title: str) -> str:
    return f"stop {number} ({title})" if title else f"stop {number}"


@contextmanager
def naming(where: str) -> Iterator[None]:
    try:
        yield
    except TinySQLError as error:
        raise TinySQLError(f"{where}: {error}") from None


def _model(keys: dict[str, Any], folder: Path, seed: int | None, runs: Collection[str]) -> Model:
    """Its files are found from the lesson's own folder."""
    keys = {key.replace("-", "_"): value for key, value in keys.items()}
    kinds = get_type_hints(Source) | {"checkpoint": str, "fresh": bool, "from": str}
    own = {key: keys.pop(key) for key in kinds if key in keys}
    if isinstance(own.get("data"), str):
        own["data"] = [own["data"]]
    staging.converted(own, kinds)
    if checkpoint := own.pop("checkpoint", ""):
        if own or keys:
            raise TinySQLError("a checkpoint is already trained, so it takes no settings")
        return Model(checkpoint=_located(checkpoint, folder))
    fresh, start = own.pop("fresh", False), own.pop("from", "")
    own |= {
        key: str(folder / own[key])
        for key in ("db", "pairs", "task")
        if key in own and not (key == "task" and own[key] in TASKS)
    }
    own["data"] = tuple(str(folder / name) for name in own.get("data", ()))
    keys = choices_in(keys)
    if start:
        keys["start"] = _located(start, folder)
    elif named := sorted(key for key in STAGE_SETTINGS if keys.get(key)):
        raise TinySQLError(f'{named[0]} is for training a model further: add from = "NAME"')
    keys |= {key: str(folder / keys[key]) for key in Settings(**keys).own_files}
    settings = Settings.suited_to(
        Source(**own), **keys | ({} if seed is None else {"seed": seed})
    ).absolute()
    check(settings)
    return Model(settings, fresh=fresh, first=start if start in runs else "")


def _located(name: str, folder: Path) -> str:
    return name if name.startswith(HUB_PREFIX) else str(folder / name)


def _stop(keys: dict[str, Any], runs: dict[str, Model]) -> Stop:
    kinds = {key: kind for key, kind in Stop.__annotations__.items() if key != "state"}
    staging.converted(keys, kinds | staging.KINDS)
    state = {key: keys.pop(key) for key in staging.KEYS if key in keys}
    keys.setdefault("run", next(iter(runs), None))
    stop = Stop(state, **keys)
    staging.check(state)
    staging.check(stop.solution, run=str)
    if stop.code:
        code_of(stop.code, stop.line)
    for text in (
        stop.text,
        stop.keys,
        stop.question,
        stop.answer,
        stop.done,
        *stop.also.values(),
        *stop.choices,
        *(stop.accept or ()),
    ):
        figures.check_text(text)
    for claim in (*stop.claims, *stop.needs, *stop.also, *filter(None, [stop.goal])):
        figures.check_claim(claim)
    named = (stop.run, None if stop.pin in (TWIN, "") else stop.pin, *stop.compare)
    named += (stop.solution.get("run"),)
    mistakes = {
        f"there is no [runs.{name}]": name is not None and name not in runs for name in named
    } | {
        'step is a number from 0, or "end"': stop.step not in (None, END)
        and not (isinstance(stop.step, int) and stop.step >= 0),
        "pace is steps a second, from 0.01": stop.pace is not None
        and not 0.01 <= stop.pace < math.inf,
        f"pick is one of: {', '.join(staging.PICKS)}": stop.pick not in (None, *staging.PICKS),
        "a question needs an answer": bool(stop.question) != bool(stop.answer),
        "choices and accept go with a question": stop.takes_an_answer and not stop.question,
        f"give from 2 to {MOST_CHOICES} choices": len(stop.choices)
        not in (0, *range(2, MOST_CHOICES + 1)),
        "accept must list some of the choices, just as they are written": bool(stop.choices)
        and not set(stop.accept or ()) <= set(stop.choices),
        "a goal needs a solution, so that it can be checked": bool(stop.goal)
        != bool(stop.solution),
        "line goes with code": bool(stop.line) and not stop.code,
        "pin_step needs a pin": stop.pin_step is not None and not stop.pin,
        "needs is for a lesson with no runs of its own": bool(stop.needs and runs),
    }
    if mistake := next((text for text, made in mistakes.items() if made), None):
        raise TinySQLError(mistake)
    for name, step in ((stop.run, stop.step), (stop.pin, stop.pin_step)):
        settings = runs[name].settings if name in runs else None
        if (
            settings
            and isinstance(step, int)
            and not 0 <= step <= (last := resolved(settings).steps or 0)
        ):
            raise TinySQLError(f"run {name} has only {last:,} steps")
    return stop
