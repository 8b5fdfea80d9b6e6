"""Opening a model that is not a run: a file, a folder, or a name on the Hub."""

from pathlib import Path

from core.checkpoints import gpt2, hub, tater_tot, tiny_sql_gpt
from core.checkpoints.header import HUB_PREFIX
from core.checkpoints.snapshot import read_snapshot
from core.errors import TinySQLError
from core.language_model import LanguageModel
from core.progress import Progress

MAX_FILE_BYTES = 8_000_000_000


def load_model(name: str, path: Path, progress: Progress | None) -> LanguageModel:
    if name.startswith(HUB_PREFIX):
        return gpt2.read_gpt2(hub.download(name.removeprefix(HUB_PREFIX), progress))
    if (path / gpt2.CONFIG).is_file():
        return gpt2.read_gpt2(path)
    if path.is_dir():
        raise TinySQLError(f"{name} holds neither a run (run.json) nor GPT-2 (config.json)")
    if not path.is_file():
        raise TinySQLError(f"{name} is not a file" if path.exists() else f"{name} does not exist")
    return _load_file(path)


def _load_file(path: Path) -> LanguageModel:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise TinySQLError(f"{path} is past the limit of {MAX_FILE_BYTES // 10**9} GB for a model")
    with path.open("rb") as file:
        start = file.read(64)
    if start.startswith(tiny_sql_gpt.MAGIC):
        reader = tiny_sql_gpt.read_tiny_sql_gpt
    elif tater_tot.MAGIC in start:
        reader = tater_tot.read_tater_tot
    elif start[4:9] == b"\0\0\0\0{":
        reader = read_snapshot
    else:
        raise TinySQLError(
            f"{path} is {'not a model file' if start else 'empty'}. A checkpoint is a run folder,"
            " a snapshot, a Tiny SQL GPT .pt, a Tater Tot V2 file, or GPT-2."
        )
    try:
        return reader(path)
    except TinySQLError as error:
        raise error if str(path) in str(error) else TinySQLError(f"{path}: {error}") from None
