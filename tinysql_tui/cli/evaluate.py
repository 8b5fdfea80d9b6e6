"""`tinysql-tui eval`"""

import os
from typing import Annotated

from typer import Option

import core
from core.tasks.source import Source
from tinysql_tui.cli import options
from tinysql_tui.cli.output import progress_bar, say, say_json
from tinysql_tui.text.report import report_lines
from tinysql_tui.text.wording import describe


def evaluate(
    checkpoint: options.Checkpoint = None,
    n: options.Samples = 500,
    seed: options.Seed = 0,
    as_json: options.AsJson = False,
    step: options.Step = None,
    off: options.Off = None,
    data: Annotated[
        str | None,
        Option(metavar="FILE", help="Give its loss on this text, .sql or file of pairs."),
    ] = None,
    encoding: Annotated[str, Option(help="Of that file.")] = "utf-8",
    held_out: Annotated[
        bool, Option("--held-out", help="Add the columns that training never grouped by.")
    ] = False,
) -> None:
    """Score a model beside the bigram."""
    checkpoint = options.checkpoint_or_newest(checkpoint)
    Source(pairs=data and os.path.expanduser(data), encoding=encoding).check_data()  # noqa: PTH111
    lm = options.open_model(checkpoint, step, off)
    with progress_bar("Evaluating") as progress:
        from core.runs.report import evaluate_on

        if data:
            report = evaluate_on(lm, data, encoding, progress)
        else:
            report = core.evaluate(lm, n, seed, progress=progress)
    if as_json:
        say_json(report.to_json())
        return
    say(describe(checkpoint, lm) + "\n")
    for line in report_lines(report, 80, held_out):
        say(line.text)
