"""`tinysql-tui ask`"""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from core.errors import TinySQLError
from core.runs.folder import RunFolder, list_runs
from core.runs.planning import folder_name
from core.settings import Settings
from core.tasks.source import Source
from tinysql_tui.cli.generate import show_rows
from tinysql_tui.cli.options import Checkpoint, Off, Step, open_model
from tinysql_tui.cli.output import say, warn
from tinysql_tui.cli.train import run_to_the_end

if TYPE_CHECKING:
    from core.language_model import LanguageModel


def ask(
    question: Annotated[list[str], Argument(help="Such as: average price by region?")],
    context: Annotated[str, Option(help="The schema, for a model whose --pairs had one.")] = "",
    checkpoint: Checkpoint = None,
    step: Step = None,
    off: Off = None,
) -> None:
    """Put a question to a model of --task ask or --pairs. With no such run, it trains one."""
    lm = open_model(checkpoint or _newest_that_answers(), step, off)
    task, text = lm.task, " ".join(question)
    if task.catalog and not context:
        _reply(lm, text)
        return
    try:
        asked = task.tokenizer.question(text, context)
    except TinySQLError as error:
        if not (task.truth and task.mark):
            raise
        like = "; ".join(example.partition(f" {task.mark}")[0] for example in task.examples)
        raise TinySQLError(f"{error} It knows wordings like: {like}.") from None
    if task.truth and task.true_next(asked) is None:
        warn("It knows only its own wordings, and this is not one of them, so check the answer.")
    say(answer := lm.answer(text, context))
    if task.database and not task.cannot_execute:
        show_rows(task.database.run(answer))


def _reply(lm: "LanguageModel", question: str) -> None:
    """The SQL comes first on stdout, and any doubt goes to stderr before it."""
    wording, reply = lm.task.wording, lm.reply(question)
    assert wording
    if reply.doubt:
        for line in (wording.reach, *(f"  {table}" for table in wording.catalog.listing())):
            warn(line)
    if not reply.sql:
        ignored = f" It ignored: {', '.join(reply.ignored)}." if reply.ignored else ""
        raise TinySQLError(f"{reply.doubt}{ignored}")
    if reply.doubt:
        warn(f"warning: {reply.doubt}")
    say(reply.sql)
    say(f"-- {reply.meaning}")
    if reply.ignored:
        say(f"-- It ignored: {', '.join(reply.ignored)}")
    say(f"-- It read: {' '.join(reply.read.split())}")
    if lm.task.database and not lm.task.cannot_execute:
        show_rows(lm.task.database.run(reply.sql))


def _newest_that_answers() -> str:
    """A finished one, if there is any."""
    for run in sorted(list_runs(), key=lambda run: run.read_status().state != "finished"):
        with suppress(TinySQLError, OSError):
            if (
                run.read_record().answers_english
                and run.read_status().state != "failed"
                and run.snapshot_steps()
            ):
                warn(f"from {run.path}")
                return str(run.path)
    settings = Settings.suited_to(Source(task="ask"))
    warn("There is no run that answers questions yet, so this trains one: train --task ask")
    run_to_the_end(folder := RunFolder.reserve(folder_name(settings)), settings)
    return str(folder.path)
