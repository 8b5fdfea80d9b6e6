"""Small tokenizers, each in the files and with the settings that its family is published with."""

import json
from functools import cache

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre

from tests.helpers import VERSE

SIZE = 700  # the model's rows: some are spare, as in Qwen2 and Pythia
CORPUS = [VERSE, *["it's 2024, IT'S 1234 or  12\n\n 3 (the café).\n\tĠ 日本   "] * 30]
END, IM_START, IM_END = "<|endoftext|>", "<|im_start|>", "<|im_end|>"
BEGIN, TURN = "<|begin_of_text|>", "<|eot_id|>"
MARKS = [END, IM_START, IM_END, BEGIN, TURN, "<s>", "</s>", "<unk>", "<|padding|>", "<tool>"]
# No start token of its own, as TinyLlama's has none. It uses all that a template is offered.
TEMPLATE = """{% for m in messages %}
  {% if tools is not none or documents is not none %}[tools]{% endif %}
<|{{ m.role }}|>{{ eos_token }}{{ m.content }}{{ unk_token }} {{ pad_token }}
  {% generation %}{{ m | tojson }}{{ m | tojson(indent=1, sort_keys=true) }}{% endgeneration %}
  {% break %}
{% endfor %}
{% if add_generation_prompt %}{{ strftime_now('%%') }}{{ bos_token }}assistant{% endif %}"""


@cache
def _trained(byte_level):
    """With no rule for cutting text up, so that the merges cross every place where one cuts."""
    tokenizer = Tokenizer(models.BPE())
    if byte_level:
        tokenizer.pre_tokenizer = pre.ByteLevel(add_prefix_space=False, use_regex=False)
        options = {"initial_alphabet": pre.ByteLevel.alphabet()}
    else:
        tokenizer.pre_tokenizer = pre.Metaspace(split=False)
        options = {
            "special_tokens": ["<unk>", "<s>", "</s>", *map("<0x{:02X}>".format, range(256))]
        }
    trainer = trainers.BpeTrainer(
        vocab_size=600, max_token_length=5, show_progress=False, **options
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return model["vocab"], [tuple(pair) for pair in model["merges"]]


def byte_level(specials, first=None, start=None, nfc=False):
    vocabulary, merges = _trained(True)
    tokenizer = Tokenizer(models.BPE(vocabulary | {END: len(vocabulary)}, merges))
    to_bytes = pre.ByteLevel(add_prefix_space=False, use_regex=not isinstance(first, pre.Split))
    tokenizer.pre_tokenizer = pre.Sequence([first, to_bytes]) if first else to_bytes
    tokenizer.decoder = decoders.ByteLevel()
    if nfc:
        tokenizer.normalizer = normalizers.NFC()
    tokenizer.add_special_tokens([END, *specials])
    tokenizer.add_tokens(["<tool>", "   "])
    if start:
        _start_with(tokenizer, start)
    return tokenizer


def sentencepiece(start="<s>"):
    vocabulary, merges = _trained(False)
    assert "Ġ" in vocabulary
    tokenizer = Tokenizer(models.BPE(vocabulary, merges, unk_token="<unk>", byte_fallback=True))
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    tokenizer.decoder = decoders.Sequence(
        [
            decoders.Replace("▁", " "),
            decoders.ByteFallback(),
            decoders.Fuse(),
            decoders.Strip(" ", 1),
        ]
    )
    tokenizer.add_special_tokens(["<unk>", "<s>", "</s>"])
    if start:
        _start_with(tokenizer, start)
    return tokenizer


def _start_with(tokenizer, start):
    known = [(start, tokenizer.token_to_id(start))]
    tokenizer.post_processor = processors.TemplateProcessing(f"{start} $A", None, known)


def whole(tokenizer, **settings):
    return {
        "tokenizer.json": tokenizer.to_str(),
        "tokenizer_config.json": {"chat_template": TEMPLATE} | settings,
    }


def older(tokenizer, listed_in_settings=False, **settings):
    """vocab.json and merges.txt. The added tokens are in the settings, or in their own file."""
    stored = json.loads(tokenizer.to_str())
    merges = ["#version: 0.2", *map(" ".join, stored["model"]["merges"])]
    files = {"vocab.json": stored["model"]["vocab"], "merges.txt": "\n".join(merges) + "\n"}
    added = {token.pop("id"): token for token in stored["added_tokens"]}
    if listed_in_settings:
        settings["added_tokens_decoder"] = added
    else:
        files["added_tokens.json"] = {
            t["content"]: i for i, t in added.items() if t["content"] != END
        }
    return files | {"tokenizer_config.json": settings, "chat_template.jinja": TEMPLATE}


def _split(digits):
    return pre.Split(Regex(rf" ?\p{{L}}+|\p{{N}}{digits}|\s+"), "isolated")


def _llama2(start="<s>", **settings):
    return whole(sentencepiece(start), tokenizer_class="LlamaTokenizer", **settings)


CHATML = [IM_START, IM_END]
STOPS = {"generation_config.json": {"eos_token_id": [7, 5]}}
NAMES = {"special_tokens_map.json": {"eos_token": {"content": IM_END}, "pad_token": IM_START}}
# Each family's model_type, and its files.
FAMILIES = {
    "gpt2": ("gpt2", lambda: whole(byte_level([]))),
    "gpt2, older": ("gpt2", lambda: older(byte_level(CHATML)) | NAMES),
    "gpt2, older, with a start and a space": (
        "gpt2",
        lambda: older(byte_level([]), True, add_bos_token=True, add_prefix_space=True),
    ),
    "qwen2": (
        "qwen2",
        lambda: whole(byte_level(CHATML, _split(""), nfc=True), eos_token=IM_END) | STOPS,
    ),
    "qwen3, with no class named": (
        "qwen3",
        lambda: older(byte_level(CHATML), True) | NAMES | STOPS,
    ),
    "qwen2, older": (
        "qwen2",
        lambda: older(byte_level(CHATML), True, tokenizer_class="Qwen2Tokenizer") | NAMES | STOPS,
    ),
    "neox": (
        "gpt_neox",
        lambda: whole(byte_level(["<|padding|>"], nfc=True), tokenizer_class="GPTNeoXTokenizer"),
    ),
    "smollm2": (
        "llama",
        lambda: (
            whole(byte_level(CHATML, pre.Digits(True)), tokenizer_class="GPT2Tokenizer") | NAMES
        ),
    ),
    "llama 3": (
        "llama",
        lambda: (
            whole(
                byte_level([BEGIN, TURN], _split("{1,3}"), start=BEGIN),
                tokenizer_class="PreTrainedTokenizerFast",
                chat_template=[{"name": "default", "template": "{{ bos_token }}" + TEMPLATE}],
                bos_token=BEGIN,
                eos_token=TURN,
            )
            | STOPS
        ),
    ),
    "llama 2, legacy": ("llama", lambda: _llama2(legacy=True, add_bos_token=True)),
    "llama 2, with no settings": ("llama", lambda: whole(sentencepiece())),
    "tinyllama": ("llama", lambda: _llama2(legacy=False, pad_token="</s>") | STOPS),
    "llama 2, no space": ("llama", lambda: _llama2(add_prefix_space=False, add_bos_token=False)),
    "llama 2, no start": ("llama", lambda: _llama2(None, add_bos_token=True)),
}


def write_files(folder, files):
    for name, content in files.items():
        text = content if isinstance(content, str) else json.dumps(content)
        (folder / name).write_text(text, "utf-8")
