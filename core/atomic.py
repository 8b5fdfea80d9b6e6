"""Replacing files so that nothing is lost: not somebody else's, and not ours if the disk fills."""

import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from core.errors import TinySQLError

PARTIAL = ".partial"
LARGEST_OF_OURS = 1_000_000_000


def check_ours(path: Path, recognise: Callable[[bytes], object]) -> None:
    """Refuse a name that is taken, unless its content is known to be this program's."""
    if not os.path.lexists(path):
        return
    if not (
        path.is_file() and path.stat().st_size < LARGEST_OF_OURS and recognise(path.read_bytes())
    ):
        raise TinySQLError(
            f"{path} would be replaced, and it is not as tinysql-tui wrote it."
            " Choose another place, or move it."
        )


def write_atomically(path: Path, content: bytes) -> None:
    """A reader sees all of the old file or all of the new one."""
    write_together({path: content})


def write_together(contents: Mapping[Path, bytes]) -> None:
    """No file is replaced until there has been room for them all."""
    partials = {path: path.with_name(f".{path.name}.{os.getpid()}{PARTIAL}") for path in contents}
    try:
        for path, partial in partials.items():
            partial.write_bytes(contents[path])
        for path, partial in partials.items():
            _rename(partial, path)
    except OSError as error:
        error.filename = str(path)
        raise
    finally:
        for partial in partials.values():
            partial.unlink(missing_ok=True)


def _rename(partial: Path, path: Path) -> None:
    for _ in range(50):
        try:
            partial.replace(path)
            return
        except PermissionError:  # Windows, while a reader has the old file open
            time.sleep(0.01)
    partial.replace(path)
