"""`tinysql-tui export`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from core.analysis.stages import KINDS
from core.errors import TinySQLError
from core.model.sampling_options import Sampling
from tinysql_tui.cli.options import (
    Against,
    Chat,
    Checkpoint,
    NoBraille,
    Off,
    Other,
    Step,
    checkpoint_or_newest,
    parse_knockouts,
    warn_of_spaces,
)
from tinysql_tui.cli.output import say, warn


def export(
    checkpoint: Checkpoint = None,
    view: Annotated[
        str, Option(help="A view's name, such as loss, bars, matrix, heads or lens.")
    ] = "bars",
    prompt: Annotated[str | None, Option(help="[default: the one the app opens on]")] = None,
    out: Annotated[
        Path | None,
        Option(metavar="STEM", help="Writes STEM.svg and STEM.json. [default: in exports/]"),
    ] = None,
    layer: Annotated[int, Option(help="The selected head's layer.")] = 0,
    head: Annotated[int, Option(help="The selected head.")] = 0,
    token: Annotated[
        str | None, Option(help="The highlighted token. [default: the likeliest]")
    ] = None,
    stage: Annotated[
        str | None,
        Option(help="For forward, a stage such as scores; for step, a phase such as backward."),
    ] = None,
    against: Against = None,
    other: Other = None,
    temperature: Annotated[float, Option(help="Of the bars.")] = 1.0,
    pin: Annotated[
        str | None, Option(metavar="PATH", help="A second model to compare with.")
    ] = None,
    chat: Chat = False,
    step: Step = None,
    off: Off = None,
    width: Annotated[int, Option(min=40, max=1000, help="In characters.")] = 100,
    height: Annotated[int, Option(min=12, max=300, help="In rows.")] = 30,
    light: Annotated[bool, Option("--light", help="Use the light theme.")] = False,
    bare: Annotated[
        bool, Option("--bare", help="For a slide: no tabs, borders or key hints.")
    ] = False,
    no_braille: NoBraille = False,
) -> None:
    """Save one of the app's views as SVG, and its numbers as JSON."""
    from tinysql_tui.drawing.canvas import Canvas
    from tinysql_tui.drawing.palette import DARK, LIGHT, plainer
    from tinysql_tui.inference.jobs import Jobs
    from tinysql_tui.inference.request import ModelRef
    from tinysql_tui.panes import FOLDED, VIEWS, showing
    from tinysql_tui.screen.export import export as save
    from tinysql_tui.state import actions
    from tinysql_tui.state.controller import Controller
    from tinysql_tui.state.subject import PHASES, Subject

    if view not in (*VIEWS, *FOLDED):
        raise TinySQLError(f"--view must be one of {', '.join(VIEWS)}")
    stages = {"forward": KINDS, "step": PHASES}.get(view, ())
    if stage is not None and stage not in stages:
        raise TinySQLError(
            f"--stage must be one of {', '.join(stages)}"
            if stages
            else "--stage is for the views forward and step"
        )
    if out and out.suffix.lower() in (".png", ".jpg", ".pdf"):
        raise TinySQLError(f"--out {out}: pictures are saved as SVG, so name it .svg")
    if out and out.is_dir():
        out /= view
    knockouts = tuple(parse_knockouts(off))
    model = ModelRef(checkpoint_or_newest(checkpoint), step)
    pinned = ModelRef(checkpoint_or_newest(pin)) if pin else None
    subject = Subject(model, sampling=Sampling(temperature), pinned=pinned)
    if stage:
        subject = subject.but(**{"stage" if view == "forward" else "phase": stage})
    controller = Controller(showing(subject, view), Jobs(background=False))
    if controller.run.is_run and not controller.run.snapshots:
        raise TinySQLError(f"{model.checkpoint} has no snapshot yet")
    lm = controller.update().lm
    prompt = lm.task.examples[0] if prompt is None else prompt
    if chat:
        prompt, other = lm.chat(prompt), other and lm.chat(other)
    warn_of_spaces(lm, prompt, token, against)
    lm.check_head(layer, head)
    for knockout in knockouts:
        lm.without(*knockout)
    controller.subject = (
        controller.subject.with_tokens(lm.encode(prompt))
        .on_head(layer, head)
        .but(knockouts=knockouts, highlight=None if token is None else lm.token_id(token))
        .but(knockout_mode=knockouts[0].mode if knockouts else "zero")
    )
    if pin and not (prediction := controller.update().prediction).pinned:
        raise TinySQLError(f"--pin: {prediction.pin_problem or f'{pin} has no snapshot yet'}")
    controller.subject = controller.subject.but(
        rival=None if against is None else lm.token_id(against)
    )
    if other is None and view == "patching" and not (state := controller.update()).other:
        from core.analysis.contrast import other_prompt

        nearest = other_prompt(lm, state.prediction.prompt, state.highlight, insist=True)
        controller.subject = controller.subject.but(other=tuple(nearest or ()))
        warn("No prompt one word away has another answer, so this one is only the nearest.")
    if other is not None:
        controller.subject = actions.set_other_prompt(controller.update(), other)
    stem = out.with_suffix("") if out and out.suffix in (".svg", ".json") else out
    for path in save(
        controller.update(),
        Canvas(width, height, plainer(LIGHT if light else DARK, not no_braille, not bare)),
        stem,
        view,
    ):
        say(str(path))
