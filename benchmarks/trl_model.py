"""The snapshot that is named first on the command line, saved in GPT-2's layout for TRL."""

import json
import sys
from pathlib import Path

import safetensors
import tokenizers
import transformers

NAMES = {
    "token_embedding": "transformer.wte.weight",
    "position_embedding": "transformer.wpe.weight",
    "output_weight": "lm_head.weight",
    "final_norm": "transformer.ln_f",
    "blocks": "transformer.h",
    "attention_norm": "ln_1",
    "attention.qkv": "attn.c_attn",
    "attention.out": "attn.c_proj",
    "mlp_norm": "ln_2",
    "mlp_up": "mlp.c_fc",
    "mlp_down": "mlp.c_proj",
}

weights = {}
with safetensors.safe_open(sys.argv[1], "pt") as file:
    stored = json.loads(file.metadata()["tinysql_tui"])
    for ours in file.keys():  # noqa: SIM118 (it is no dict)
        name, tensor = ours, file.get_tensor(ours)
        for old, new in NAMES.items():
            name = name.replace(old, new)
        weights[name] = tensor.T if ours.startswith("blocks") and tensor.ndim == 2 else tensor

shape, vocabulary = stored["config"], stored["language"]["tokenizer"]["vocabulary"]
ids = {token: index for index, token in enumerate(vocabulary)}
words = tokenizers.Tokenizer(tokenizers.models.WordLevel(ids, "<s>"))
words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
tokenizer = transformers.PreTrainedTokenizerFast(
    tokenizer_object=words, eos_token=";", pad_token=";", padding_side="left"
)
config = transformers.GPT2Config(
    vocab_size=len(ids),
    n_positions=shape["context"],
    n_embd=shape["width"],
    n_layer=shape["layers"],
    n_head=shape["heads"],
    activation_function="gelu",
    resid_pdrop=0,
    embd_pdrop=0,
    attn_pdrop=0,
    tie_word_embeddings=False,
    bos_token_id=ids["<s>"],
    eos_token_id=ids[";"],
)
model = transformers.GPT2LMHeadModel(config)
model.load_state_dict(weights)
model.save_pretrained(Path("for-trl"))
