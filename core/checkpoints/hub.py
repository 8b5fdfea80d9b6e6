"""Fetching a model from the Hugging Face Hub, or finding it in the Hub's cache."""

import io
import logging
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from core.checkpoints import tokenizer_files
from core.checkpoints.architectures import read_architecture
from core.checkpoints.hugging_face import CONFIG, INDEX, WEIGHTS, check_memory, shards
from core.checkpoints.peft_config import ADAPTER, ADAPTER_WEIGHTS, read_lora_config
from core.checkpoints.subwords import GENERATION
from core.errors import TinySQLError
from core.progress import Progress, part

# Small files that a model may do without, but that change what it does if it has them.
OPTIONAL = (
    tokenizer_files.SETTINGS,
    tokenizer_files.TEMPLATE,
    tokenizer_files.SPECIAL_TOKENS,
    tokenizer_files.ADDED_TOKENS,
    GENERATION,
    ADAPTER,
)
HOW_TO_LOG_IN = "run `hf auth login` or set HF_TOKEN"
PROBE_SECONDS = 3


class Download(NamedTuple):
    folder: Path
    notes: tuple[str, ...] = ()


def download(address: str, progress: Progress | None, weights: bool = True) -> Download:
    """The folder of NAME or NAME@REVISION. Only what is missing from the cache is fetched."""
    try:
        import huggingface_hub as hub
        from huggingface_hub import errors
    except ImportError:
        raise TinySQLError(tokenizer_files.MISSING_EXTRA) from None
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

    def fetch_optional(file: str, revision: str | None) -> Path | None:
        try:
            return fetch(file, revision)
        except errors.HfHubHTTPError as error:
            if not _means_absent(error):
                raise
            return None

    def top_up(commit: str) -> tuple[str, ...]:
        """A model whose weights are here opens even with no network, and says what it may lack."""
        for file in OPTIONAL:
            if hub.try_to_load_from_cache(repository, file, revision=commit) is not None:
                continue
            try:
                if _worth_fetching(hub.hf_hub_url(repository, file, revision=commit)):
                    fetch_optional(file, commit)
            except Exception:  # as below, they have no common class
                return (
                    f"The Hub could not be asked for {file}, so a chat template or stop tokens"
                    " may be missing. It is asked again next time.",
                )
        return ()

    def need(found: Path | None, what: str) -> Path:
        if not found:
            raise TinySQLError(f"{name} was not found, or lacks {what}")
        return found

    def find_config() -> Path:
        """The model's or, in a repository that holds only an adapter, the adapter's."""
        at = revision or None
        for file in (CONFIG, ADAPTER):  # which is also the order in which they are fetched
            if isinstance(cached := hub.try_to_load_from_cache(repository, file, revision=at), str):
                return Path(cached)
        try:
            return need(fetch(CONFIG, at) or fetch_optional(ADAPTER, at), CONFIG)
        except errors.HfHubHTTPError as error:
            if _means_absent(error) and (found := fetch_optional(ADAPTER, at)):
                return found
            raise

    def fetch_adapter(folder: Path) -> None:
        """If it has one. Its weights come last, so that with them all of it is here."""
        if not (folder / ADAPTER).is_file():
            return
        read_lora_config(folder / ADAPTER, name)  # another kind is refused before its weights
        if not weights or any((folder / file).is_file() for file in ADAPTER_WEIGHTS):
            return
        for file in (tokenizer_files.TOKENIZER, *OPTIONAL):
            fetch_optional(file, folder.name)
        found = (fetch_optional(file, folder.name) for file in ADAPTER_WEIGHTS)
        need(next(filter(None, found), None), ADAPTER_WEIGHTS[0])

    logging.getLogger("huggingface_hub").setLevel(logging.CRITICAL)  # or it writes over the screen
    try:
        config = find_config()
        folder = config.parent
        if config.name == ADAPTER:
            fetch_adapter(folder)
            return Download(folder)
        commit = folder.name  # every other file must be of the same one
        check_memory(read_architecture(folder / CONFIG, name).config, name)  # before any weights
        if not fetch(tokenizer_files.TOKENIZER, commit):
            need(
                fetch(tokenizer_files.VOCABULARY, commit) and fetch(tokenizer_files.MERGES, commit),
                "a tokenizer",
            )
        if not weights:
            return Download(folder)
        if _is_whole(folder):
            notes = top_up(commit)
            fetch_adapter(folder)
            return Download(folder, notes)
        for file in OPTIONAL:
            fetch_optional(file, commit)
        fetch_adapter(folder)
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
        return Download(folder)
    except errors.GatedRepoError:
        raise TinySQLError(
            f"{name} is gated. Accept its terms at https://huggingface.co/{repository},"
            f" then {HOW_TO_LOG_IN}."
        ) from None
    except errors.RevisionNotFoundError:
        raise TinySQLError(f"hf:{repository} has no revision {revision}") from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise TinySQLError(
            f"{name} is not a public model on the Hugging Face Hub."
            f" Check the name or, if it is private, {HOW_TO_LOG_IN}."
        ) from None
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        advice = " Try again later." if status == 429 or status >= 500 else ""
        raise TinySQLError(f"the Hub refused {name} (HTTP {status}).{advice}") from None
    except errors.LocalEntryNotFoundError:
        raise TinySQLError(
            f"{name} is not downloaded yet, and the Hugging Face Hub cannot be reached."
            " Check the name and the network, or give a local folder."
        ) from None
    except TinySQLError:
        raise
    except Exception as error:  # the HTTP client's errors and Xet's have no common class
        raise TinySQLError(f"the download of {name} broke off ({error}). Try again.") from None


def _means_absent(error: Any) -> bool:
    """A mirror may refuse what it does not have. Any other refusal leaves the question open."""
    from huggingface_hub.errors import GatedRepoError

    return error.response.status_code in (403, 404) and not isinstance(error, GatedRepoError)


def _worth_fetching(url: str) -> bool:
    """Raises at once if the Hub does not answer, where a download would go on retrying."""
    from huggingface_hub import errors, get_hf_file_metadata

    try:
        get_hf_file_metadata(url, timeout=PROBE_SECONDS)
    except errors.HfHubHTTPError as error:
        if not _means_absent(error):
            raise
        return isinstance(error, errors.RemoteEntryNotFoundError)  # for the cache to remember
    return True


def _is_whole(folder: Path) -> bool:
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
