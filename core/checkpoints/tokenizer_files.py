"""The files that describe someone else's tokenizer, read as `transformers` 5 reads them.

tokenizer.json does not have the last word there. For the families below, the vocabulary and merges
come from the file, and the rules for cutting up text from the family.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from core.checkpoints.header import damaged
from core.errors import TinySQLError

TOKENIZER, SETTINGS, TEMPLATE = "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"
VOCABULARY, MERGES = "vocab.json", "merges.txt"  # the older layout's tokenizer
SPECIAL_TOKENS, ADDED_TOKENS = "special_tokens_map.json", "added_tokens.json"  # and its settings
MISSING_EXTRA = (
    "this model needs the models extra. In a clone run `make models`;"
    ' elsewhere, `pip install huggingface_hub "tokenizers<1"`.'
)
GPT2, NEOX, QWEN2, LLAMA = "GPT2Tokenizer", "GPTNeoXTokenizer", "Qwen2Tokenizer", "LlamaTokenizer"
END_OF_TEXT = "<|endoftext|>"
_GPT2_TOKENS = dict.fromkeys(("bos_token", "eos_token", "unk_token"), END_OF_TEXT)
_DEFAULT_TOKENS = {
    GPT2: _GPT2_TOKENS,
    NEOX: _GPT2_TOKENS | {"pad_token": "<|padding|>"},
    QWEN2: dict.fromkeys(("eos_token", "unk_token", "pad_token"), END_OF_TEXT),
    LLAMA: {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"},
}
_TOKEN_OPTIONS = ("single_word", "lstrip", "rstrip", "normalized", "special")
_QWEN2_PIECES = "|".join(
    [
        r"(?i:'s|'t|'re|'ve|'m|'ll|'d)",
        r"[^\r\n\p{L}\p{N}]?\p{L}+",
        r"\p{N}",  # one digit at a time
        r" ?[^\s\p{L}\p{N}]+[\r\n]*",
        r"\s*[\r\n]+",
        r"\s+(?!\S)",
        r"\s+",
    ]
)


class TokenizerFiles(NamedTuple):
    backend: Any  # a tokenizers.Tokenizer
    named: dict[str, str]  # such as eos_token
    start: int | None  # put in front of a prompt
    template: str | None


def read_tokenizer_files(folder: Path, size: int, config: Mapping[str, Any]) -> TokenizerFiles:
    """`size` is the number of tokens that the model has, and `config` its config.json."""
    stored, settings = _stored_tokenizer(folder), read_settings(folder / SETTINGS)
    if "added_tokens_decoder" not in settings:  # which took over from the older files
        settings |= read_settings(folder / SPECIAL_TOKENS)
    try:
        family = _family(stored, settings, config)
        backend = _with_rules_of(family, stored, settings) if family else stored
        named = _named_tokens(family, settings)
        specials = [*named.values(), *_unnamed_tokens(settings)]
        backend.add_tokens(_added_tokens(folder, stored, settings, specials))
        _add_specials(backend, specials, size)
        backend.encode_special_tokens = bool(settings.get("split_special_tokens"))
        names = {name: token.content for name, token in named.items()}
        if (folder / TOKENIZER).is_file():
            start = None if family == NEOX else _start_of(stored)
        elif settings.get("add_bos_token") and "bos_token" in names:
            start = backend.token_to_id(names["bos_token"])
        else:
            start = None
        template = _template(folder, settings)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise damaged(folder / SETTINGS, "it is not a tokenizer's settings") from None
    if backend.get_vocab_size() > size:
        raise damaged(folder, f"its tokenizer has more than the model's {size:,} tokens")
    return TokenizerFiles(backend, names, start, template)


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


def _stored_tokenizer(folder: Path) -> Any:
    try:
        import tokenizers
    except ImportError:
        raise TinySQLError(MISSING_EXTRA) from None
    if not tokenizers.__version__.startswith("0."):
        raise TinySQLError(f"tokenizers {tokenizers.__version__} is too new: {MISSING_EXTRA}")
    try:
        if (folder / TOKENIZER).is_file():
            stored = tokenizers.Tokenizer.from_file(str(folder / TOKENIZER))
        else:
            older = tokenizers.ByteLevelBPETokenizer(str(folder / VOCABULARY), str(folder / MERGES))
            stored = tokenizers.Tokenizer.from_str(older.to_str())
    except Exception:  # the library raises nothing more specific
        raise TinySQLError(
            f"{folder} has no readable {TOKENIZER}, nor {VOCABULARY} and {MERGES}"
        ) from None
    stored.no_padding()  # a file saved after training keeps that training's settings
    stored.no_truncation()
    return stored


def _family(stored: Any, settings: Mapping[str, Any], config: Mapping[str, Any]) -> str | None:
    """None where the file is taken as it stands, as is one that could not be of its family."""
    from tokenizers.models import BPE

    kind = config.get("model_type", "")
    family = settings.get("tokenizer_class") or config.get("tokenizer_class")
    family = (
        family or {"gpt2": GPT2, "gpt_neox": NEOX, "qwen3": QWEN2}.get(kind, "")
    ).removesuffix("Fast")
    if kind == "qwen2":  # whatever it says, since many name the wrong class
        family = QWEN2
    if not isinstance(stored.model, BPE):
        return None
    possible = (GPT2, NEOX, QWEN2) if is_byte_level(stored) else (LLAMA,)
    return family if family in possible else None


def _with_rules_of(family: str, stored: Any, settings: Mapping[str, Any]) -> Any:
    from tokenizers import Regex, Tokenizer, decoders, normalizers, pre_tokenizers

    backend, prefix = Tokenizer(stored.model), settings.get("add_prefix_space")
    backend.model.dropout, backend.model.ignore_merges = None, False
    backend.model.byte_fallback = family == LLAMA
    if family == LLAMA:
        steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
        scheme = "never"
        if prefix is not False:
            scheme = "always" if settings.get("legacy") else "first"  # always: after </s> too
            steps.append(decoders.Strip(" ", left=1))
        backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme, split=False)
        backend.decoder = decoders.Sequence(steps)
        return backend
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=bool(prefix), use_regex=family != QWEN2)
    backend.pre_tokenizer, backend.decoder = to_bytes, decoders.ByteLevel()
    if family == QWEN2:
        split = pre_tokenizers.Split(Regex(_QWEN2_PIECES), "isolated")
        backend.pre_tokenizer = pre_tokenizers.Sequence([split, to_bytes])
    if family != GPT2:
        backend.normalizer = normalizers.NFC()
    return backend


def _token(written: str | Mapping[str, Any], **defaults: bool) -> Any:
    """A token that is never cut up, from its text or from its text and options."""
    from tokenizers import AddedToken

    fields = {"content": written} if isinstance(written, str) else written
    options = {name: fields[name] for name in _TOKEN_OPTIONS if name in fields}
    return AddedToken(fields["content"], **defaults | options)


def _named_tokens(family: str | None, settings: Mapping[str, Any]) -> dict[str, Any]:
    written: dict[str, Any] = {**_DEFAULT_TOKENS.get(family or "", {})}
    written |= {name: value for name, value in settings.items() if name.endswith("_token")}
    if isinstance(extra := settings.get("extra_special_tokens"), dict):
        written |= extra
    return {
        name: _token(value, special=True)
        for name, value in written.items()
        if isinstance(value, str | dict)  # not add_bos_token, nor one that is null
    }


def _unnamed_tokens(settings: Mapping[str, Any]) -> list[Any]:
    listed = settings.get("extra_special_tokens") or settings.get("additional_special_tokens")
    return [_token(one, special=True) for one in listed] if isinstance(listed, list) else []


def _added_tokens(
    folder: Path, stored: Any, settings: Mapping[str, Any], specials: list[Any]
) -> list[Any]:
    """In the order of their ids, which is how they come to have them."""
    by_id = stored.get_added_tokens_decoder()
    if "added_tokens_decoder" in settings:
        by_id |= {int(i): _token(one) for i, one in settings["added_tokens_decoder"].items()}
    else:
        special = {token.content for token in specials}
        for text, index in read_settings(folder / ADDED_TOKENS).items():
            by_id.setdefault(index, _token(text, special=text in special))
    return [by_id[index] for index in sorted(by_id)]


def _add_specials(backend: Any, specials: list[Any], size: int) -> None:
    """One that the vocabulary lacks is left out, unless the model has a row to spare for it."""
    added = {token.content for token in backend.get_added_tokens_decoder().values()}
    for token in specials:
        has_a_row = backend.token_to_id(token.content) is not None
        if token.content not in added and (has_a_row or backend.get_vocab_size() < size):
            backend.add_tokens([token])
            added.add(token.content)


def _start_of(stored: Any) -> int | None:
    """What its post-processor puts before a text. What it puts after would end the prompt."""
    whole = stored.encode("a")
    return whole.ids[0] if whole.special_tokens_mask[:1] == [1] else None


def _template(folder: Path, settings: Mapping[str, Any]) -> str | None:
    if (folder / TEMPLATE).is_file():
        return (folder / TEMPLATE).read_text("utf-8")
    source = settings.get("chat_template")
    if isinstance(source, list):
        source = {one["name"]: one["template"] for one in source}
    if isinstance(source, dict):
        source = source.get("default")
    return str(source) if source else None
