"""A model whose code is somebody else's. It offers its logits and its attention, and no more."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor

from core.errors import Unavailable
from core.model.cache import KVCache
from core.model.config import ModelConfig
from core.model.sites import UNTOUCHED, Sites
from core.model.transformer import Transformer

# (ids, how many of the last places' logits, whether to attend) -> those; [layers, heads, T, T]
Read = Callable[[list[int], int, bool], tuple[Tensor, Tensor]]
NEEDS_MORE = (
    "This needs the inside of the model, and this one offers only its guesses and its attention."
)


@dataclass(frozen=True)
class OutsideConfig(ModelConfig):
    """Only its vocabulary, context, layers and heads mean anything."""

    counted: int = 0
    has_attention: bool = True

    @classmethod
    def of(cls, size: int, context: int, layers: int, heads: int, parameters: int) -> ModelConfig:
        shape = max(1, layers), max(1, heads), max(1, heads), 1
        return cls(size, context, *shape, counted=parameters, has_attention=bool(layers))

    @property
    def parameters(self) -> int:
        return self.counted


class OutsideModel:
    """It is called as our transformer is, so that one sampler and the same views serve both."""

    token_embedding = torch.empty(0)  # which says where its results are

    def __init__(self, config: ModelConfig, read: Read, recorded: Sequence[list[int]] = ()) -> None:
        """If some texts are `recorded`, it can read only those."""
        self.config, self._read, self.recorded = config, read, recorded

    def as_ours(self) -> Transformer:
        return cast(Transformer, self)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        raise Unavailable(NEEDS_MORE)

    def __call__(
        self,
        ids: Tensor,
        positions: Tensor | None = None,
        visible: Tensor | None = None,
        site: Sites = UNTOUCHED,
        cache: KVCache | None = None,
        last: int = 0,
        only: Tensor | None = None,
    ) -> Tensor:
        if site.edits_any or positions is not None or visible is not None:
            raise Unavailable(NEEDS_MORE)
        new = ids.shape[1]
        if cache is not None:  # it keeps the ids, and all are read again
            ids = cache.extend(self.as_ours(), *[ids[:, None, :, None]] * 2)[0][:, 0, :, 0]
        names = [f"L{layer}.attn.weights" for layer in range(self.config.layers)]
        read = [self._read(row, last or new, site.wants(*names)) for row in ids.tolist()]
        for layer, name in enumerate(names if site.wants(*names) else ()):
            blank = torch.zeros(1, 1, *[ids.shape[1]] * 2)  # of a model with no attention
            site(
                name,
                torch.stack([(seen if len(seen) else blank)[layer] for _, seen in read])[
                    :, :, -new:
                ],
            )
        logits = site("logits", torch.stack([logits for logits, _ in read]))
        return logits if only is None else logits.flatten(0, 1)[only]
