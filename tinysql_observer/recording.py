"""What is kept of the model at a snapshot, so that the run replays without its script."""

from __future__ import annotations

import time

import torch
from torch import Tensor

from .calls import aside, twin
from .language import Language
from .tokens import Names

SHORTEST, LONGEST = 8, 48  # tokens
MOST_NUMBERS = 500_000  # in a text's logits and attention. With more, they are kept as float16
SAMPLE_SECONDS = 0.12
TEMPERATURE = 0.8


def record(language: Language, names: Names | None) -> dict[str, Tensor]:
    """Its guesses and attention on `prompt`, a row of the first batch; and on its own `sample`."""
    length = min(LONGEST, language.longest)
    while length > SHORTEST and _numbers(language, length) > MOST_NUMBERS:
        length -= 1
    prompt, recorded = _unfinished(language.rows[0, :length].tolist(), names), {}
    with aside(language.device):
        model = twin(language.call.module)
        sample = _written(language, model, prompt[:1], length, names)
        for name, ids in (("prompt", prompt), ("sample", sample)):
            logits, attention = language.read(ids, True, model)
            kind = torch.float32 if _numbers(language, length) <= MOST_NUMBERS else torch.float16
            recorded[f"{name}.ids"] = torch.tensor(ids, device="cpu")
            recorded[f"{name}.logits"] = logits.log_softmax(-1).clamp(min=-1e4).to(kind)
            recorded[f"{name}.attention"] = attention.to(kind)
    return recorded


def _unfinished(row: list[int], names: Names | None) -> list[int]:
    """Short of its end and its padding, so that there is something to guess."""
    end = len(row)
    while end > 1 and row[end - 1] == row[end - 2]:
        end -= 1
    end -= end < len(row)
    if names and names.end in row[1:end]:
        end = row.index(names.end, 1)
    return row[: max(3, end - 2)] if end < len(row) else row


def _numbers(language: Language, length: int) -> int:
    return length * (language.vocabulary + language.layers * language.heads * length)


def _written(
    language: Language, model: torch.nn.Module, ids: list[int], length: int, names: Names | None
) -> list[int]:
    generator, deadline = torch.Generator().manual_seed(0), time.monotonic() + SAMPLE_SECONDS
    while len(ids) < length and (len(ids) < SHORTEST or time.monotonic() < deadline):
        probs = (language.read(ids, False, model)[0][-1].cpu() / TEMPERATURE).softmax(-1)
        if not probs.isfinite().all():
            break
        ids = [*ids, int(torch.multinomial(probs, 1, generator=generator))]
        if names and ids[-1] == names.end:
            break
    return ids


def text_of(ids: list[int], names: Names | None) -> str:
    if not names:
        return " ".join(map(str, ids))
    return names.separator.join(
        names.names[at] if at < len(names.names) else f"<{at}>" for at in ids
    )
