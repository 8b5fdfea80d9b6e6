"""What `--task` names: a built-in task, or a TOML file. Either is a grammar, written as data."""

import tomllib
from itertools import product
from pathlib import Path
from typing import Any

from core.data.files import MAX_TASK_BYTES, check_files, read_text
from core.errors import TinySQLError
from core.tasks.source import PEOPLE, Source
from core.tasks.sql import ask
from core.tasks.sql.introspect import read_schema
from core.tasks.sql.schema import builtin_schema

PRIME, DIGITS = 53, 8


def read_task(source: Source) -> tuple[dict[str, Any], list[str]]:
    """The task as written, and notes on what was left out of it."""
    assert source.task
    if source.task == "ask-narrow":
        schema, notes = read_schema(source.database) if source.database else (builtin_schema(), [])
        return ask.ask_task(schema) | {"database": "builtin"}, notes
    if source.task == "modular":
        return _modular(), []
    if source.task in ("sum", "sum-steps"):
        return _sums(in_steps=source.task == "sum-steps"), []
    if source.task in PEOPLE:
        from core.tasks.people import people_task

        return people_task(source.task), []
    path = Path(source.task_file or Path(__file__).with_name("builtin") / f"{source.task}.toml")
    return read_toml(path, source.encoding if source.task_file else "utf-8"), []


def read_toml(path: Path, encoding: str = "utf-8") -> dict[str, Any]:
    check_files([path], MAX_TASK_BYTES)
    try:
        return tomllib.loads(read_text(path, encoding))
    except (ValueError, RecursionError) as error:
        raise TinySQLError(f"{path} is not TOML: {error}") from None


def suggested_settings(source: Source) -> dict[str, Any]:
    if source.task == "ask-narrow":
        return ask.SETTINGS | ({"steps": 1500} if source.db else {})
    settings = read_task(source)[0].get("settings", {})
    return settings if isinstance(settings, dict) else {}


def _modular() -> dict[str, Any]:
    sums = [f"{a} + {b} = {(a + b) % PRIME} ;" for a in range(PRIME) for b in range(PRIME)]
    return {
        "about": f"addition modulo {PRIME}: learned by heart first, and understood later",
        "rules": {"start": sums},
        "answer": "=",
        "unseen": 0.6,
        "examples": ["40 + 20 =", "7 + 8 =", "52 + 52 ="],
        "settings": {"size": "micro", "layers": 1, "steps": 1100, "batch": 256, "decay": 0.3},
    }


def _sums(in_steps: bool) -> dict[str, Any]:
    """The rule `left-total` writes so many more digits, and remembers the totals that they make."""
    rules: dict[str, list[str]] = {"start": [f"{{totals={DIGITS}-0}} = $totals ;"]}
    for left, total, digit in product(range(1, DIGITS + 1), range(10), range(10)):
        after = (total + digit) % 10
        more = f"{digit} {{rest={left - 1}-{after}}} => {after if in_steps else ''} $rest"
        if left < DIGITS or total == 0:
            rules.setdefault(f"{left}-{total}", []).append(
                more if left > 1 else f"{digit} => {after}"
            )
    how = "after each running total" if in_steps else "at once"
    return {
        "about": f"the last digit of the sum of {DIGITS} digits, written {how}",
        "rules": rules,
        "answer": "=",
        "records": 16_000,
        "examples": ["3 1 4 1 5 9 2 6 =", "1 1 1 1 1 1 1 1 =", "9 8 7 6 5 4 3 2 ="],
        "settings": {"size": "micro", "steps": 250, "batch": 48},
    }
