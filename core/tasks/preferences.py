"""A file of preferences, in any of TRL's layouts: text or conversations, with the prompt apart or
opening both answers.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from core.data.corpus import Example
from core.data.framing import FramedTokenizer
from core.data.tokenizers import CharacterTokenizer, Tokenizer
from core.errors import TinySQLError
from core.tasks.adapting import LONGEST_EXAMPLE, Framing
from core.tasks.dataset import Dataset
from core.tasks.pairs.chats import is_chat
from core.tasks.pairs.dataset import seen_and_unseen
from core.tasks.pairs.reading import Pair, exchanges, read_rows
from core.tasks.pairs.rows import Row
from core.tasks.source import Source
from core.tasks.tables.places import places

SIDES = ("chosen", "rejected")


def preferences(
    source: Source, tokenizer: Tokenizer, context: int, own_data: Callable[[], Dataset]
) -> Dataset:
    """Its extras are the `seen` and `unseen` pairs: each chosen answer, and then its rejected.

    A model of whole words keeps its own task, and is still scored on its `own_data`.
    """
    rows, notes, unit = read_rows(Path(source.pairs or ""), source.encoding, _columns)
    if not rows:
        raise TinySQLError(f"{source.pairs} holds no pairs")

    @contextmanager
    def naming(place: int) -> Iterator[None]:
        try:
            yield
        except TinySQLError as error:
            raise TinySQLError(f"{source.pairs}, {unit} {place}: {error}") from None

    contests = []
    for row in rows:
        with naming(row.place):
            contests.append(_answers(row))
    inner = tokenizer.inner if isinstance(tokenizer, FramedTokenizer) else tokenizer
    framing = Framing([*chain(*contests)], inner) if isinstance(inner, CharacterTokenizer) else None
    by_prompt: dict[str, list[list[Example]]] = {}
    longest, too_long = min(context, LONGEST_EXAMPLE), []
    for two in contests:
        with naming(two[0].place):
            examples = [framing.example(one) if framing else in_words(one, inner) for one in two]
        if max(len(example.ids) for example in examples) > longest:
            too_long.append(two[0].place)
        else:
            by_prompt.setdefault(two[0].question.casefold() or two[0].answer, []).append(examples)
    notes.insert(0, f"read {len(contests):,} pairs of a chosen and a rejected answer")
    if too_long:
        where = places(too_long, unit)
        notes.append(f"left out {len(too_long):,} of more than {longest:,} tokens: {where}")
    seen, unseen = seen_and_unseen(source, by_prompt, notes)
    chosen = ([two[0].ids for two in some] for some in (seen, unseen))
    dataset = framing.dataset(*chosen) if framing else own_data()
    return replace(
        dataset, notes=notes, extras={"seen": [*chain(*seen)], "unseen": [*chain(*unseen)]}
    )


def _columns(names: list[str]) -> list[str]:
    if not set(SIDES) <= {name.casefold() for name in names}:
        raise TinySQLError("there are no columns named chosen and rejected.")
    return [name for name in names if name.casefold() in ("prompt", *SIDES)]


def _answers(row: Row) -> list[Pair]:
    fields = {name.casefold(): value for name, value in row.fields.items()}
    prompt: Any = fields.get("prompt")
    sides: list[Any] = [fields.get(side) for side in SIDES]
    for side, value in zip(SIDES, sides, strict=True):
        if not (is_chat(value) or (isinstance(value, str) and value.strip())):
            raise TinySQLError(f"“{side}” is {'not text' if value else 'missing or empty'}")
    if sides[0] == sides[1]:
        raise TinySQLError("the chosen and the rejected answer are the same")
    if not (prompt is None or is_chat(prompt) or isinstance(prompt, str)):
        raise TinySQLError("“prompt” is not text")
    if any(map(is_chat, (prompt, *sides))):
        pairs = [_last_turn(row.place, prompt, side) for side in sides]
        if pairs[0]._replace(answer="") != pairs[1]._replace(answer=""):
            raise TinySQLError("the two conversations differ before their last turn")
        return pairs
    if prompt is None:  # it is the whole words with which both begin
        prompt = os.path.commonprefix(sides).rpartition(" ")[0]  # noqa: RUF071
        sides = [side.removeprefix(prompt) for side in sides]
    return [Pair(row.place, prompt.strip(), side.strip(), "") for side in sides]


def _last_turn(place: int, prompt: Any, answer: Any) -> Pair:
    turns = answer if is_chat(answer) else [{"role": "assistant", "content": answer}]
    if len(turns) == 1:  # or else the conversation has the prompt in it already
        turns = (prompt if is_chat(prompt) else [{"role": "user", "content": prompt}]) + turns
    *_, last = exchanges(Row(place, {"messages": turns}))
    if not isinstance(last, Pair):
        raise TinySQLError(f"its conversation has {last.why}")
    return last


def in_words(pair: Pair, tokenizer: Tokenizer) -> Example:
    if tokenizer.mark:
        prompt = tokenizer.question(pair.question, pair.context)
    else:
        prompt = tokenizer.encode(pair.question)
    ids = tokenizer.encode(f"{tokenizer.decode(prompt)} {pair.answer}")
    ending = () if tokenizer.is_finished(ids) else tokenizer.ends[:1]
    return Example((*ids, *ending), len(prompt))
