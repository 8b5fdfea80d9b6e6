"""Scoring a model on a file that it was not trained on, with no token added for it."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import torch
from torch.nn import functional as F

from core.data.corpus import Example
from core.data.files import read_text
from core.data.framing import FramedTokenizer
from core.data.tokenizers import MAX_PROMPT_CHARACTERS, CharacterTokenizer
from core.errors import TinySQLError
from core.language_model import LanguageModel
from core.progress import Progress, reporting
from core.tasks.adapting import Framing
from core.tasks.pairs.reading import read_pairs
from core.tasks.preferences import in_words
from core.tasks.source import PAIRS_SUFFIXES, Source
from core.tasks.sql.script import split_queries

LONGEST, AT_ONCE = 1024, 4096  # tokens: in an example, and in a pass
MOST_TOKENS, MOST_WHEN_LARGE = 1_000_000, 20_000


class Scored(NamedTuple):
    loss: float
    tokens: int
    token_bytes: float | None  # of a text
    note: str


def score_file(
    lm: LanguageModel, name: str, encoding: str, progress: Progress | None = None
) -> Scored:
    """Of a file with more tokens than there is time for, examples from all over it are scored."""
    path = Path(name).expanduser()
    is_text = path.suffix.lower() not in PAIRS_SUFFIXES and lm.tokenizer.stop is None
    read = _pairs if path.suffix.lower() in PAIRS_SUFFIXES else _text if is_text else _records
    examples = [one for one in read(lm, path, encoding) if len(one.ids) > one.first]
    if not examples:
        raise TinySQLError(f"{name} has nothing to predict")
    total = sum(len(ids) - first for ids, first in examples)
    stride = math.ceil(total / (MOST_WHEN_LARGE if lm.config.is_large else MOST_TOKENS))
    by_shape: dict[tuple[int, int], list[Example]] = {}
    for one in examples[::stride]:
        by_shape.setdefault((len(one.ids), one.first), []).append(one)
    passes = [
        alike[at : at + rows]
        for (length, _), alike in by_shape.items()
        for rows in [1 if lm.config.is_large else max(1, AT_ONCE // length)]
        for at in range(0, len(alike), rows)
    ]
    nats, tokens, size = 0.0, 0, 0
    for some in reporting(passes, progress):
        ids, first = torch.tensor([one.ids for one in some]), some[0].first
        logits, targets = lm.run(ids[:, :-1])[:, first - 1 :], ids[:, first:].flatten()
        nats += F.cross_entropy(logits.flatten(0, 1), targets, reduction="sum").item()
        tokens += len(targets)
        size += sum(len(lm.tokenizer.bytes_of(token)) for token in targets.tolist())
    note = f"the loss is on {tokens:,} of the {total:,} tokens of {path.name}"
    return Scored(nats / tokens, tokens, size / tokens if is_text else None, note)


def _text(lm: LanguageModel, path: Path, encoding: str) -> Iterator[Example]:
    """In windows that overlap by a token, so that each but the first is predicted once."""
    text, tokenizer, window = (
        read_text(path, encoding),
        lm.tokenizer,
        min(lm.config.context, LONGEST),
    )
    try:
        if isinstance(tokenizer, CharacterTokenizer):
            ids = tokenizer.cut(text)
        else:
            pieces = range(0, len(text), MAX_PROMPT_CHARACTERS)
            ids = [
                n for at in pieces for n in tokenizer.encode(text[at : at + MAX_PROMPT_CHARACTERS])
            ]
    except TinySQLError as error:
        raise TinySQLError(f"{path}: {error}") from None
    return (Example(tuple(ids[at : at + window + 1])) for at in range(0, len(ids), window))


def _records(lm: LanguageModel, path: Path, encoding: str) -> Iterator[Example]:
    """Each query of a .sql file, or each line of any other."""
    text, is_sql = read_text(path, encoding), path.suffix.lower() == ".sql"
    records = map(" ".join, split_queries(text)) if is_sql else text.splitlines()
    for number, record in enumerate(records, 1):
        try:
            ids = lm.encode(record) if record.strip() else []
        except TinySQLError as error:
            raise TinySQLError(
                f"{path}, {'query' if is_sql else 'line'} {number}: {error}"
            ) from None
        yield Example(tuple(ids), lm.tokenizer.answer_at(ids) or 1)


def _pairs(lm: LanguageModel, path: Path, encoding: str) -> Iterator[Example]:
    """Only the answers are scored."""
    pairs, _, unit = read_pairs(Source(pairs=str(path), encoding=encoding))
    inner = lm.tokenizer.inner if isinstance(lm.tokenizer, FramedTokenizer) else lm.tokenizer
    framing = Framing(pairs, inner) if pairs and isinstance(inner, CharacterTokenizer) else None
    for pair in pairs:
        try:
            ids, first = framing.example(pair) if framing else in_words(pair, inner)
            ids = ids[:-1] if ids[-1] >= len(lm.vocabulary) else ids  # it has no token to stop with
            if max(ids) >= len(lm.vocabulary):
                raise TinySQLError("this model has no token for some of its characters")
            if len(ids) > lm.config.context + 1:
                raise TinySQLError(
                    f"it has {len(ids):,} tokens; this model reads {lm.config.context:,}"
                )
        except TinySQLError as error:
            raise TinySQLError(f"{path}, {unit} {pair.place}: {error}") from None
        yield Example(ids, first)
