"""Datasets of grammar files and of pairs, where the questions are split into seen and unseen."""

from collections.abc import Sequence

from core.data.corpus import check_vocabulary
from core.data.tokenizers import Record
from core.data.words import ANSWER, QUESTION, START, STOP, WORD, WordTokenizer, tight_joints
from core.errors import TinySQLError
from core.tasks.catalogue import read_task
from core.tasks.dataset import Dataset
from core.tasks.pairs import read_pairs
from core.tasks.rule_grammar import RuleGrammar
from core.tasks.rules import END
from core.tasks.source import Source
from core.tasks.sql.database import BUILTIN, Database
from core.tasks.task import Task, lot_of

SPECIMENS = 200  # unseen pairs kept in the checkpoint, for the analyses to measure on
MOST_UNSEEN = 2000
EXAMPLES = 4


def grammar_dataset(source: Source, context: int) -> Dataset:
    written, notes = read_task(source)
    try:
        grammar = RuleGrammar(written, context)
        check_vocabulary("it", len(grammar.kinds))
        grammar.try_out()
        tokenizer = WordTokenizer(sorted(grammar.kinds), END, grammar.mark)
        examples = list(map(str, written.get("examples", ())))
        for example in examples:
            if len(tokenizer.encode(example)) > context:
                raise TinySQLError(f"the example “{example}” is longer than the context")
        examples = examples or [_opening(r, grammar.mark) for r in grammar.sample(EXAMPLES, 0)]
        place = source.db or ("database" in written and BUILTIN)
        task = Task(tokenizer, examples, grammar, Database(place) if place else None, source)
        return Dataset.drawn(task, [written["about"], *notes] if "about" in written else notes)
    except TinySQLError as error:
        raise TinySQLError(f"{source.task}: {error}") from None


def pairs_dataset(source: Source, context: int) -> Dataset:
    pairs, notes = read_pairs(source)
    with_context = any(pair.context for pair in pairs)
    by_question: dict[str, list[Record]] = {}
    longest = kept = 0
    for pair in pairs:
        question = WORD.findall(pair.question)
        lead = [*WORD.findall(pair.context), QUESTION] if with_context else []
        record = (*lead, *question, ANSWER, *WORD.findall(pair.answer), STOP)
        longest = max(longest, len(record))
        if len(record) < context:
            by_question.setdefault(" ".join(question).casefold(), []).append(record)
            kept += 1
    if kept < len(pairs):
        notes.append(
            f"left out {len(pairs) - kept:,} too long for a --context of {context} tokens;"
            f" the longest has {longest + 1:,}"
        )
    if len(by_question) < 2:
        raise TinySQLError(
            f"{source.pairs} is too short: training needs at least 2 different questions"
            f" ({'; '.join(notes)})"
        )
    ordered = [
        by_question[question] for question in sorted(by_question, key=lambda q: (lot_of(q), q))
    ]
    cut = max(1, min(MOST_UNSEEN, len(ordered) // 10))
    unseen, seen = (
        [record for same in part for record in same] for part in (ordered[:cut], ordered[cut:])
    )
    vocabulary = sorted({START}.union(*seen, *unseen))
    check_vocabulary(str(source.pairs), len(vocabulary))
    tight = tight_joints(pair.answer for pair in pairs[:: len(pairs) // 5000 + 1])
    examples = [_opening(record, ANSWER) for record in sorted(unseen[:40], key=len)[:EXAMPLES]]
    task = Task(
        WordTokenizer(vocabulary, STOP, ANSWER, tight),
        examples,
        database=Database(source.db) if source.db else None,
        source=source,
        specimens=unseen[:SPECIMENS],
    )
    return Dataset.of_records(task, seen, notes, unseen)


def _opening(record: Sequence[str], mark: str | None) -> str:
    """Up to the first token of the answer that repeats an earlier one, if there is any."""
    first = record.index(mark) + 1 if mark else len(record) // 2
    repeats = (
        at
        for at in range(first, len(record))
        if record[at] in record[:first] and record[at][0].isalnum()
    )
    return " ".join(record[: next(repeats, first)])
