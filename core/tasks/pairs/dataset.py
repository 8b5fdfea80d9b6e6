"""The corpus of a file of pairs, with its questions split into seen and unseen."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from core.data.corpus import check_vocabulary, encode_records
from core.data.spacing import UNSPACED, Spacing, SpacingTokenizer, is_gap
from core.data.tokenizers import Record
from core.data.words import ANSWER, QUESTION, START, STOP, WordTokenizer
from core.errors import TinySQLError
from core.tasks.dataset import Dataset
from core.tasks.pairs.reading import Pair, read_pairs
from core.tasks.source import Source
from core.tasks.tables.places import places
from core.tasks.task import Task, hashed_fraction

SPECIMENS = 200  # unseen pairs kept in the checkpoint, for the analyses to measure on
MOST_UNSEEN = 2000
EXAMPLES = 4
Item = TypeVar("Item")


def pairs_dataset(source: Source, context: int) -> Dataset:
    pairs, notes, unit = read_pairs(source)
    roles = ["question", "answer"]
    if any(pair.context for pair in pairs):
        roles.insert(0, "context")
    spacings, cut = {}, {}
    for role in roles:
        spacings[role], cut[role] = Spacing.learned([getattr(pair, role) for pair in pairs])
    records = []
    for at in range(len(pairs)):
        lead = [*cut["context"][at], QUESTION] if "context" in cut else []
        records.append((*lead, *cut["question"][at], ANSWER, *cut["answer"][at], STOP))
    if long := [p.place for p, one in zip(pairs, records, strict=True) if len(one) >= context]:
        notes.append(
            f"left out {len(long):,} too long for a --context of {context} tokens (the longest"
            f" has {max(map(len, records)) + 1:,}): {places(long, unit)}"
        )
    seen, unseen = split_records(source, records, context, notes)
    vocabulary = sorted({START}.union(*seen, *unseen))
    check_vocabulary(str(source.pairs), len(vocabulary))
    if any(map(UNSPACED.match, vocabulary)):
        notes.append("in scripts with no spaces between words, a token is one character")
    contexts = {pair.context for pair in pairs}
    tokenizer = SpacingTokenizer(
        vocabulary,
        {role: spacing.gaps for role, spacing in spacings.items()},
        usual_context=contexts.pop() if len(contexts) == 1 else "",
    )
    return _dataset(source, tokenizer, seen, unseen, dict(zip(records, pairs, strict=True)), notes)


def split_records(
    source: Source, records: list[Record], context: int, notes: list[str]
) -> tuple[list[Record], list[Record]]:
    by_question: dict[str, list[Record]] = {}
    for record in records:
        if len(record) < context:  # `<s>` takes one place
            first = record.index(QUESTION) + 1 if QUESTION in record else 0
            words = [word for word in record[first : record.index(ANSWER)] if not is_gap(word)]
            by_question.setdefault(" ".join(words).casefold(), []).append(record)
    return seen_and_unseen(source, by_question, notes)


def seen_and_unseen(
    source: Source, by_question: dict[str, list[Item]], notes: list[str]
) -> tuple[list[Item], list[Item]]:
    """Everything with one question, however it is spaced, goes to one side."""
    if len(by_question) < 2:
        raise TinySQLError(
            f"{source.pairs} is too short: training needs at least 2 different questions"
            f" ({'; '.join(notes)})"
        )
    questions = sorted(by_question, key=lambda question: (hashed_fraction(question), question))
    count = max(1, min(MOST_UNSEEN, len(questions) // 10))
    unseen = [record for question in questions[:count] for record in by_question[question]]
    seen = [record for question in questions[count:] for record in by_question[question]]
    notes.append(f"set aside to test it with, and never trained on: {len(unseen):,} of the pairs")
    return seen, unseen


def _dataset(
    source: Source,
    tokenizer: WordTokenizer,
    seen: list[Record],
    unseen: list[Record],
    pairs: dict[Record, Pair],
    notes: list[str],
) -> Dataset:
    shortest = encode_records(tokenizer, [*map(_opening, sorted(unseen[:40], key=len)[:EXAMPLES])])
    task = Task(
        tokenizer,
        [tokenizer.decode(ids) for ids in shortest],
        database=source.database,
        source=source,
        specimens=unseen[:SPECIMENS],
    )
    texts = [pairs[record].answer for record in unseen]
    answers = dict(zip(encode_records(tokenizer, unseen), texts, strict=True))
    return replace(Dataset.of_records(task, seen, notes, unseen), answers=answers)


def _opening(record: Sequence[str]) -> Record:
    """Up to the first word of the answer that repeats one of the question's, if there is any."""
    first = record.index(ANSWER) + 1
    repeats = (
        at
        for at in range(first, len(record))
        if record[at] in record[:first] and record[at][0].isalnum()
    )
    return tuple(record[: next(repeats, first)])
