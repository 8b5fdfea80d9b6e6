"""The baseline: TransformerLens patches each head in turn. `make lens` gives it its own Python.

python lens_patching.py MODEL PROMPT OTHER TOKEN RIVAL
"""

import json
import sys
import time

import torch
from transformer_lens import TransformerBridge, patching

name, prompt, other, token, rival = sys.argv[1:]
torch.set_grad_enabled(False)
model = TransformerBridge.boot_transformers(name, device="cpu")
ours, theirs = (model.to_tokens(text, prepend_bos=False) for text in (prompt, other))
token_id, rival_id = map(model.to_single_token, (token, rival))
_, cache = model.run_with_cache(theirs)
started = time.perf_counter()
scores = patching.get_act_patch_attn_head_out_all_pos(
    model, ours, cache, lambda logits: logits[0, -1, token_id] - logits[0, -1, rival_id]
)
print(json.dumps({"seconds": time.perf_counter() - started, "scores": scores.flatten().tolist()}))
