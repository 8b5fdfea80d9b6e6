"""Replacing a file so that a reader sees all of the old one or all of the new one."""

import os
import time
from pathlib import Path

PARTIAL = ".partial"


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}{PARTIAL}")
    try:
        partial.write_bytes(content)
        for _ in range(50):
            try:
                partial.replace(path)
                return
            except PermissionError:  # Windows, while a reader has the old file open
                time.sleep(0.01)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
