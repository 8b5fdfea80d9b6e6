"""`tinysql-tui why`"""

import textwrap
from typing import Annotated

from typer import Option

import core
from tinysql_tui.cli.options import (
    Against,
    AsJson,
    Chat,
    Checkpoint,
    Off,
    Other,
    Step,
    open_model,
    warn_of_spaces,
)
from tinysql_tui.cli.output import progress_bar, say, say_json
from tinysql_tui.text import circuit as story

ELSEWHERE = "With no --prompt, --token or --step, it explains an example."


def why(
    checkpoint: Checkpoint = None,
    prompt: Annotated[str | None, Option(help="[default: the one the app opens on]")] = None,
    token: Annotated[
        str | None, Option(help="The choice to explain. [default: the likeliest]")
    ] = None,
    against: Against = None,
    other: Other = None,
    as_json: AsJson = False,
    chat: Chat = False,
    step: Step = None,
    off: Off = None,
) -> None:
    """Find the few parts that explain a choice, with proof."""
    lm = open_model(checkpoint, step, off)
    prompt = lm.task.examples[0] if prompt is None else prompt
    if chat:
        prompt, other = lm.chat(prompt), other and lm.chat(other)
    warn_of_spaces(lm, prompt, token, against)
    if not as_json and (reason := story.no_choice(lm, lm.window(prompt))):
        say(textwrap.fill(f"{reason} {ELSEWHERE}", 80))
        return
    with progress_bar("Looking for the circuit") as progress:
        found = core.circuit(lm, prompt, token, against=against, other=other, progress=progress)
    if as_json:
        say_json(story.with_habits(found, lm.config, core.name_heads(lm)))
        return
    probs = lm.next_probs(prompt)
    odds = {word: probs[lm.token_id(word)].item() for word in (found.token, found.against)}
    lines = [f"{story.preference(odds)} {story.deciding_word(found)}", "", story.HEADING]
    for name in story.in_order(found):
        lines.append(f"{name:9} {found.effects[name]:z5.0%}  {story.deed(found, name)}")
    lines += ["", story.route(found), story.proof(found)]
    if reason := story.no_preference(odds) or story.no_difference(found):
        lines = [f"{reason} {ELSEWHERE}"]
    say("\n".join(textwrap.fill(line, 80, subsequent_indent="  ") for line in lines))
