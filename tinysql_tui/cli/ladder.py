"""`tinysql-tui ladder`"""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

import core
from core.model.config import SIZES
from core.runs.folder import RUNS
from core.runs.settings import Settings
from core.startup import import_torch
from core.tasks.sql.checks import TITLES
from tinysql_tui.cli.compare import train_what_is_missing
from tinysql_tui.cli.options import AsJson, Seed
from tinysql_tui.cli.output import say, say_json
from tinysql_tui.text.wording import aligned, figure, percent

if TYPE_CHECKING:
    from core.evaluation.report import Measures, Report

BAR_WIDTH = 24
((CHECK, TITLE),) = TITLES.items()


def ladder(
    recipe: Annotated[str, Option(help="fast, or the published classic.")] = "fast",
    sizes: Annotated[str, Option(help="Separated by commas.")] = ",".join(SIZES),
    steps: Annotated[int | None, Option(help="For every size. [default: the recipe's]")] = None,
    seed: Seed = 0,
    n: Annotated[int, Option("--n", min=1, max=1_000_000, help="How many samples to score.")] = 500,
    out: Annotated[Path, Option(metavar="DIR", help="Where the runs are kept.")] = RUNS / "ladder",
    as_json: AsJson = False,
) -> None:
    """Train each size, or reuse its run, and compare them."""
    plans = [
        Settings(size=size.strip(), recipe=recipe, steps=steps, seed=seed)
        for size in sizes.split(",")
    ]
    for settings in plans:
        settings.check()
    import_torch()
    suffix = f"-{steps}-steps" if steps else ""
    runs = {out / f"{plan.size}-{recipe}-seed-{seed}{suffix}": plan for plan in plans}
    train_what_is_missing(runs)
    reports = {plan.size: core.evaluate(core.load(path), n) for path, plan in runs.items()}
    if as_json:
        say_json({size: report.to_json() for size, report in reports.items()})
    else:
        say("\n".join([*_table(reports), "", *_plot(reports)]))


def _table(reports: dict[str, Report]) -> list[str]:
    rows = [
        [
            "size",
            "parameters",
            "steps",
            "KL",
            "val loss",
            "window loss",
            "runs",
            TITLE,
            "held out",
        ]
    ]
    for size, report in reports.items():
        right = sum(pair.predicted == pair.column for pair in report.heldout)
        rows.append(
            _row(
                size,
                f"{report.parameters:,}",
                f"{report.step:,}",
                report.model,
                report.window_loss,
                f"{right}/{len(report.heldout)}",
            )
        )
    rows.append(_row("bigram", "–", "–", report.bigram, None, "–"))
    if not any(report.window_loss for report in reports.values()):
        rows = [row[:5] + row[6:] for row in rows]
    return aligned(rows)


def _row(
    name: str, parameters: str, steps: str, measures: Measures, window: float | None, held_out: str
) -> list[str]:
    losses = figure(measures.kl, 4), figure(measures.val_loss), figure(window)
    shares = measures.scores.shares["executes"], measures.scores.shares[CHECK]
    return [
        name,
        parameters,
        steps,
        *losses,
        *(f"{percent(s)} of {s.total}" for s in shares),
        held_out,
    ]


def _plot(reports: dict[str, Report]) -> list[str]:
    from tinysql_tui.drawing.bars import bar

    rows = [["", "KL: log scale, 0.0001 to 10", f"{TITLE}: 0 to 100%"]]
    models = {size: report.model for size, report in reports.items()}
    for name, measures in (models | {"bigram": next(iter(reports.values())).bigram}).items():
        decades = math.log10(max(measures.kl or 0, 1e-4)) + 4
        agrees = measures.scores.shares[CHECK].fraction or 0
        rows.append([name, f"│{bar(decades / 5, BAR_WIDTH)}", f"│{bar(agrees, BAR_WIDTH)}"])
    return aligned(rows)
