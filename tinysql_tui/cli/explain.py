"""`tinysql-tui explain`"""

from typing import Annotated

from typer import Option

import core
from core.errors import TinySQLError
from core.startup import import_torch
from tinysql_tui.cli.options import (
    AsJson,
    Checkpoint,
    Off,
    Step,
    newest_run,
    open_model,
    parse_knockouts,
)
from tinysql_tui.cli.output import progress_bar, say, say_json, warn
from tinysql_tui.text.wording import describe

UNTRAINED = "There is no run yet, so this is an untrained model. Run `tinysql-tui train` first."


def explain(
    checkpoint: Checkpoint = None,
    prompt: Annotated[
        str | None, Option(help="[default: one constrained position and one open one]")
    ] = None,
    as_json: AsJson = False,
    token: Annotated[
        str | None, Option(help="The token to analyse. [default: the likeliest]")
    ] = None,
    other: Annotated[
        str | None, Option(help="For --json: a prompt one token apart, to patch from.")
    ] = None,
    step: Step = None,
    off: Off = None,
) -> None:
    """Follow a prompt through the model, to the next token's probabilities."""
    if checkpoint := checkpoint or newest_run():
        lm = open_model(checkpoint, step, off)
    elif step is not None:
        raise TinySQLError("there is no run yet, so --step has no snapshot to name")
    else:
        import_torch()
        from core.runs.loading import untrained

        lm = untrained()
        for knockout in parse_knockouts(off):
            lm = lm.without(*knockout)
        (warn if as_json else say)(UNTRAINED)
    from tinysql_tui.cli import explanation_json, explanation_text

    prompts = lm.task.examples[: 2 if lm.task.grammar else 1] if prompt is None else [prompt]
    encoded = [lm.window(text) for text in prompts]
    chosen = None if token is None else lm.token_id(token)
    if other is not None and not as_json:
        core.patch(lm, encoded[0], other, 0)  # only --json shows the result, but a mistake is named
    if as_json:
        with progress_bar("Analysing") as progress:
            found = explanation_json.explain(lm, checkpoint, encoded[0], token, other, progress)
        say_json(found)
        return
    say(describe(checkpoint or "untrained", lm))
    for ids in encoded:
        say("\n".join(explanation_text.explain(lm, ids, chosen)))
