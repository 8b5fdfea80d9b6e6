"""The built-in language: drawn afresh on any tables, or read from what `tinysql-tui data` wrote."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from core.data.files import read_text
from core.errors import TinySQLError
from core.tasks.kind import DataKind, Fits
from core.tasks.source import MIN_QUERIES, QUERIES_FILE, Source

if TYPE_CHECKING:
    from core.tasks.dataset import Dataset


class SchemaQueries(DataKind):
    @staticmethod
    def holds(source: Source) -> bool:
        return True

    def effort(self) -> int:
        return 2 if self.source.db else 1

    def dataset(self, context: int, fits: Fits) -> Dataset:
        from core.tasks.dataset import Dataset
        from core.tasks.sql.database import Database
        from core.tasks.sql.introspect import read_schema
        from core.tasks.task import Task, builtin_task

        _check_context(context)
        if self.source.db is None:
            return Dataset.drawn(builtin_task(), [])
        database = Database(self.source.db, self.source.encoding)
        schema, notes = read_schema(database)
        return Dataset.drawn(Task.of_grammar(schema, database, self.source), notes)


class WrittenCorpus(SchemaQueries):
    @staticmethod
    def holds(source: Source) -> bool:
        return source.is_folder

    def dataset(self, context: int, fits: Fits) -> Dataset:
        from core.tasks.dataset import Dataset
        from core.tasks.task import builtin_task

        _check_context(context)
        source = self.source
        path = source.paths[0] / QUERIES_FILE
        task = replace(builtin_task(), source=source)
        assert task.truth
        lines = read_text(path, source.encoding).splitlines()
        parsed = {line: tuple(line.split()) for line in dict.fromkeys(lines)}
        for line, query in parsed.items():
            if query and task.truth.next(query) != {}:
                raise TinySQLError(
                    f"line {lines.index(line) + 1} of {path} is not a query of the built-in"
                    " grammar. To train on your own queries, name the file .sql and pass it to"
                    " --data."
                )
        queries = [parsed[line] for line in lines if parsed[line]]
        if len(queries) < MIN_QUERIES:
            raise TinySQLError(
                f"{path} is too short: training needs at least {MIN_QUERIES} queries"
            )
        return Dataset.of_records(task, queries)


def _check_context(context: int) -> None:
    from core.tasks.sql.shapes import LONGEST_QUERY

    if context < LONGEST_QUERY:
        raise TinySQLError(f"the grammar's queries need a --context of at least {LONGEST_QUERY}")
