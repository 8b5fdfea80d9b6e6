"""The observer: it runs inside somebody's training script, and writes an ordinary run folder.

It imports only torch and the standard library, so it works where tinysql-tui is not installed. It
only ever reads the script's model, and a fault of its own never reaches the script.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import nn

FOLDER_VARIABLE = "TINYSQL_WATCH"  # `tinysql-tui watch` names the run folder in this


def watch(
    model: nn.Module | None = None,
    decode: Callable[[list[int]], str] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Path:
    """Record this model's training from now on, and return the run folder.

    `decode` turns a list of token ids into text. Under `tinysql-tui watch` there is a run folder
    already. Elsewhere, as in a notebook, each new model starts one: `checkpoint`, if it is given.
    """
    from . import hooks, notebook

    observer = hooks.current
    if observer is None or (not observer.supervised and observer.chosen not in (None, model)):
        observer = notebook.begin(checkpoint)
    observer.choose(model, decode)
    return observer.folder.path
