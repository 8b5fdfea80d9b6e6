"""Reading the files that people train on."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path

from core.errors import TinySQLError

MAX_TEXT_BYTES = 256_000_000
MAX_SQL_BYTES, MAX_PAIRS_BYTES, MAX_TASK_BYTES = 50_000_000, 100_000_000, 5_000_000
# How some files begin, and what to do about each.
NOT_TEXT = {
    b"SQLite format 3\0": "a SQLite database: pass it to --db",
    b"PK\3\4": "a spreadsheet, a document or a zip archive: save it as CSV or text, or unpack it",
    b"\xd0\xcf\x11\xe0": "an old Excel or Word file: save it as CSV or text",
    b"PAR1": "a Parquet file: save it as CSV or JSONL",
    b"\x1f\x8b": "compressed with gzip: unpack it",
}


def check_files(paths: Sequence[Path], limit: int) -> None:
    for path in paths:
        if not path.is_file():
            raise TinySQLError(
                f"{path} is not a file" if path.exists() else f"{path} does not exist"
            )
    size = sum(path.stat().st_size for path in paths)
    if size > limit:
        raise TinySQLError(
            f"{names(paths)}: {size / 1e6:,.0f} MB is past the limit of {limit / 1e6:,.0f} MB"
        )


def read_text(path: Path, encoding: str, may_be_empty: bool = False) -> str:
    """The same string however the file was saved: line ends, byte-order mark, accents."""
    try:
        text = path.read_text(encoding)
    except UnicodeError:
        with path.open("rb") as file:
            if b"\0" in file.read(8192):
                raise _binary(path) from None
        advice = "Name its encoding with --encoding, such as cp1252."
        raise TinySQLError(f"{path} is not {encoding} text. {advice}") from None
    if "\0" in text:
        raise _binary(path)
    text = unicodedata.normalize("NFC", text.removeprefix("\ufeff"))
    if (not text or text.isspace()) and not may_be_empty:
        raise TinySQLError(f"{path} is empty")
    return text


def names(paths: Sequence[Path]) -> str:
    more = f" and {len(paths) - 3:,} more" if len(paths) > 3 else ""
    return ", ".join(map(str, paths[:3])) + more


def _binary(path: Path) -> TinySQLError:
    with path.open("rb") as file:
        start = file.read(16)
    for magic, what in NOT_TEXT.items():
        if start.startswith(magic):
            return TinySQLError(f"{path} is {what}")
    advice = "If it is UTF-16 text, add --encoding utf-16."
    return TinySQLError(f"{path} is a binary file: it holds NUL bytes. {advice}")
