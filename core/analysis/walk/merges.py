"""How a prompt came to be cut as it is, one merge at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from core.data.bpe import Pair, Pieces, learn, merging
from core.data.bpe_tokenizer import BPETokenizer
from core.data.tokenizers import Tokenizer
from core.errors import TinySQLError
from core.language_model import LanguageModel
from core.progress import Progress, with_pauses
from core.tasks.dataset import Dataset

RIVALS = 12


@dataclass(frozen=True)
class Cutting:
    merges: list[Pair]  # all of the tokenizer's, in order
    # For each token of the prompt: how many merges are known by then, and its pieces.
    histories: list[list[tuple[int, Pieces]]]

    @property
    def changes(self) -> list[int]:
        """The merges, counted from 1, that change this prompt."""
        return sorted({known for history in self.histories for known, _ in history} - {0})

    def after(self, merges: int) -> list[bytes]:
        return [
            piece
            for history in self.histories
            for piece in [pieces for known, pieces in history if known <= merges][-1]
        ]


def cutting(lm: LanguageModel, ids: Sequence[int]) -> Cutting:
    """No merge crossed the edge of a finished token, so each can be replayed by itself."""
    tokenizer = getattr(lm.task.tokenizer, "inner", lm.task.tokenizer)
    return Cutting(_in_order(tokenizer), [_history(tokenizer, index) for index in ids])


@lru_cache(maxsize=2)
def _in_order(tokenizer: Tokenizer) -> list[Pair]:
    by_rank = {rank: pair for pair, rank in tokenizer.ranks.items()}
    return [by_rank.get(rank, (b"", b"")) for rank in range(max(by_rank, default=-1) + 1)]


def _history(tokenizer: Tokenizer, index: int) -> list[tuple[int, Pieces]]:
    history = [(0, tokenizer.unmerged(index))]
    for rank, pieces in merging(history[0][1], tokenizer.ranks):
        history.append((max(rank + 1, history[-1][0]), pieces))
    # Some tokenizers also look whole words up, and no merge makes those.
    return history if len(history[-1][1]) == 1 else [(0, (tokenizer.bytes_of(index),))]


def pair_counts(
    lm: LanguageModel, progress: Progress | None = None
) -> list[list[tuple[Pair, int]]]:
    """The commonest pairs before each merge. They are not stored, so they are counted again."""
    if lm.base_model or not (lm.read_data and isinstance(lm.tokenizer, BPETokenizer)):
        raise TinySQLError(
            "These merges were learned on a text that is not here, so there are no counts."
        )
    return _counted(lm.dataset())


@lru_cache(maxsize=1)
def _counted(dataset: Dataset) -> list[list[tuple[Pair, int]]]:
    tokenizer = dataset.task.tokenizer
    assert isinstance(tokenizer, BPETokenizer)
    text = tokenizer.decode(dataset.corpus.streams[0].tolist())
    return list(with_pauses(learn(text, len(tokenizer.ranks), RIVALS, tokenizer.pattern)))
