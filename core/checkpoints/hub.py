"""Fetching a GPT-2 model from the Hugging Face Hub, or finding it in the Hub's cache."""

import io
import logging
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import filelock

from core.checkpoints import gpt2
from core.errors import TinySQLError
from core.progress import Progress


def download(repository: str, progress: Progress | None) -> Path:
    try:
        import huggingface_hub as hub
        from huggingface_hub import errors
    except ImportError:
        raise TinySQLError(gpt2.MISSING_EXTRA) from None

    def fetch(file: str, revision: str | None, progress: Progress | None = None) -> Path:
        cached = hub.try_to_load_from_cache(repository, file, revision=revision)
        if isinstance(cached, str):
            return Path(cached)
        if cached is not None:  # the cache remembers what the Hub lacks
            raise FileNotFoundError(file)
        try:
            bar = _bar(progress)
            return Path(hub.hf_hub_download(repository, file, revision=revision, tqdm_class=bar))
        except errors.RemoteEntryNotFoundError:
            raise FileNotFoundError(file) from None

    name = f"hf:{repository}"
    logging.getLogger("huggingface_hub").setLevel(logging.CRITICAL)  # or it writes over the screen
    try:
        folder = fetch(gpt2.CONFIG, None).parent
        commit = folder.name  # every other file must be of the same one
        gpt2.read_config(folder / gpt2.CONFIG, name)  # refused before its weights download
        try:
            fetch(gpt2.TOKENIZER, commit)
        except FileNotFoundError:
            fetch(gpt2.VOCABULARY, commit)
            fetch(gpt2.MERGES, commit)
        _sweep(folder.parents[1])
        fetch(gpt2.WEIGHTS, commit, progress)
        return folder
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise TinySQLError(f"{name} is not a public model on the Hugging Face Hub") from None
    except errors.HfHubHTTPError as error:
        raise TinySQLError(f"the Hub refused {name} (HTTP {error.response.status_code})") from None
    except errors.LocalEntryNotFoundError:
        raise TinySQLError(
            f"{name} is not downloaded yet, and the Hugging Face Hub cannot be reached."
            " Check the name and the network, or give a local folder."
        ) from None
    except FileNotFoundError:
        raise TinySQLError(
            f"{name} was not found, or lacks {gpt2.CONFIG}, {gpt2.WEIGHTS} or a tokenizer"
        ) from None
    except TinySQLError:
        raise
    except Exception as error:  # the HTTP client's errors and Xet's have no common class
        raise TinySQLError(f"the download of {name} broke off ({error}). Try again.") from None


def _bar(progress: Progress | None) -> Any:
    """A class of progress bar that passes its progress on instead of drawing it."""
    from tqdm import tqdm

    furthest = 0.0

    class Bar(tqdm):  # type: ignore[misc]
        def __init__(self, *args: Any, **options: Any) -> None:
            options.pop("name", None)
            super().__init__(*args, **options | {"file": io.StringIO(), "disable": False})

        def update(self, n: float = 1) -> None:
            nonlocal furthest
            self.n += n
            if progress and self.total:  # Xet keeps two bars, and a retry can take one back
                furthest = max(furthest, min(1.0, self.n / self.total))
                progress(furthest)

    # tqdm's own lock starts a helper process, which cannot be done from inside the app.
    Bar.set_lock(threading.RLock())
    return Bar


def _sweep(repository: Path) -> None:
    """Remove what a download that was quit left behind. The Hub's client never resumes it."""
    for partial in repository.glob("blobs/*.incomplete"):
        lock = repository.parent / ".locks" / repository.name / f"{partial.name.split('.')[0]}.lock"
        with suppress(OSError), filelock.FileLock(lock, timeout=0):  # held while it downloads
            partial.unlink()
