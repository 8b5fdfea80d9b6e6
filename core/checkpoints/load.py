"""Opening a model that is not a run: a file, a folder, or a name on the Hub."""

from pathlib import Path

from core.checkpoints import nanogpt, tater_tot
from core.checkpoints.bases import locate, read_base
from core.checkpoints.header import HUB_PREFIX
from core.checkpoints.hugging_face import CONFIG
from core.checkpoints.peft_config import ADAPTER
from core.checkpoints.peft_folders import read_adapter
from core.checkpoints.pickles import TORCH_MAGIC, read_torch_file
from core.checkpoints.snapshot import read_snapshot
from core.checkpoints.tiny_sql_gpt import read_tiny_sql_gpt
from core.errors import TinySQLError
from core.language_model import LanguageModel
from core.progress import Progress

MAX_FILE_BYTES = 8_000_000_000


def load_model(name: str, path: Path, progress: Progress | None) -> LanguageModel:
    if name.startswith(HUB_PREFIX) or (path / CONFIG).is_file() or (path / ADAPTER).is_file():
        place = locate(name, progress)
        if (place.folder / ADAPTER).is_file():
            return read_adapter(place, name, progress)
        return read_base(place)
    if (path / nanogpt.CHECKPOINT).is_file():
        return _load_file(path / nanogpt.CHECKPOINT)
    if path.is_dir():
        raise TinySQLError(f"{name} holds neither a run (run.json) nor a model (config.json)")
    if not path.is_file():
        raise TinySQLError(f"{name} is not a file" if path.exists() else f"{name} does not exist")
    return _load_file(path)


def _load_file(path: Path) -> LanguageModel:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise TinySQLError(f"{path} is past the limit of {MAX_FILE_BYTES // 10**9} GB for a model")
    with path.open("rb") as file:
        start = file.read(64)
    if start.startswith(TORCH_MAGIC):
        reader = _read_torch_model
    elif tater_tot.MAGIC in start:
        reader = tater_tot.read_tater_tot
    elif start[4:9] == b"\0\0\0\0{":
        reader = read_snapshot
    else:
        raise TinySQLError(
            f"{path} is {'not a model file' if start else 'empty'}. A checkpoint is a run folder,"
            " a snapshot, a Tiny SQL GPT or nanoGPT .pt, a Tater Tot V2 file, or a"
            " Hugging Face folder."
        )
    try:
        return reader(path)
    except TinySQLError as error:
        raise error if str(path) in str(error) else TinySQLError(f"{path}: {error}") from None


def _read_torch_model(path: Path) -> LanguageModel:
    stored = read_torch_file(path)
    return (nanogpt.read_nanogpt if "model_args" in stored else read_tiny_sql_gpt)(path, stored)
