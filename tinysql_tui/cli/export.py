"""`tinysql-tui export`"""

import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from core.errors import TinySQLError
from core.runs.folder import RunFolder
from tinysql_tui.cli import options
from tinysql_tui.cli.output import say, warn


def export(
    ctx: Context,
    checkpoint: options.Checkpoint = None,
    view: Annotated[str, Option(help="Such as loss, bars, matrix, heads or lens.")] = "bars",
    prompt: options.Prompt = None,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="An .svg, .png or .pdf, and its .json. [default: in exports/]"),
    ] = None,
    plot: Annotated[
        bool,
        Option(
            "--plot",
            help="A real plot of loss, compare, bars, tokens or matrix, and not a picture of the"
            " terminal. A .png or .pdf is always one.",
        ),
    ] = False,
    layer: Annotated[int, Option(help="The selected head's layer.")] = 0,
    head: Annotated[int, Option(help="The selected head.")] = 0,
    token: options.Token = None,
    stage: Annotated[str | None, Option(help="A stage of forward, or a phase of step.")] = None,
    against: options.Against = None,
    other: options.Other = None,
    temperature: options.Temperature = 1.0,
    top_k: options.TopK = 0,
    top_p: options.TopP = 1.0,
    cursor: Annotated[int | None, Option(min=0, help="A position. [default: the last]")] = None,
    pin: options.Pin = None,
    pin_step: Annotated[int | None, Option(help="Pin this snapshot, of --pin or the run.")] = None,
    compare: Annotated[
        list[str] | None, Option(metavar="RUN", help="A run for --view compare. Repeatable.")
    ] = None,
    keys: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Any key of a lesson's stop. Repeatable."),
    ] = None,
    chat: options.Chat = False,
    step: options.Step = None,
    off: options.Off = None,
    width: Annotated[int, Option(min=40, max=1000, help="In characters.")] = 100,
    height: Annotated[int, Option(min=12, max=300, help="In rows.")] = 30,
    light: options.Light = False,
    bare: Annotated[
        bool, Option("--bare", help="For a slide: no tabs, borders or key hints.")
    ] = False,
    no_braille: options.NoBraille = False,
    adapter: Annotated[
        Path | None,
        Option(metavar="DIR", help="Write a LoRA run's adapter for PEFT, in place of a view."),
    ] = None,
    lesson: Annotated[
        str | None,
        Option(
            metavar="NAME|FILE", help="Write a whole lesson as one web page, to --out FILE.html."
        ),
    ] = None,
    download: Annotated[
        bool, Option("--download", help="With --lesson: allow models to be downloaded.")
    ] = False,
) -> None:
    """Save a view as a picture or a plot, a lesson as a web page, or a LoRA adapter."""
    if lesson:
        from tinysql_tui.lessons.lesson import read_lesson
        from tinysql_tui.screen.export import export_lesson

        if unused := options.typed(ctx) - {"lesson", "out", "download"}:
            raise TinySQLError(
                f"a lesson sets its own screens: --{min(unused).replace('_', '-')} does not apply"
            )
        say(str(export_lesson(read_lesson(lesson), out and out.expanduser(), download)))
        return
    if adapter:
        if out or off:
            raise TinySQLError(f"--{'out' if out else 'off'} is for a view, and not for --adapter")
        _export_adapter(options.checkpoint_or_newest(checkpoint), step, adapter)
        return
    from tinysql_tui.drawing.canvas import Canvas
    from tinysql_tui.drawing.palette import DARK, LIGHT, plainer
    from tinysql_tui.inference.jobs import Jobs
    from tinysql_tui.inference.request import ModelRef
    from tinysql_tui.lessons import staging
    from tinysql_tui.panes import FOLDED
    from tinysql_tui.screen.export import export as save
    from tinysql_tui.screen.export import files_for
    from tinysql_tui.state.controller import Controller
    from tinysql_tui.state.subject import Subject

    wanted: dict[str, Any] = {"view": view, "example": 0, "prompt": prompt, "cursor": cursor}
    wanted |= {"layer": layer, "head": head, "token": token, "rival": against, "off": off}
    wanted |= {"temperature": temperature, "top_k": top_k, "top_p": top_p}
    wanted["other"] = other if other and other.strip() else None
    if stage is not None:
        if (walk := FOLDED[view].view if view in FOLDED else view) not in ("forward", "step"):
            raise TinySQLError("--stage is for the views forward and step")
        wanted["stage" if walk == "forward" else "phase"] = stage
    wanted = {key: value for key, value in wanted.items() if value is not None}
    wanted |= dict(_key_and_value(text, staging.KINDS | {"pick": str}) for text in keys or ())
    staging.check(wanted, pick=str)
    if out:
        files_for(out := out / view if out.is_dir() else out)
    for run in compare or ():
        RunFolder.named(options.checkpoint_or_newest(run)).read_record()
    named = checkpoint or (compare[0] if compare else None)
    checkpoint = options.checkpoint_or_newest(named)
    subject = Subject(ModelRef(checkpoint, step), compared=tuple(compare or ()))
    if pin or pin_step is not None:
        pin = options.checkpoint_or_newest(pin or checkpoint)
        subject = subject.but(pinned=ModelRef(pin, pin_step))
    controller = Controller(subject, Jobs(background=False))
    if controller.run.is_run and not controller.run.snapshots:
        raise TinySQLError(f"{checkpoint} has no snapshot yet")
    controller.subject = subject = subject.but(pinned=subject.pinned or controller.run.base_model)
    controller.poll()
    lm = controller.update().lm
    source = lm.task.source
    examples = [""] if source and source.pairs else lm.task.examples  # those would be pairs
    wanted.setdefault("prompt", examples[wanted.pop("example") % len(examples)])
    if chat:
        texts = (key for key in ("prompt", "other") if isinstance(wanted.get(key), str))
        wanted |= {key: lm.chat(wanted[key]) for key in texts}
    options.warn_of_spaces(lm, wanted["prompt"], token, against)
    controller.subject = staging.staged(controller.update(), subject, wanted)
    if "pick" in wanted:
        controller.subject = staging.PICKS[wanted["pick"]](controller.update())
    state = controller.update()
    if pin and not state.prediction.pinned:
        raise TinySQLError(f"--pin: {state.prediction.pin_problem or f'{pin} has no snapshot yet'}")
    if view == "patching" and not state.other:
        from core.analysis.circuits.contrast import other_prompt

        nearest = other_prompt(lm, state.prediction.prompt, state.highlight, insist=True)
        controller.subject = controller.subject.but(other=tuple(nearest or ()))
        warn("No prompt one word away has another answer, so this one is only the nearest.")
    canvas = Canvas(width, height, plainer(LIGHT if light else DARK, not no_braille, not bare))
    for path in save(controller.update(), canvas, out, wanted["view"], plot):
        say(str(path))
    if not named:
        warn(f"from {checkpoint}")


def _export_adapter(checkpoint: str, step: int | None, folder: Path) -> None:
    if not (run := RunFolder.named(checkpoint)).exists:
        raise TinySQLError(f"{checkpoint} is not a run, and --adapter needs a LoRA run")

    from core.checkpoints.peft_folders import write_adapter
    from core.runs.loading import load

    for path in write_adapter(folder.expanduser(), load(run.path, step), run.path):
        say(str(path))


def _key_and_value(text: str, kinds: dict[str, Any]) -> tuple[str, Any]:
    """The value is spelled as in a lesson's file, but words need no quotation marks."""
    import msgspec

    key, _, value = text.partition("=")
    if (key := key.replace("-", "_")) not in kinds:
        raise TinySQLError(f"--set takes KEY=VALUE, and its keys are {', '.join(kinds)}")
    readings: list[Any] = [value]
    with suppress(tomllib.TOMLDecodeError, RecursionError):
        readings.insert(0, tomllib.loads(f"value = {value}")["value"])
    causes = []
    for reading in readings:
        try:
            msgspec.convert(reading, kinds[key])
            return key, reading
        except msgspec.ValidationError as error:
            causes.append(error)
    raise TinySQLError(f"--set {key} takes another value than {value!r}. {causes[0]}")
