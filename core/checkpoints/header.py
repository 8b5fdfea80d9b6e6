"""The description inside one of our safetensors files, readable without torch."""

import json
from pathlib import Path
from typing import Any, BinaryIO

from core.errors import TinySQLError
from core.tasks.source import HUB_PREFIX as HUB_PREFIX

FORMAT = 2  # of run.json and of snapshots alike
TRAINER_STATE = "trainer_state.json"  # Hugging Face's
DATA_FILE = "data.npz"
DESCRIPTION, CHECKSUM = "tinysql_tui", "crc32"
MAX_HEADER_BYTES = 50_000_000
GARBLED = KeyError, TypeError, ValueError, AttributeError  # from reading JSON of the wrong shape


def is_older(path: Path, version: object) -> bool:
    """Whether it needs `core.upgrade`. One from the future is refused."""
    if version not in range(1, FORMAT + 1):
        raise TinySQLError(
            f"{path} has format version {version}, and this tinysql-tui reads up to {FORMAT}."
            " Upgrade tinysql-tui to open it."
        )
    return version != FORMAT


def damaged(path: Path, how: str) -> TinySQLError:
    return TinySQLError(f"{path} is damaged: {how}")


def read_metadata(file: BinaryIO, path: Path) -> dict[str, str]:
    size = int.from_bytes(file.read(8), "little")
    try:
        metadata: dict[str, str] = json.loads(file.read(min(size, MAX_HEADER_BYTES))).get(
            "__metadata__", {}
        )
    except (ValueError, AttributeError, RecursionError):
        raise damaged(path, "its header is cut short or garbled") from None
    if not isinstance(metadata, dict) or DESCRIPTION not in metadata:
        raise TinySQLError(
            f"{path} is a safetensors file, but not a tinysql-tui snapshot."
            " For a Hugging Face model, name the folder that holds config.json."
        )
    return metadata


def parse_description(metadata: dict[str, str], path: Path) -> dict[str, Any]:
    try:
        description: dict[str, Any] = json.loads(metadata[DESCRIPTION])
        is_older(path, description["format"])
        description["step"] = int(description["step"])
    except (ValueError, TypeError, KeyError, RecursionError):
        raise damaged(path, "its description is garbled") from None
    return description


def read_description(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        return parse_description(read_metadata(file, path), path)


def read_step(path: Path) -> int:
    step: int = read_description(path)["step"]
    return step
