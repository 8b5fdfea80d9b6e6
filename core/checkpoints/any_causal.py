"""Any causal model that `transformers` loads, run by that library. No code of its own is run."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from core.checkpoints.header import damaged
from core.checkpoints.tokenizer_files import import_extra
from core.errors import TinySQLError
from core.model.outside import OutsideConfig, OutsideModel

LONGEST = 1024  # tokens: every one is read again for each that is added
OPTIONS = {"local_files_only": True, "trust_remote_code": False}


def count_parameters(folder: Path, name: str) -> int:
    """Without reading any weights. It refuses a model that is not causal."""
    transformers = import_extra("transformers")
    try:
        config = transformers.AutoConfig.from_pretrained(folder, **OPTIONS)
        is_masked = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
        if config.is_encoder_decoder or (is_masked and not getattr(config, "is_decoder", False)):
            raise ValueError
        with torch.device("meta"):
            model = transformers.AutoModelForCausalLM.from_config(config, trust_remote_code=False)
    except Exception:  # the library raises nothing more specific
        raise TinySQLError(
            f"{name} is not a causal language model that transformers knows"
        ) from None
    return int(model.num_parameters())


def read_any_causal(folder: Path) -> OutsideModel:
    transformers = import_extra("transformers")
    transformers.utils.logging.disable_progress_bar()
    try:
        model, report = transformers.AutoModelForCausalLM.from_pretrained(
            folder,
            attn_implementation="eager",
            dtype=torch.float32,
            output_loading_info=True,
            **OPTIONS,
        )
    except Exception as error:
        raise damaged(folder, f"transformers cannot load it ({error!s:.200})") from None
    if missing := sorted(report["missing_keys"]):  # it would fill them with random numbers
        raise damaged(folder, f"it has no {missing[0]}")

    @torch.no_grad()
    def read(ids: list[int], last: int, attend: bool) -> tuple[Tensor, Tensor]:
        output: Any = model(torch.tensor([ids]), output_attentions=attend, use_cache=False)
        layers = getattr(output, "attentions", None) or ()
        square = [one[0] for one in layers if one is not None and one.shape[2:] == (len(ids),) * 2]
        return output.logits[0, -last:], torch.stack(square) if square else torch.empty(0, 0)

    logits, attention = read([0, 1, 2], 1, True)
    context = getattr(model.config.get_text_config(), "max_position_embeddings", None) or LONGEST
    shape = logits.shape[-1], min(context, LONGEST), *attention.shape[:2], model.num_parameters()
    return OutsideModel(OutsideConfig.of(*shape), read)
