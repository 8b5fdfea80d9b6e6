"""Python runs this at its start, since `tinysql-tui watch` puts this folder on PYTHONPATH.

It waits for the script to import torch, and only then brings in the observer.
"""

import importlib.machinery
import importlib.util
import os
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent


class _AfterTorch:
    def find_spec(self, name: str, *_: Any) -> Any:
        if name != "torch":
            return None
        others = (finder for finder in sys.meta_path if finder is not self)
        spec: Any = next(filter(None, (finder.find_spec(name, None) for finder in others)), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_observe(module: Any) -> None:
                execute(module)
                sys.meta_path.remove(self)
                _observe()

            spec.loader.exec_module = execute_and_observe
        return spec


def _observe() -> None:
    try:
        _load("tinysql_observer", HERE.parent / "__init__.py")
        importlib.import_module("tinysql_observer.hooks").observe_script()
    except Exception as error:
        print(f"tinysql-tui cannot watch this script: {error!r}", file=sys.stderr)


def _load(name: str, path: Path | str) -> None:
    spec: Any = importlib.util.spec_from_file_location(name, path)
    sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])


if os.environ.get("RANK", "0") in ("0", "-1"):
    sys.meta_path.insert(0, _AfterTorch())
sys.path[:] = [place for place in sys.path if Path(place) != HERE]
if (hidden := importlib.machinery.PathFinder.find_spec("sitecustomize")) and hidden.origin:
    _load("sitecustomize", hidden.origin)
