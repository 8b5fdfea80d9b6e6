"""The corpus of some files of SQL."""

from collections.abc import Callable, Iterator

from core.data.corpus import MAX_VOCABULARY, check_vocabulary
from core.data.files import names, read_text
from core.errors import TinySQLError
from core.tasks.dataset import Dataset
from core.tasks.source import MIN_QUERIES, Source
from core.tasks.sql.lexer import START, STOP, Query, is_name
from core.tasks.sql.script import split_queries, with_dumped_views
from core.tasks.sql.tokenizer import SQLTokenizer
from core.tasks.task import Task


def read_queries(source: Source) -> Iterator[Query]:
    """Names differing only in case are one name to SQL, so each keeps its first spelling."""
    first_spelling: dict[str, str] = {}
    spelled: dict[str, str] = {}
    for path in source.paths:
        text = read_text(path, source.encoding, may_be_empty=len(source.paths) > 1)
        try:
            for query in split_queries(with_dumped_views(text), source.dialect):
                for token in query:
                    if token not in spelled:
                        key = token.lower() if is_name(token) else token
                        spelled[token] = first_spelling.setdefault(key, token)
                yield tuple(spelled[token] for token in query if token != START)
        except TinySQLError as error:
            raise TinySQLError(f"{path}: {error}") from None


def queries_dataset(source: Source, context: int, fits: Callable[[int, int], bool]) -> Dataset:
    found = list(read_queries(source))
    queries = [query for query in found if len(query) < context]  # `<s>` takes one place
    notes = [f"read {len(found):,} queries"]
    if len(queries) < len(found):
        notes.append(
            f"left out {len(found) - len(queries):,} too long for a context of {context} tokens"
            + _longer_context(found, context, fits)
        )
    if len(queries) < MIN_QUERIES:
        raise TinySQLError(
            f"{names(source.paths)} is too short: training needs at least {MIN_QUERIES} queries"
            f" ({'; '.join(notes)})"
        )
    vocabulary = sorted({START}.union(*queries))
    check_vocabulary(names(source.paths), len(vocabulary))
    database = source.database
    picks = queries[:: max(1, len(queries) // 4)][:4]
    examples = [
        " ".join(query[: max(1, min(query.index(STOP), len(query) * 2 // 3))]) for query in picks
    ]
    task = Task(SQLTokenizer(vocabulary), examples, None, database, source)
    return Dataset.of_records(task, queries, notes)


def _longer_context(queries: list[Query], context: int, fits: Callable[[int, int], bool]) -> str:
    """Advice that names only a context that would be accepted."""
    vocabulary, advice = {START}, ""
    ordered = sorted(queries, key=len)
    for kept, query in enumerate(ordered, 1):
        vocabulary.update(query)
        if len(query) < context or (kept < len(ordered) and len(ordered[kept]) == len(query)):
            continue
        if len(vocabulary) > MAX_VOCABULARY or not fits(len(query) + 1, len(vocabulary)):
            break
        which = "them all" if kept == len(ordered) else f"all but {len(ordered) - kept:,}"
        advice = f"; --context {len(query) + 1} would keep {which}"
    return advice
