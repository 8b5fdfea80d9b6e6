"""`tinysql-tui why`"""

import textwrap
from dataclasses import asdict
from typing import Annotated

from typer import Option

import core
from core.progress import part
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
from tinysql_tui.text.circuit import gaze, proof, question
from tinysql_tui.text.wording import aligned, head_name

EDGES_SHOWN = 12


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
    """Find the few parts that explain a choice, and prove that they do."""
    lm = open_model(checkpoint, step, off)
    prompt = lm.task.examples[0] if prompt is None else prompt
    if chat:
        prompt, other = lm.chat(prompt), other and lm.chat(other)
    warn_of_spaces(lm, prompt, token, against)
    with progress_bar("Looking for the circuit") as progress:
        found = core.circuit(
            lm, prompt, token, against=against, other=other, progress=part(progress, 0, 0.6)
        )
        roles = core.name_heads(lm, progress=part(progress, 0.6, 1))
    habits = {head_name(lm.config, role.layer, role.head): role.label for role in roles}
    if as_json:
        say_json(asdict(found) | {"habits": {name: habits.get(name) for name in found.parts}})
        return
    parts = [
        [
            name,
            f"{found.effects[name]:+z.2f}",
            "against" * (found.effects[name] < 0),
            gaze(found, name),
            habits.get(name) or "",
        ]
        for name in found.parts
    ]
    strongest = sorted(found.edges, key=lambda edge: -abs(edge.effect))[:EDGES_SHOWN]
    paths = [[f"{edge.source} → {edge.target}", f"{edge.effect:+z.2f}"] for edge in strongest]
    say(textwrap.fill(question(found), 80) + "\n")
    say("\n".join(aligned([["part", "effect", "", "where", "habit"], *parts])) + "\n")
    say("\n".join(aligned([["strongest paths", "effect"], *paths])) + "\n")
    say(textwrap.fill(proof(found), 80))
