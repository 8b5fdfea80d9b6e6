"""Fetching a model from the Hugging Face Hub, or finding it in the Hub's cache."""

import io
import logging
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import filelock

from core.checkpoints import subwords
from core.checkpoints.architectures import read_architecture
from core.checkpoints.hugging_face import CONFIG, INDEX, WEIGHTS, check_memory, shards
from core.errors import TinySQLError
from core.progress import Progress, part


def download(address: str, progress: Progress | None, weights: bool = True) -> Path:
    """The folder of NAME or NAME@REVISION. Only what is missing from the cache is fetched."""
    try:
        import huggingface_hub as hub
        from huggingface_hub import errors
    except ImportError:
        raise TinySQLError(subwords.MISSING_EXTRA) from None
    name, (repository, _, revision) = f"hf:{address}", address.partition("@")

    def fetch(file: str, revision: str | None, progress: Progress | None = None) -> Path | None:
        cached = hub.try_to_load_from_cache(repository, file, revision=revision)
        if cached is not None:  # the cache also remembers what the Hub lacks
            return Path(cached) if isinstance(cached, str) else None
        try:
            bar = _bar(progress)
            return Path(hub.hf_hub_download(repository, file, revision=revision, tqdm_class=bar))
        except errors.RemoteEntryNotFoundError:
            return None
        except errors.LocalEntryNotFoundError as error:
            answer = error.__cause__  # the client reports a mirror's refusal as no connection
            if not isinstance(answer, errors.HfHubHTTPError):
                raise
            if answer.response.status_code != 404:
                raise answer from None
            return None

    def need(found: Path | None, what: str) -> Path:
        if not found:
            raise TinySQLError(f"{name} was not found, or lacks {what}")
        return found

    logging.getLogger("huggingface_hub").setLevel(logging.CRITICAL)  # or it writes over the screen
    try:
        folder = need(fetch(CONFIG, revision or None), CONFIG).parent
        commit = folder.name  # every other file must be of the same one
        check_memory(read_architecture(folder / CONFIG, name).config, name)  # before any weights
        if not fetch(subwords.TOKENIZER, commit):
            need(
                fetch(subwords.VOCABULARY, commit) and fetch(subwords.MERGES, commit), "a tokenizer"
            )
        if not weights or _is_whole(folder):
            return folder
        for optional in (subwords.SETTINGS, subwords.TEMPLATE):
            with suppress(errors.HfHubHTTPError):  # a mirror may refuse what it does not have
                fetch(optional, commit)
        _sweep(folder.parents[1])
        found = (
            fetch(file, commit, None if file.endswith(INDEX) else progress) for file in WEIGHTS
        )
        files = shards(need(next(filter(None, found), None), WEIGHTS[0]))
        for done, file in enumerate(files):
            need(
                fetch(file, commit, part(progress, done / len(files), (done + 1) / len(files))),
                file,
            )
        return folder
    except errors.RevisionNotFoundError:
        raise TinySQLError(f"hf:{repository} has no revision {revision}") from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise TinySQLError(f"{name} is not a public model on the Hugging Face Hub") from None
    except errors.HfHubHTTPError as error:
        raise TinySQLError(f"the Hub refused {name} (HTTP {error.response.status_code})") from None
    except errors.LocalEntryNotFoundError:
        raise TinySQLError(
            f"{name} is not downloaded yet, and the Hugging Face Hub cannot be reached."
            " Check the name and the network, or give a local folder."
        ) from None
    except TinySQLError:
        raise
    except Exception as error:  # the HTTP client's errors and Xet's have no common class
        raise TinySQLError(f"the download of {name} broke off ({error}). Try again.") from None


def _is_whole(folder: Path) -> bool:
    """Then the Hub is not asked about files that the model may never have had."""
    firsts = [folder / name for name in WEIGHTS if (folder / name).is_file()]
    return any(all((folder / name).is_file() for name in shards(first)) for first in firsts)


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
