"""Writing a run folder, whose size is bounded however long the script runs."""

from __future__ import annotations

import ctypes
import json
import math
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

FORMAT = 2
MOST_LOG_BYTES, KEPT_LINES = 8_000_000, 10_000  # past the first, of each kind so many are kept
MOST_SNAPSHOTS = 24
VIEWER_SECONDS = 10  # a viewer touches control.json far more often than this


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()  # the script may change its own folder
        self._log, self._questions = self.path / "metrics.jsonl", self.path / "questions"
        self._snapshots: list[Path] = []

    def claim(self) -> bool:
        """Of the processes that a command starts, the first to train records."""
        try:
            self._questions.mkdir()
        except FileExistsError:
            return False
        (self.path / "snapshots").mkdir(exist_ok=True)
        return True

    def read(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads((self.path / name).read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}

    def write(self, name: str, content: dict[str, Any]) -> None:
        _replace(self.path / name, json.dumps(_finite(content)).encode())

    def describe(self, **facts: Any) -> None:
        """Add to what run.json says of the script."""
        record: dict[str, Any] = {
            "format": FORMAT,
            "created": time.time(),
            "script": {},
        } | self.read("run.json")
        self.write("run.json", record | {"script": record["script"] | facts})

    def viewer_silence(self) -> float:
        """Seconds since a viewer was last seen."""
        try:
            return time.time() - (self.path / "control.json").stat().st_mtime
        except OSError:
            return math.inf

    def log(self, points: list[dict[str, Any]]) -> None:
        with self._log.open("a", encoding="utf-8") as file:
            file.writelines(json.dumps(_finite(point)) + "\n" for point in points)
            is_full = file.tell() > MOST_LOG_BYTES
        if is_full:
            self._thin(points[-1]["step"])

    def _thin(self, last: int) -> None:
        stride, kept, latest = last / KEPT_LINES, [], dict[object, float]()
        with self._log.open(encoding="utf-8") as file:
            for line in file:
                point = json.loads(line)
                kind, place = (point["kind"], "samples" in point), point["step"] // max(1, stride)
                if latest.get(kind) != place:
                    latest[kind] = place
                    kept.append(line)
        _replace(self._log, "".join(kept).encode())

    def snapshot(self, step: int, tensors: dict[str, Tensor]) -> None:
        _replace(path := self.path / "snapshots" / f"step-{step:08}.safetensors", packed(tensors))
        self._snapshots += [path] * (path not in self._snapshots)
        if len(self._snapshots) > MOST_SNAPSHOTS:
            for old in self._snapshots[1:-1:2]:
                self._snapshots.remove(old)
                old.unlink()

    def questions(self) -> Iterator[tuple[Path, dict[str, Any]]]:
        """Each with the file in which its answer is awaited."""
        for name in os.listdir(self._questions):  # noqa: PTH208 (it is three times as quick)
            path = self._questions / name
            with suppress(OSError, ValueError):
                if name.endswith(".json"):
                    question = json.loads(path.read_bytes())
                    path.unlink()
                    yield path.with_suffix(".answer"), question
                elif time.time() - path.stat().st_mtime > VIEWER_SECONDS:  # its asker has gone
                    path.unlink()

    def answer(self, path: Path, tensors: dict[str, Tensor], error: str = "") -> None:
        _replace(path, packed(tensors, error))


def packed(tensors: dict[str, Tensor], error: str = "") -> bytes:
    """In the safetensors format, whose library the script may not have."""
    kinds = {torch.float32: "F32", torch.float16: "F16", torch.int64: "I64"}
    header: dict[str, Any] = {"__metadata__": {"error": error}}
    parts, end = [], 0
    for name, tensor in sorted(tensors.items(), key=lambda item: -item[1].element_size()):
        tensor = tensor.detach().cpu().contiguous()
        size = tensor.numel() * tensor.element_size()
        parts.append(ctypes.string_at(tensor.data_ptr(), size))
        place = {"shape": list(tensor.shape), "data_offsets": [end, end := end + size]}
        header[name] = {"dtype": kinds[tensor.dtype], **place}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return b"".join([len(text).to_bytes(8, "little"), text, *parts])


def _finite(value: Any) -> Any:
    """JSON has no NaN, so such a number is left out."""
    if isinstance(value, dict):
        kept = {key: _finite(one) for key, one in value.items()}
        return {key: one for key, one in kept.items() if one is not None}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _replace(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(content)
    for _ in range(50):
        with suppress(PermissionError):  # Windows, while a viewer has the old file open
            partial.replace(path)
            return
        time.sleep(0.01)
