"""`tinysql-tui eval`"""

from typing import Annotated

from typer import Option

import core
from tinysql_tui.cli.options import (
    AsJson,
    Checkpoint,
    Off,
    Seed,
    Step,
    checkpoint_or_newest,
    open_model,
)
from tinysql_tui.cli.output import progress_bar, say, say_json
from tinysql_tui.text.report import report_lines
from tinysql_tui.text.wording import describe


def evaluate(
    checkpoint: Checkpoint = None,
    n: Annotated[int, Option("--n", min=1, max=1_000_000, help="How many samples to score.")] = 500,
    seed: Seed = 0,
    as_json: AsJson = False,
    step: Step = None,
    off: Off = None,
) -> None:
    """Score a model beside the bigram, and probe the held-out pairs."""
    checkpoint = checkpoint_or_newest(checkpoint)
    lm = open_model(checkpoint, step, off)
    with progress_bar("Evaluating") as progress:
        report = core.evaluate(lm, n, seed, progress=progress)
    if as_json:
        say_json(report.to_json())
        return
    say(describe(checkpoint, lm) + "\n")
    for line in report_lines(report, 80):
        say(line.text)
