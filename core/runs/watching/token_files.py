"""`--tokens`: names for a watched script's tokens."""

import json
from pathlib import Path
from typing import Any

from core.checkpoints.header import HUB_PREFIX
from core.data.files import read_text
from core.errors import TinySQLError

KINDS = (
    "a JSON list or table of names, a name on each line, a tokenizer.json, a meta.pkl, or hf:NAME"
)


def read_names(name: str) -> dict[str, Any]:
    """What tokens.json is to hold."""
    from core.checkpoints import hub
    from core.checkpoints.pickles import read_plain_pickle
    from core.checkpoints.tokenizer_files import TOKENIZER, import_extra
    from tinysql_observer.tokens import by_decoding, listed

    path = Path(name).expanduser()
    if name.startswith(HUB_PREFIX):
        path = hub.download(name.removeprefix(HUB_PREFIX), None, weights=False).folder
    path = path / TOKENIZER if path.is_dir() else path
    if not path.is_file():
        raise TinySQLError(f"--tokens takes {KINDS}, and there is no file {path}")
    try:
        if path.suffix in (".pkl", ".pickle"):
            stored = read_plain_pickle(path)
        else:
            text = read_text(path, "utf-8")
            stored = (
                json.loads(text) if path.suffix == ".json" else text.removesuffix("\n").split("\n")
            )
        if isinstance(stored, dict) and isinstance(stored.get("model"), dict):
            tokenizer = import_extra("tokenizers").Tokenizer.from_str(text)
            size = tokenizer.get_vocab_size()
            return by_decoding(lambda ids: tokenizer.decode(ids, False), size, size // 2)._asdict()
        if isinstance(stored, dict) and isinstance(stored.get("itos"), dict | list):
            stored = stored["itos"]
        if isinstance(stored, dict) and all(isinstance(one, str) for one in stored.values()):
            stored = {int(index): one for index, one in stored.items()}
        return listed(stored)._asdict()
    except TinySQLError:
        raise
    except Exception:  # the tokenizers library raises nothing more specific
        raise TinySQLError(f"{path} does not name tokens. --tokens takes {KINDS}.") from None
