"""`tinysql-tui ladder`: `compare` over the sizes, each for its own number of steps."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Option

import core
from core.model.config import SIZES
from core.runs.comparison import Group, Spread
from core.runs.folder import RUNS
from core.runs.planning import check
from core.settings import Settings
from core.startup import import_torch
from tinysql_tui.cli import options
from tinysql_tui.cli.compare import drawn, read_runs, train_what_is_missing
from tinysql_tui.cli.output import say, say_json

if TYPE_CHECKING:
    from core.runs.report import Measures


def ladder(
    recipe: Annotated[str, Option(help="fast, or the published classic.")] = "fast",
    sizes: Annotated[str, Option(help="Separated by commas.")] = ",".join(SIZES),
    steps: Annotated[int | None, Option(help="For every size. [default: the recipe's]")] = None,
    seed: options.Seed = 0,
    n: options.Samples = 500,
    out: options.RunsFolder = RUNS / "ladder",
    as_json: options.AsJson = False,
) -> None:
    """Train each size, or reuse its run, and compare them."""
    plans = [
        Settings(size=size.strip(), recipe=recipe, steps=steps, seed=seed)
        for size in sizes.split(",")
    ]
    for settings in plans:
        check(settings)
    import_torch()
    suffix = f"-{steps}-steps" if steps else ""
    runs = {out / f"{plan.size}-{recipe}-seed-{seed}{suffix}": plan for plan in plans}
    train_what_is_missing(runs)
    reports = {plan.size: core.evaluate(core.load(path), n) for path, plan in runs.items()}
    if as_json:
        say_json({size: report.to_json() for size, report in reports.items()})
        return
    found, groups = read_runs(map(str, runs)), []
    for group, (size, report) in zip(found.groups, reports.items(), strict=True):
        results = _results(report.model, window_loss=report.window_loss)
        groups.append(replace(group, label=size, results=results))
    bigram = _results(report.bigram)
    level = [(step, bigram["kl"].mean) for step in (0, max(group.steps for group in groups))]
    groups.append(Group("bigram", {}, 0, 0, [], 0, bigram, level, []))
    say(str(drawn(replace(found, groups=groups))))


def _results(measures: "Measures", **more: float | None) -> dict[str, Spread]:
    figures = {name: share.fraction for name, share in measures.scores.shares.items()}
    figures |= {"kl": measures.kl, "val_loss": measures.val_loss, **more}
    return {name: Spread(one, one, one) for name, one in figures.items() if one is not None}
