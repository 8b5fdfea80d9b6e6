"""`tinysql-tui compare`"""

import shutil
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

from core.errors import TinySQLError
from core.runs import comparison
from core.runs.folder import RunFolder, check_checkpoint
from core.settings import Settings
from tinysql_tui.cli import options
from tinysql_tui.cli.output import say, say_json, warn
from tinysql_tui.cli.train import run_to_the_end
from tinysql_tui.text.wording import shown_path

if TYPE_CHECKING:
    from tinysql_tui.drawing.canvas import Canvas

PLOT_ROWS, PICTURE_WIDTH = 25, 110


@options.with_training_options
def compare(
    ctx: Context,
    settings: Settings,
    runs: Annotated[list[str] | None, Argument(help="Run folders that exist.")] = None,
    vary: Annotated[
        list[str] | None, Option(metavar="NAME=A,B", help="One setting and its values, to train.")
    ] = None,
    seeds: Annotated[int, Option(min=1, help="How many, from --seed up.")] = 3,
    out: options.RunsFolder = comparison.COMPARISONS,
    picture: Annotated[
        Path | None,
        Option(metavar="FILE", help="Save it, and its numbers as JSON. A .png or .pdf is a plot."),
    ] = None,
    light: options.Light = False,
    as_json: options.AsJson = False,
) -> None:
    """Compare runs, or vary one setting and compare the results."""
    if bool(runs) == bool(vary):
        raise TinySQLError("name some run folders, or --vary one setting: positions=learned,none")
    if vary and len(vary) > 1:
        raise TinySQLError("--vary takes one setting, so that a difference has one cause")
    if picture:
        from tinysql_tui.drawing.svg import as_svg
        from tinysql_tui.screen.export import files_for, kind_of, save

        files_for(picture)  # now, rather than after the training
        if (kind := kind_of(picture)) != "svg":
            from tinysql_tui.screen.plots import plot_comparison
    if vary:
        plans = comparison.experiment(settings.absolute(), vary[0], seeds, out)
        train_what_is_missing(plans)
        runs = list(map(str, plans))
    elif unused := options.training_options_typed(ctx) | (options.typed(ctx) & {"seeds", "out"}):
        raise TinySQLError(
            f"--{min(unused).replace('_', '-')} goes with --vary: these runs exist already"
        )
    found = read_runs(runs or ())
    if as_json:
        say_json(asdict(found))
    else:
        say(str(drawn(found)))
    if picture:
        groups = [replace(one, runs=[*map(shown_path, one.runs)]) for one in found.groups]
        numbers = {"view": "compare", "numbers": asdict(replace(found, groups=groups))}
        if kind == "svg":
            content = as_svg(drawn(found, PICTURE_WIDTH, light)).encode()
        else:
            content = plot_comparison(found, kind)
        picture, data = save(content, numbers, picture)
        warn(f"Saved {picture} and {data}.")


def read_runs(names: Iterable[str]) -> comparison.Comparison:
    runs = []
    for name in names:
        check_checkpoint(name)
        folder = RunFolder.named(name)
        history = folder.reader().read()
        if history.problem:
            warn(f"warning: in {folder.path}, {history.problem}")
        runs.append((str(folder.path), folder.read_record(), history))
    found = comparison.compare(runs)
    if sum(len(group.runs) for group in found.groups) < len(runs):
        warn("A run with the same settings, data and seed as another is counted once.")
    return found


def drawn(found: comparison.Comparison, width: int = 0, light: bool = False) -> "Canvas":
    """By default, as wide as the terminal."""
    from tinysql_tui.drawing.canvas import Canvas
    from tinysql_tui.drawing.comparison import draw_comparison, verdict
    from tinysql_tui.drawing.palette import DARK, LIGHT

    width = width or max(60, shutil.get_terminal_size((140, 0)).columns)
    canvas = Canvas(width, PLOT_ROWS + len(found.groups), LIGHT if light else DARK)
    inside = canvas.part(1, 1, width - 2, canvas.height - 2)
    top = inside.paragraph(0, verdict(found), canvas.palette.page.strong)
    draw_comparison(inside.part(0, top), found)
    return canvas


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
