"""The logit lens: what the model would predict if it stopped early."""

from dataclasses import dataclass

import torch
from torch import Tensor

from core.analysis.reading import last_rows
from core.language_model import LanguageModel, Prompt

WITHOUT_COPY_HEAD = "Leaves out the copy head, which mixes in its own guess after the last layer."


@dataclass(frozen=True, eq=False)
class Lens:
    tokens: list[str]
    probs: Tensor  # [the embedding, then after each layer; position; V]
    note: str | None


def logit_lens(lm: LanguageModel, prompt: Prompt, last: int | None = None) -> Lens:
    """What the model would predict if it stopped after each layer, at the `last` few positions."""
    ids, shown = lm.window(prompt), slice(-last if last else 0, None)
    seen = last_rows(lm, ids, len(ids[shown]), *lm.stream_sites)
    probs = read_out(lm, torch.stack([seen[name] for name in lm.stream_sites]))
    return Lens([lm.vocabulary[index] for index in ids[shown]], probs, copy_head_note(lm))


@torch.no_grad()
def read_out(lm: LanguageModel, stream: Tensor) -> Tensor:
    """[..., C] to probabilities [..., V], as if no layers were left."""
    return lm.model.unembed(lm.model.final_norm(stream)).softmax(-1)


def guesses_from(lm: LanguageModel, prompt: Prompt, sites: tuple[str, ...]) -> dict[str, Tensor]:
    """[V] at the last token, from each of these places in the stream, or from the `logits`."""
    seen = last_rows(lm, prompt, 1, *sites)
    final = {"logits": seen.pop("logits")[0].softmax(-1)} if "logits" in seen else {}
    return dict(zip(seen, read_out(lm, torch.cat([*seen.values()])), strict=True)) | final


def copy_head_note(lm: LanguageModel) -> str | None:
    return WITHOUT_COPY_HEAD if lm.config.copy_head else None
