"""Options that several commands take."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import asdict
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Context, Option

from core.errors import TinySQLError
from core.model.config import SIZES
from core.model.parts import Knockout
from core.model.sampling_options import MAX_SEED
from core.runs.folder import RunFolder, check_checkpoint, list_runs
from core.settings import Settings
from core.stages import prefer, reward
from core.startup import import_torch
from core.tasks.reward_names import NAMES
from core.tasks.source import TASKS, VOCABULARY, Source
from core.tasks.sql.dialects import DIALECTS
from tinysql_tui.cli.output import progress_bar, warn

if TYPE_CHECKING:
    from core.language_model import LanguageModel

Checkpoint = Annotated[
    str | None,
    Option(
        metavar="PATH",
        help="A run folder, a model file, or hf:NAME[@REVISION]. [default: the newest run]",
    ),
]
Step = Annotated[int | None, Option(help="The run's snapshot at this step, not its newest.")]
Seed = Annotated[
    int, Option(min=0, max=MAX_SEED, metavar="N", help="The same seed repeats it exactly.")
]
Chat = Annotated[
    bool, Option("--chat", help="The prompt is a message, for an instruct model's template.")
]
NoBraille = Annotated[
    bool, Option("--no-braille", help="Draw plots in blocks, for a font with no braille.")
]
Extra = Annotated[
    list[Path] | None,
    Option(metavar="FILE", help="A teacher's exercises and mysteries. Their code will be run."),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Off = Annotated[
    list[str] | None,
    Option(
        metavar="PART",
        help="Switch off a head (1.2), an MLP (1.mlp) or a neuron (1.mlp.37);"
        " add .mean or .even to do other than zero it. Repeatable.",
    ),
]
Light = Annotated[bool, Option("--light", help="Use the light theme.")]
Pin = Annotated[str | None, Option(metavar="PATH", help="A second model to compare with.")]
RunsFolder = Annotated[Path, Option(metavar="DIR", help="Where the runs are kept.")]
Prompt = Annotated[str | None, Option(help="[default: the task's first example]")]
Token = Annotated[str | None, Option(help="The token to follow. [default: the likeliest]")]
Samples = Annotated[int, Option("--n", min=1, max=1_000_000, help="How many samples to score.")]
Temperature = Annotated[float, Option(help="0 always takes the likeliest token.")]
TopK = Annotated[int, Option(help="Keep the K likeliest tokens; 0 is off.")]
TopP = Annotated[float, Option(help="Keep the likeliest that add up to P; 1 is off.")]
Against = Annotated[
    str | None, Option(metavar="TOKEN", help="A rival token. [default: the other prompt's answer]")
]
Other = Annotated[
    str | None, Option(metavar="PROMPT", help="Another prompt of the same length, to patch from.")
]


def _option(kind: Any, help: str, *names: str, metavar: str | None = None) -> Any:
    return Annotated[kind, Option(*names, help=help, metavar=metavar)]


_DATA = {
    "data": _option(
        list[str] | None,
        "Text or .sql files to learn, a folder of .sql files, or one that `data` wrote.",
        metavar="FILE",
    ),
    "task": _option(
        str | None,
        f"{', '.join(TASKS)}, or a grammar in a TOML file. It suggests its own settings.",
        metavar="NAME|FILE",
    ),
    "pairs": _option(str | None, "Questions and answers: JSONL, JSON, CSV or TSV.", metavar="FILE"),
    **{
        f"{role}_field": _option(
            str | None, f"The {role}'s field in --pairs. [default: a usual name]", metavar="NAME"
        )
        for role in ("question", "answer", "context")
    },
    "db": _option(
        str | None, "A SQLite database to learn, or to run queries against.", metavar="FILE"
    ),
    "tables": _option(
        str | None, "For --task ask: only these tables of the database.", metavar="NAME,NAME"
    ),
    "records": _option(int | None, "Train on only this many of its examples.", metavar="N"),
    "tokenizer": _option(str, "For a text: characters, or bpe to learn byte pairs from it."),
    "vocabulary": _option(
        int | None, f"With bpe: how many tokens. [default: {VOCABULARY}]", metavar="N"
    ),
    "encoding": _option(str, "Of the files that are read."),
    "dialect": _option(str, f"Of the .sql files, where it matters: {', '.join(DIALECTS)}."),
}
_MODEL = {
    "size": _option(str, f"{', '.join(SIZES)}."),
    "context": _option(int | None, "Tokens the model can see. [default: 64; 128 for .sql]"),
    "embed": _option(int | None, "The model's width. [default: the size's]"),
    "layers": _option(int | None, "[default: the size's]"),
    "heads": _option(int | None, "In each layer. [default: the size's]"),
    "hidden": _option(int | None, "The MLP's width. [default: 4 times --embed]"),
    "dropout": _option(float, "From 0 to below 1."),
    "activation": _option(str, "gelu, relu or silu."),
    "tied": _option(bool, "Reuse the token embedding as the output layer.", "--tied/--no-tied"),
    "copy_head": _option(
        bool, "Add a head that copies earlier tokens.", "--copy-head/--no-copy-head"
    ),
    "positions": _option(str, "learned, rotary or none."),
    "norm": _option(str, "layer, rms or none."),
    "mlp": _option(str, "plain, gated or none."),
    "residual": _option(
        bool, "Each part adds to the stream instead of replacing it.", "--residual/--no-residual"
    ),
}
_RECIPE = {
    "recipe": _option(str, "fast, or the published classic."),
    "steps": _option(int | None, "How many steps. [default: the recipe's]"),
    "batch": _option(int | None, "Examples or prompts a step. [default: the recipe's]"),
    "lr": _option(float | None, "AdamW's peak rate; the recipe's other rates scale with it."),
    "clip": _option(float, "The gradient's largest norm; 0 is off."),
    "decay": _option(float | None, "How fast the weights shrink. [default: the recipe's]"),
    "seed": _option(int, "Of the weights and batches, not of the corpus."),
    "device": _option(str, "auto, cpu, cuda or mps."),
    "threads": _option(int | None, "[default: one a core, up to 8]"),
    "sample_every": _option(int | None, "Steps between scores and samples. [default: dense early]"),
    "eval_batches": _option(int, "Validation batches in each score."),
    "snapshots": _option(int | None, "How many to keep. [default: up to 14, within 14 MB]"),
}
_FURTHER = {
    "start": _option(
        str | None,
        "Start from this run, model file or hf:NAME, which is left as it is.",
        "--from",
        metavar="MODEL",
    ),
    "lora": _option(int | None, "Train only a thin adapter on each matrix. Try 8.", metavar="RANK"),
    "replay": _option(
        float, "This share of each batch is the base model's own data. Try 0.25.", metavar="SHARE"
    ),
    "reward": _option(
        str | None, f"Show it no answers, and reward its own: {NAMES}.", metavar="NAME"
    ),
    "prefer": _option(
        str | None,
        "DPO: learn from pairs of answers, judged by a named reward or read from a file.",
        metavar="NAME|FILE",
    ),
    "beta": _option(
        float | None,
        "How firmly it is held to the base model."
        f" [default: {reward.BETA}; {prefer.BETA} with --prefer]",
        metavar="B",
    ),
    "group": _option(
        int | None, f"Its answers to each prompt. [default: {reward.GROUP}]", metavar="N"
    ),
}
# Each is a field of `Settings` or of `Source`. They are listed in --help under these headings.
TRAINING_GROUPS = {
    "What it learns": _DATA,
    "The model's shape": _MODEL,
    "Training a model further": _FURTHER,
    "How it trains": _RECIPE,
}
_TRAINING = {name: kind for group in TRAINING_GROUPS.values() for name, kind in group.items()}


def with_training_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command every training flag. It receives them as one `settings`."""
    defaults = vars(Settings()) | vars(Source()) | {"data": None}

    @wraps(command)
    def wrapper(**options: Any) -> None:
        chosen = {name: options.pop(name) for name in _TRAINING}
        chosen["data"] = tuple(chosen["data"] or ())
        source = Source(**{name: chosen.pop(name) for name in asdict(Source()) if name in chosen})
        given = {name: chosen[name] for name in typed(options["ctx"]) & set(chosen)}
        command(settings=Settings.suited_to(source, **given), **options)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "settings"]
    added = [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=defaults[name], annotation=kind
        )
        for name, kind in _TRAINING.items()
    ]
    wrapper.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {p.name: p.annotation for p in own + added}
    return wrapper


def typed(ctx: Context) -> set[str]:
    """The options on the command line, even those given at their default values."""
    sources = {name: ctx.get_parameter_source(name) for name in ctx.params}
    return {name for name, source in sources.items() if source and source.name == "COMMANDLINE"}


def training_options_typed(ctx: Context) -> set[str]:
    return typed(ctx) & set(_TRAINING)


def newest_run() -> str | None:
    return next((str(run.path) for run in list_runs()), None)


def checkpoint_or_newest(checkpoint: str | None) -> str:
    if (checkpoint := checkpoint or newest_run()) is None:
        raise TinySQLError(
            "there is no run in checkpoints/ yet. Run `tinysql-tui train`, or name a --checkpoint."
        )
    check_checkpoint(checkpoint)
    return checkpoint


def open_model(
    checkpoint: str | None, step: int | None, off: list[str] | None = None
) -> LanguageModel:
    checkpoint, knockouts = checkpoint_or_newest(checkpoint), list(map(Knockout.parse, off or ()))
    import_torch()
    from core.runs.loading import load

    with progress_bar("Downloading") as progress:
        lm = load(checkpoint, step, progress=progress)
    for note in lm.notes:
        warn(note)
    run = RunFolder.named(checkpoint)
    if step is None and run.exists and (state := run.read_status().state) != "finished":
        warn(f"{checkpoint} has not finished ({state}), so this is the model at step {lm.step:,}")
    for knockout in knockouts:
        lm = lm.without(*knockout)
    return lm


def warn_of_spaces(lm: LanguageModel, prompt: str | list[int], *tokens: str | None) -> None:
    """To an open model, a word with a space before it is another token, and a shell hides it."""
    probs, known = lm.next_probs(prompt), lm.task.tokenizer.ids
    for token in filter(None, tokens):
        twin = token.removeprefix(" ") if token.startswith(" ") else f" {token}"
        if twin not in known:
            continue
        if token not in known:
            raise TinySQLError(f"{token!r} is not a token of this model. Did you mean {twin!r}?")
        if probs[known[twin]] > 2 * probs[known[token]]:
            warn(
                f"warning: {token!r} has a probability of {probs[known[token]]:.2g} here. You may"
                f" mean {twin!r}, which is another token and has {probs[known[twin]]:.2g}."
            )
