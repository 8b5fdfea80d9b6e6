"""Fetching a model from the Hugging Face Hub, or finding it in the Hub's cache."""

import io
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from core.checkpoints.hugging_face import CONFIG, INDEX, WEIGHTS, check_memory, shards
from core.checkpoints.peft_config import ADAPTER, ADAPTER_WEIGHTS, read_lora_config
from core.checkpoints.subwords import GENERATION
from core.checkpoints.tokenizer_files import (
    MERGES,
    OLDER_SETTINGS,
    SETTINGS,
    TEMPLATE,
    TOKENIZER,
    VOCABULARY,
    import_extra,
)
from core.errors import TinySQLError
from core.progress import Progress, part

HOW_TO_LOG_IN = "run `hf auth login` or set HF_TOKEN"
ANSWER_SECONDS = 5  # after which the Hub is taken to be out of reach
MAY_BE_PARTIAL = (
    "The Hub could not be asked for its files, so a chat template or stop tokens may be missing."
    " It is asked again next time."
)


class Download(NamedTuple):
    folder: Path
    notes: tuple[str, ...] = ()


def download(address: str, progress: Progress | None, weights: bool = True) -> Download:
    """The folder of NAME or NAME@REVISION. Only what is missing from the cache is fetched."""
    hub = import_extra("huggingface_hub")
    repository, _, revision = address.partition("@")
    listed, unanswered = None, None
    try:  # snapshot_download would wait for an answer for ever
        info = hub.model_info(repository, revision=revision or None, timeout=ANSWER_SECONDS)
        listed = {file.rfilename for file in info.siblings}
    except Exception as error:  # whatever the reason, the cache may serve
        unanswered = error
    try:
        folder = _fetch(hub, address, listed, progress, weights)
    except TinySQLError:
        raise
    except Exception as error:  # the HTTP client's errors and Xet's have no common class
        raise _explained(hub.errors, unanswered or error, address, bool(unanswered)) from None
    try:
        hub.get_cached_repo_tree(repository, revision=folder.name)
    except hub.errors.CachedRepoTreeNotFoundError:  # so nothing shows that the folder is whole
        return Download(folder, (MAY_BE_PARTIAL,))
    return Download(folder)


def _fetch(
    hub: Any, address: str, listed: set[str] | None, progress: Progress | None, weights: bool
) -> Path:
    """`listed` names the repository's files. Without it, only the cache is used."""
    name, (repository, _, revision) = f"hf:{address}", address.partition("@")
    options = {"repo_id": repository, "local_files_only": listed is None, "tqdm_class": _bar(None)}
    snapshot = partial(hub.snapshot_download, **options)
    folder = Path(snapshot(revision=revision or None, allow_patterns=[CONFIG, ADAPTER]))
    options["revision"] = folder.name  # every other file must be of the same commit

    def first_of(*choices: str) -> str:
        for file in choices:
            if file in (listed or ()) or (folder / file).is_file():
                return file
        lacking = (
            FileNotFoundError if listed is None else TinySQLError
        )  # from the cache, or the Hub
        raise lacking(f"{name} has no {choices[0]}")

    def fetch(file: str, progress: Progress | None = None) -> Path:
        """Not by `snapshot`, whose threads would go on after Ctrl+C."""
        return Path(hub.hf_hub_download(filename=file, **options | {"tqdm_class": _bar(progress)}))

    # What cannot be opened is refused before any weights are fetched.
    if is_whole_model := first_of(CONFIG, ADAPTER) == CONFIG:
        check_memory(folder, name)
    if has_adapter := (folder / ADAPTER).is_file():
        read_lora_config(folder / ADAPTER, name)
    small = [TOKENIZER, SETTINGS, TEMPLATE, *OLDER_SETTINGS, GENERATION]
    if is_whole_model and first_of(TOKENIZER, VOCABULARY) == VOCABULARY:
        small += [VOCABULARY, MERGES]
    snapshot(revision=folder.name, allow_patterns=small)
    if not weights:
        return folder
    files = [first_of(*ADAPTER_WEIGHTS)] if has_adapter else []
    if is_whole_model:
        first = first_of(*WEIGHTS)
        files += shards(fetch(first)) if first.endswith(INDEX) else [first]
    _sweep(folder.parents[1])
    for done, file in enumerate(files):
        fetch(file, part(progress, done / len(files), (done + 1) / len(files)))
    return folder


def _explained(errors: Any, error: BaseException, address: str, unanswered: bool) -> TinySQLError:
    name, (repository, _, revision) = f"hf:{address}", address.partition("@")
    if isinstance(error, errors.LocalEntryNotFoundError):  # which is how it reports a refusal too
        error = error.__cause__ or error
    if isinstance(error, errors.GatedRepoError):
        return TinySQLError(
            f"{name} is gated. Accept its terms at https://huggingface.co/{repository},"
            f" then {HOW_TO_LOG_IN}."
        )
    if isinstance(error, errors.RevisionNotFoundError):
        return TinySQLError(f"hf:{repository} has no revision {revision}")
    if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
        return TinySQLError(
            f"{name} is not a public model on the Hugging Face Hub."
            f" Check the name or, if it is private, {HOW_TO_LOG_IN}."
        )
    if isinstance(error, errors.HfHubHTTPError):
        if (status := error.response.status_code) == 404:
            return TinySQLError(f"{name} was not found")
        advice = " Try again later." if status == 429 or status >= 500 else ""
        return TinySQLError(f"the Hub refused {name} (HTTP {status}).{advice}")
    if unanswered:
        return TinySQLError(
            f"{name} is not downloaded yet, and the Hugging Face Hub cannot be reached."
            " Check the name and the network, or give a local folder."
        )
    return TinySQLError(f"the download of {name} broke off ({error}). Try again.")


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
    for left in repository.glob("blobs/*.incomplete"):
        lock = repository.parent / ".locks" / repository.name / f"{left.name.split('.')[0]}.lock"
        with suppress(OSError), filelock.FileLock(lock, timeout=0):  # held while it downloads
            left.unlink()
