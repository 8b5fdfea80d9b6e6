"""`tinysql-tui ask`"""

import math
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from core.errors import TinySQLError
from core.runs.folder import RunFolder, list_runs
from core.runs.planning import folder_name
from core.settings import Settings
from core.tasks.source import Source
from core.tasks.sql.database import ROW_LIMIT, Result, Value
from tinysql_tui.cli.generate import show_rows
from tinysql_tui.cli.options import AsJson, Checkpoint, Off, Step, open_model
from tinysql_tui.cli.output import say, say_json, warn
from tinysql_tui.cli.train import run_to_the_end

if TYPE_CHECKING:
    from core.language_model import LanguageModel

SECONDS, MOST_ROWS = 30, 1_000_000
SURE_ENOUGH = 0.7  # of a whole query, where nothing can check it against the question


def ask(
    question: Annotated[list[str], Argument(help="Such as: average price by region?")],
    context: Annotated[str, Option(help="The schema, for a model whose --pairs had one.")] = "",
    checkpoint: Checkpoint = None,
    step: Step = None,
    off: Off = None,
    as_json: AsJson = False,
) -> None:
    """Put a question to a model of --task ask or --pairs. With no such run, it trains one."""
    lm = open_model(checkpoint or _newest_that_answers(), step, off)
    try:
        sql, remarks = _answer(lm, " ".join(question), context)
        result = _rows(lm, sql, MOST_ROWS if as_json else ROW_LIMIT)
        if as_json and result and result.stopped:
            raise TinySQLError(f"The answer has more than {MOST_ROWS:,} rows. Its query is: {sql}")
    except TinySQLError as reason:
        if not as_json:
            for line in _reach(lm):
                warn(line)
            raise
        say_json({"declined": " ".join([str(reason), *_reach(lm)])})
        raise Exit(1) from None
    if as_json:
        rows = result and [list(map(_plain, row)) for row in result.values]
        say_json({"sql": sql, "columns": result and result.columns, "rows": rows})
        return
    for line in (sql, *(f"-- {remark}" for remark in remarks)):
        say(line)
    if result:
        show_rows(result)


def _answer(lm: "LanguageModel", question: str, context: str) -> tuple[str, list[str]]:
    """And how the question was understood."""
    asked = lm.tokenizer.question(question, context)
    if lm.task.wording:
        if not (reply := lm.reply(question)).sql:
            raise TinySQLError(reply.doubt)
        return reply.sql, [str(reply.meaning), f"It read: {' '.join(reply.read.split())}"]
    answer = lm.answer(question, context)
    chance = math.prod(lm.token_probs(lm.answers(asked, 1, 0)[0], len(asked)))
    if lm.task.database and chance < SURE_ENOUGH:
        raise TinySQLError(f"It is not sure: it gives its query a chance of only {chance:.0%}.")
    return answer, []


def _rows(lm: "LanguageModel", sql: str, most: int) -> Result | None:
    """None for a model that never had a database."""
    if not (database := lm.task.database) and not lm.task.detached:
        return None
    if not database or database.unavailable:
        raise TinySQLError(f"It would run {sql} But {lm.task.cannot_execute}.")
    result = database.run(sql, database.scaled(SECONDS), most)
    if result.error or result.timed_out:
        raise TinySQLError(f"Its query failed ({result.error or result.stopped}): {sql}")
    return result


def _reach(lm: "LanguageModel") -> list[str]:
    """What it can be asked."""
    task = lm.task
    if task.wording:
        return [task.wording.reach, *(f"  {table}" for table in task.wording.catalog.listing())]
    like = "; ".join(example.partition(f" {task.mark}")[0] for example in task.examples)
    return [f"It knows wordings like: {like}."] if task.truth and task.mark else []


def _plain(value: Value) -> Value:
    """JSON has neither bytes nor infinity."""
    if isinstance(value, bytes):
        return value.hex()
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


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
