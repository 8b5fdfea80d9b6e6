"""Someone else's tokenizer, read from its folder by `transformers`.

What comes back needs only `tokenizers`, so a snapshot that holds it opens without that import.
"""

import json
import logging
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from core.checkpoints.header import damaged
from core.errors import TinySQLError

TOKENIZER, SETTINGS, TEMPLATE = "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"
VOCABULARY, MERGES = "vocab.json", "merges.txt"  # the older layout's tokenizer
OLDER_SETTINGS = "special_tokens_map.json", "added_tokens.json"
# The settings may name any class in `transformers`, and some of those load code or pickles.
_CLASSES = ("GPT2Tokenizer", "GPTNeoXTokenizer", "Qwen2Tokenizer", "LlamaTokenizer")


class TokenizerFiles(NamedTuple):
    backend: Any  # a tokenizers.Tokenizer
    named: dict[str, Any]  # what its template may use, such as eos_token
    start: int | None  # put in front of a prompt
    template: str | None


def import_extra(name: str) -> Any:
    """A library of the `models` extra, kept from writing over the screen."""
    try:
        library = import_module(name)
    except ImportError:
        raise TinySQLError(
            "this model needs the models extra. In a clone run `make models`; with pipx,"
            ' `pipx inject tinysql-tui "transformers<6"`; with pip, `pip install "transformers<6"`.'
        ) from None
    logging.getLogger(name).setLevel(logging.CRITICAL)
    return library


def read_tokenizer_files(folder: Path, size: int, config: Mapping[str, Any]) -> TokenizerFiles:
    """`size` is the number of tokens that the model has, and `config` its config.json."""
    has_older = (folder / VOCABULARY).is_file() and (folder / MERGES).is_file()
    if not (folder / TOKENIZER).is_file() and not has_older:  # transformers would make one up
        raise TinySQLError(f"{folder} has no {TOKENIZER}, nor {VOCABULARY} and {MERGES}")
    for name in OLDER_SETTINGS:  # transformers does not say which file it could not parse
        read_settings(folder / name)
    try:
        theirs = _from_pretrained(folder, config)
        backend = _fitted(theirs.backend_tokenizer, size, theirs.all_special_tokens)
        backend.encode_special_tokens = theirs.split_special_tokens
        backend.no_padding()  # a file saved after training keeps that training's settings
        backend.no_truncation()
        # What a post-processor puts after a text would end the prompt.
        probe = backend.encode("a")
        start = probe.ids[0] if probe.special_tokens_mask[:1] == [1] else None
        template = theirs.chat_template
        template = template.get("default") if isinstance(template, dict) else template
    except TinySQLError:
        raise
    except Exception as error:  # the libraries raise nothing more specific
        raise damaged(folder, f"its tokenizer cannot be read ({error!s:.200})") from None
    if max([start or 0, *backend.get_vocab().values()]) >= size:
        raise damaged(folder, f"its tokenizer has more than the model's {size:,} tokens")
    # Qwen3's template then closes the think block in the prompt, so that the answer comes next.
    named = theirs.special_tokens_map | {"enable_thinking": False}
    return TokenizerFiles(backend, named, start, str(template) if template else None)


def read_settings(path: Path) -> dict[str, Any]:
    """A JSON file that a model may do without."""
    if not path.is_file():
        return {}
    try:
        return {**json.loads(path.read_bytes())}
    except (ValueError, TypeError, RecursionError):
        raise damaged(path, "it is not a JSON object") from None


def is_byte_level(backend: Any) -> bool:
    """Whether its tokens spell bytes as GPT-2's do. The vocabulary cannot tell: any may hold Ġ."""
    if backend.decoder is not None:
        return bool(backend.decoder.decode(["aĠb"]) == "a b")
    pieces = backend.pre_tokenizer.pre_tokenize_str("a b") if backend.pre_tokenizer else []
    return any("Ġ" in piece for piece, _ in pieces)


def _from_pretrained(folder: Path, config: Mapping[str, Any]) -> Any:
    """By the rules of its family or, if it is of none that we know, as its file stands."""
    transformers, tokenizers = import_extra("transformers"), import_extra("tokenizers")
    options = {"local_files_only": True, "trust_remote_code": False}
    stated = read_settings(folder / SETTINGS).get("tokenizer_class")
    stated = stated or config.get("tokenizer_class")
    kind, has_file = config.get("model_type", "llama"), (folder / TOKENIZER).is_file()
    if not stated or stated.removesuffix("Fast") in _CLASSES or kind == "qwen2":
        # Qwen2's often name the wrong class, and transformers overrules them.
        family = transformers.AutoConfig.for_model(kind, tokenizer_class=stated)
        theirs = transformers.AutoTokenizer.from_pretrained(folder, config=family, **options)
        if not has_file:
            return theirs
        stored, built = (
            tokenizers.Tokenizer.from_file(str(folder / TOKENIZER)),
            theirs.backend_tokenizer,
        )
        if type(stored.model) is type(built.model) and is_byte_level(stored) == is_byte_level(
            built
        ):
            return theirs
    plain = transformers.PreTrainedTokenizerFast if has_file else transformers.GPT2Tokenizer
    return plain.from_pretrained(folder, **options)


def _fitted(backend: Any, size: int, specials: list[str]) -> Any:
    """Without the special tokens, such as a family's padding, for which the model has no row."""
    if backend.get_vocab_size() <= size:
        return backend
    stored = json.loads(backend.to_str())
    stored["added_tokens"] = [
        token
        for token in stored["added_tokens"]
        if token["id"] < size or token["content"] not in specials
    ]
    return backend.from_str(json.dumps(stored))
