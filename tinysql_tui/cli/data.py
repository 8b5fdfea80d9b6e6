"""`tinysql-tui data`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from core.tasks.source import MAX_COUNT, QUERIES_FILE, STANDARD_COUNT, STANDARD_SEED
from tinysql_tui.cli.output import say


def data(
    n: Annotated[
        int, Option("--n", min=1, max=MAX_COUNT, help="How many queries.")
    ] = STANDARD_COUNT,
    seed: Annotated[int, Option(help="The standard corpus has the default.")] = STANDARD_SEED,
    out: Annotated[Path, Option(metavar="DIR", help="Where to write.")] = Path("data"),
) -> None:
    """Write the built-in grammar's corpus to a folder."""
    from core.tasks.loading import write_corpus

    manifest = write_corpus(out, n, seed)
    say(f"{out / QUERIES_FILE}: {n:,} queries, {manifest['distinct']:,} distinct")
    say(f"sha256 {manifest['sha256']}")
