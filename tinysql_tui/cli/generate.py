"""`tinysql-tui generate`"""

from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING, Annotated

from typer import Option

from core.errors import TinySQLError
from core.model.sampling_options import Sampling
from core.tasks.sql.database import Result
from tinysql_tui.cli import options
from tinysql_tui.cli.output import say, warn
from tinysql_tui.text.wording import aligned, row_count

if TYPE_CHECKING:
    from core.language_model import LanguageModel

QUERIES = 10  # unless told
ROWS_SHOWN = 10


def generate(
    checkpoint: options.Checkpoint = None,
    prompt: Annotated[str, Option(help="What each sample begins with.")] = "",
    n: Annotated[
        int | None,
        Option("--n", min=1, help="How many. [default: 10 queries at random, or 1]"),
    ] = None,
    tokens: Annotated[
        int | None, Option(min=0, help="The most to add. [default: a whole query, or 200]")
    ] = None,
    temperature: options.Temperature = 0.8,
    top_k: options.TopK = 0,
    top_p: options.TopP = 1.0,
    repetition_penalty: Annotated[float, Option(help="Above 1 discourages repeats.")] = 1.0,
    seed: options.Seed = 0,
    run: Annotated[
        bool, Option("--run", help="Run each query in SQLite, and show its rows.")
    ] = False,
    chat: options.Chat = False,
    step: options.Step = None,
    off: options.Off = None,
) -> None:
    """Sample from a model."""
    sampling = Sampling(temperature, top_k, top_p, repetition_penalty)
    chosen = options.checkpoint_or_newest(checkpoint)
    lm = options.open_model(chosen, step, off)
    tokenizer, database = lm.task.tokenizer, lm.task.database
    if run and lm.task.cannot_execute:
        raise TinySQLError(f"--run: {lm.task.cannot_execute}")
    prompt = lm.chat(prompt) if chat else prompt
    lm.encode(prompt)  # a mistake in it should be all that is said
    if checkpoint is None:
        warn(f"from {chosen}")
    if tokenizer.stop is None:
        for index, pieces in enumerate(_texts(lm, prompt, n or 1, tokens, sampling, seed)):
            if index:
                say("---")
            for piece in pieces:
                say(piece, end="")
            say()
        return
    from core.data.corpus import encode_records

    count = n or (QUERIES if temperature else 1)
    samples = lm.sample(prompt, count, tokens, sampling, seed)
    if lm.task.mark and not prompt.strip():  # it was never taught to write the questions
        records = encode_records(tokenizer, lm.task.unseen_records(count, seed))
        questions = (record[: tokenizer.answer_at(record)] for record in records)
        samples = (next(lm.sample(asked, 1, tokens, sampling, seed)) for asked in questions)
    for ids in samples:
        say(tokenizer.decode(ids))
        if run and database:
            show_rows(database.run(lm.task.runnable(ids)))


def _texts(
    lm: "LanguageModel", prompt: str, n: int, tokens: int | None, sampling: Sampling, seed: int
) -> Iterator[Iterator[str]]:
    """One at a time, so that each can be printed as it is written."""
    import torch

    ids, generator = lm.encode(prompt), torch.Generator().manual_seed(seed)
    for _ in range(n):
        written = (step[0][1] for step in lm.steps(ids, 1, tokens, sampling, generator))
        yield lm.task.tokenizer.stream(chain(ids if prompt else (), written))


def show_rows(result: Result) -> None:
    if result.error:
        say(f"  error: {result.error}\n")
        return
    for line in aligned([result.columns, *result.rows[:ROWS_SHOWN]]):
        say(f"  {line}")
    shown = f"; the first {ROWS_SHOWN} are shown" if len(result.rows) > ROWS_SHOWN else ""
    say(f"  ({row_count(result)}{shown})\n")
