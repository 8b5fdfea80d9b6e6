"""`tinysql-tui explain`"""

from typing import Annotated

from typer import Option

from core.errors import TinySQLError
from core.startup import import_torch
from tinysql_tui.cli import options
from tinysql_tui.cli.output import progress_bar, say, say_json, warn
from tinysql_tui.text.wording import describe

UNTRAINED = "There is no run yet, so this is an untrained model. Run `tinysql-tui train` first."


def explain(
    checkpoint: options.Checkpoint = None,
    prompt: Annotated[
        str | None, Option(help="[default: one constrained position and one open one]")
    ] = None,
    as_json: options.AsJson = False,
    token: options.Token = None,
    other: options.Other = None,
    against: options.Against = None,
    chat: options.Chat = False,
    step: options.Step = None,
    off: options.Off = None,
) -> None:
    """Follow a prompt through the model, to its next token."""
    if checkpoint := checkpoint or options.newest_run():
        lm = options.open_model(checkpoint, step, off)
    elif step is not None:
        raise TinySQLError("there is no run yet, so --step has no snapshot to name")
    else:
        import_torch()
        from core.runs.start import untrained

        lm = untrained()
        for part in off or ():
            lm = lm.without(part)
        (warn if as_json else say)(UNTRAINED)
    from core.analysis.circuits.contrast import changes
    from tinysql_tui.cli import explanation_json, explanation_text

    prompts = (
        lm.task.examples[: 2 if lm.task.grammar and not lm.task.mark else 1]
        if prompt is None
        else [prompt]
    )
    encoded = [lm.window(lm.chat(text) if chat else text) for text in prompts]
    options.warn_of_spaces(lm, encoded[0], token, against)
    chosen = None if token is None else lm.token_id(token)
    other = lm.chat(other) if chat and other else other
    rival = None if against is None else lm.token_id(against)
    if other is not None:
        changes(encoded[0], lm.window(other))  # only --json uses it, but a mistake is named
    if as_json:
        with progress_bar("Analysing") as progress:
            found = explanation_json.explain(
                lm, checkpoint, encoded[0], token, other, rival, progress
            )
        say_json(found)
        return
    say(describe(checkpoint or "untrained", lm))
    for ids in encoded:
        say("\n".join(explanation_text.explain(lm, ids, chosen)))
