"""`tinysql-tui eval`"""

import core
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
) -> None:
    """Score a model beside the bigram, and probe the held-out pairs."""
    checkpoint = options.checkpoint_or_newest(checkpoint)
    lm = options.open_model(checkpoint, step, off)
    with progress_bar("Evaluating") as progress:
        report = core.evaluate(lm, n, seed, progress=progress)
    if as_json:
        say_json(report.to_json())
        return
    say(describe(checkpoint, lm) + "\n")
    for line in report_lines(report, 80):
        say(line.text)
