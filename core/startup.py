"""Getting large libraries loaded quickly, for the programs that own their process."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache


@cache
def import_torch() -> None:
    # Torch's threads spin while they wait for each other. On a busy machine, where two of them
    # must share a core, the usual 300,000 turns can make a step thirty times as long.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    with importing():
        import torch  # noqa: F401


@contextmanager
def importing() -> Iterator[None]:
    """Among the many objects that a large library makes there is no garbage, now or later."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
