"""The corpus of a grammar file."""

from collections.abc import Sequence

from core.data.corpus import check_vocabulary
from core.data.words import WordTokenizer
from core.errors import TinySQLError
from core.tasks.catalogue import read_task
from core.tasks.dataset import Dataset
from core.tasks.rule_grammar import RuleGrammar
from core.tasks.rule_slips import check_all_used, check_written
from core.tasks.rules import END
from core.tasks.source import Source
from core.tasks.sql.database import BUILTIN, Database
from core.tasks.task import Task

EXAMPLES = 4


def grammar_dataset(source: Source, context: int) -> Dataset:
    written, notes = read_task(source)
    try:
        if source.task_file:
            check_written(written)
        grammar = RuleGrammar(written, context)
        if source.task_file:
            check_all_used(grammar.rules)
        check_vocabulary("it", len(grammar.kinds))
        grammar.try_out()
        tokenizer = WordTokenizer(sorted(grammar.kinds), END, grammar.mark)
        examples = list(map(str, written.get("examples", ())))
        for example in examples:
            if len(tokenizer.encode(example)) > context:
                raise TinySQLError(f"the example “{example}” is longer than the context")
        examples = examples or [_opening(r, grammar.mark) for r in grammar.sample(EXAMPLES, 0)]
        database = source.database or (Database(BUILTIN) if "database" in written else None)
        task = Task(tokenizer, examples, grammar, database, source)
        return Dataset.drawn(task, [written["about"], *notes] if "about" in written else notes)
    except TinySQLError as error:
        raise TinySQLError(f"{source.task}: {error}") from None


def _opening(record: Sequence[str], mark: str | None) -> str:
    """Up to the first token of the answer that repeats an earlier one, if there is any."""
    first = record.index(mark) + 1 if mark else len(record) // 2
    repeats = (
        at
        for at in range(first, len(record))
        if record[at] in record[:first] and record[at][0].isalnum()
    )
    return " ".join(record[: next(repeats, first)])
