"""Getting torch loaded quickly, for the programs that own their process."""

import gc
from functools import cache


@cache
def import_torch() -> None:
    """Collecting garbage among the many objects torch makes finds none, now or later."""
    gc.disable()
    try:
        import torch  # noqa: F401
    finally:
        gc.freeze()
        gc.enable()
