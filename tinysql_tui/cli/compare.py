"""`tinysql-tui compare`"""

import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from core.errors import TinySQLError
from core.runs import comparison
from core.runs.folder import RunFolder, check_checkpoint
from core.runs.metrics import MetricsReader
from core.runs.settings import Settings
from tinysql_tui.cli.options import AsJson, training_options_typed, typed, with_training_options
from tinysql_tui.cli.output import say, say_json, warn
from tinysql_tui.cli.train import run_to_the_end

PLOT_ROWS = 18


@with_training_options
def compare(
    ctx: Context,
    settings: Settings,
    runs: Annotated[list[str] | None, Argument(help="Run folders that exist.")] = None,
    vary: Annotated[
        list[str] | None, Option(metavar="NAME=A,B", help="One setting and its values, to train.")
    ] = None,
    seeds: Annotated[int, Option(min=1, help="How many, from --seed up.")] = 3,
    out: Annotated[
        Path, Option(metavar="DIR", help="Where the runs are kept.")
    ] = comparison.COMPARISONS,
    as_json: AsJson = False,
) -> None:
    """Compare runs, or train one setting at several values and compare those."""
    if bool(runs) == bool(vary):
        raise TinySQLError("name some run folders, or --vary one setting: positions=learned,none")
    if vary and len(vary) > 1:
        raise TinySQLError("--vary takes one setting, so that a difference has one cause")
    if vary:
        plans = comparison.experiment(settings.absolute(), vary[0], seeds, out)
        train_what_is_missing(plans)
        runs = list(map(str, plans))
    elif unused := training_options_typed(ctx) | (typed(ctx) & {"seeds", "out"}):
        raise TinySQLError(
            f"--{min(unused).replace('_', '-')} goes with --vary: these runs exist already"
        )
    folders = [check_checkpoint(name) or RunFolder.named(name) for name in runs or ()]  # type: ignore[func-returns-value]
    histories = [MetricsReader(folder.metrics).read() for folder in folders]
    for folder, history in zip(folders, histories, strict=True):
        if history.problem:
            warn(f"warning: in {folder.path}, {history.problem}")
    found = comparison.compare(
        [(str(f.path), f.read_record(), one) for f, one in zip(folders, histories, strict=True)]
    )
    counted = [name for group in found.groups for name in group.runs]
    if len(counted) < len(folders):
        warn("A run with the same settings, data and seed as another is counted once.")
    if as_json:
        say_json(asdict(found))
        return
    from tinysql_tui.drawing.canvas import Canvas
    from tinysql_tui.drawing.comparison import draw_comparison
    from tinysql_tui.drawing.palette import NO_COLOR

    canvas = Canvas(
        max(60, shutil.get_terminal_size((110, 0)).columns), PLOT_ROWS + len(found.groups), NO_COLOR
    )
    draw_comparison(canvas, found)
    say(str(canvas))


def train_what_is_missing(plans: dict[Path, Settings]) -> None:
    """A run that is there is reused or resumed. One that blows up is a result too."""
    for path, settings in plans.items():
        folder = RunFolder(path)
        if folder.exists and not folder.read_record().is_run_of(settings):
            raise TinySQLError(
                f"{path} holds a run with other settings or data; choose another --out"
            )
        if not comparison.needs_training(folder):
            warn(f"{path}: reused")
            continue
        try:
            run_to_the_end(folder, None if folder.exists else settings, quiet=True)
        except TinySQLError as error:
            if not folder.read_status().diverged:
                raise
            warn(f"{path}: {error}")
