"""Getting torch loaded quickly, for the programs that own their process."""

import gc
import os
from functools import cache


@cache
def import_torch() -> None:
    # Torch's threads spin while they wait for each other. On a busy machine, where two of them
    # must share a core, the usual 300,000 turns can make a step thirty times as long.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    gc.disable()  # among the many objects that torch makes there is no garbage, now or later
    try:
        import torch  # noqa: F401
    finally:
        gc.freeze()
        gc.enable()
