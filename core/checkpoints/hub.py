"""Fetching a GPT-2 model from the Hugging Face Hub, or finding it in the Hub's cache."""

import io
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from core.checkpoints import gpt2
from core.errors import TinySQLError
from core.progress import Progress


def download(repository: str, progress: Progress | None) -> Path:
    try:
        import huggingface_hub as hub
        from huggingface_hub import errors
        from tqdm import tqdm
    except ImportError:
        raise TinySQLError(gpt2.MISSING_EXTRA) from None

    class Bar(tqdm):  # type: ignore[misc]
        """Passes the Hub's progress on instead of drawing it."""

        def __init__(self, *args: Any, **options: Any) -> None:
            options.pop("name", None)
            super().__init__(*args, **options | {"file": io.StringIO(), "disable": False})

        def get_lock(self) -> Any:
            return nullcontext()

        def display(self, *_: Any, **__: Any) -> None:
            if progress and self.total and self.total > 10_000_000:
                progress(self.n / self.total)

    def fetch(name: str) -> Path:
        cached = hub.try_to_load_from_cache(repository, name)
        if isinstance(cached, str):
            return Path(cached)
        return Path(hub.hf_hub_download(repository, name, tqdm_class=Bar if progress else None))

    name = f"hf:{repository}"
    try:
        config = fetch(gpt2.CONFIG)
        gpt2.read_config(config, name)  # refuse another architecture before its weights download
        try:
            fetch(gpt2.TOKENIZER)
        except errors.RemoteEntryNotFoundError:
            fetch(gpt2.VOCABULARY)
            fetch(gpt2.MERGES)
        return fetch(gpt2.WEIGHTS).parent
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise TinySQLError(f"{name} is not a public model on the Hugging Face Hub") from None
    except errors.RemoteEntryNotFoundError:
        raise TinySQLError(
            f"{name} was not found, or lacks {gpt2.CONFIG}, {gpt2.WEIGHTS} or a tokenizer"
        ) from None
    except errors.HfHubHTTPError as error:
        raise TinySQLError(f"the Hub refused {name} (HTTP {error.response.status_code})") from None
    except errors.LocalEntryNotFoundError:
        raise TinySQLError(
            f"{name} is not downloaded yet, and the Hugging Face Hub cannot be reached."
            " Check the name and the network, or give a local folder."
        ) from None
