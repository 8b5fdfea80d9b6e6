"""Reading pickled files for their data alone. One that names any code is refused."""

import pickle
import warnings
import zipfile
from pathlib import Path
from typing import Any

import torch

from core.checkpoints.header import damaged
from core.errors import TinySQLError

ZIP_MAGIC = b"PK\x03\x04"
PRE_ZIP_MAGIC = pickle.dumps(torch.serialization.MAGIC_NUMBER, protocol=2)  # before torch 1.6
TORCH_MAGIC = (ZIP_MAGIC, PRE_ZIP_MAGIC)
MOST_GROWTH = 1_000_000_000  # in bytes, on unpacking: torch itself does not compress
MAX_PLAIN_BYTES = 50_000_000


def read_torch_file(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        start = file.read(len(PRE_ZIP_MAGIC))
    if start.startswith(ZIP_MAGIC):
        _check_archive(path)
    elif start != PRE_ZIP_MAGIC:
        raise damaged(path, "it does not begin as a torch file does")
    try:
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            stored = torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise _holds_code(path) from None
    except Exception:  # a garbled pickle can make torch raise nearly anything
        raise damaged(path, "torch cannot read it") from None
    return stored if isinstance(stored, dict) else {}


def _check_archive(path: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
    except (zipfile.BadZipFile, ValueError, NotImplementedError):
        raise damaged(path, "it is truncated") from None
    if not any(member.filename.endswith("data.pkl") for member in members):
        raise TinySQLError(f"{path} is a zip archive, not a checkpoint")
    if sum(member.file_size for member in members) > path.stat().st_size + MOST_GROWTH:
        raise TinySQLError(f"{path} grows by more than the limit of 1 GB when it is unpacked")


def read_plain_pickle(path: Path) -> Any:
    class Plain(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            raise _holds_code(path)

    if path.stat().st_size > MAX_PLAIN_BYTES:
        raise TinySQLError(f"{path} is past the limit of {MAX_PLAIN_BYTES // 10**6} MB")
    try:
        with path.open("rb") as file:
            return Plain(file).load()
    except TinySQLError:
        raise
    except Exception:
        raise damaged(path, "it cannot be unpickled") from None


def _holds_code(path: Path) -> TinySQLError:
    return TinySQLError(
        f"{path} holds more than weights and plain data. Opening it could run its code,"
        " so it is refused."
    )
