"""`--task ask`: questions in free wording about a database; and `forum`, to pretrain for it."""

from __future__ import annotations

from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any

from core.errors import TinySQLError
from core.tasks.kind import DataKind, Fits, Pace, Written
from core.tasks.source import STANDARD_SEED, Source

if TYPE_CHECKING:
    from core.tasks.dataset import Dataset
    from core.tasks.task import Task

ABOUT = "English questions about the tables, answered in SQL"
ABOUT_THE_FORUM = "questions that are asked twice and never answered, and SQL that nobody asked for"
FORUM_QUESTIONS = 15_000
SHORTEST_CONTEXT = 16
RECORDS, RECORDS_A_COLUMN = 12_000, 450
STEPS, MOST_STEPS, STEPS_A_WORD, PLAIN_WORDS = 960, 2100, 10, 470
BATCH, FEWEST_STEPS = 32, 100
MOST_READINGS = 4  # of each of a few records: after that it mostly learns them by heart
WRITTEN_OUT = 4000  # for a model that reads plain text, and learns from far fewer


class Questions(DataKind):
    noun = "example"
    slow_to_score = True
    free_wording = True

    @staticmethod
    def holds(source: Source) -> bool:
        return source.task == "ask"

    def dataset(self, context: int, fits: Fits) -> Dataset:
        from core.tasks.dataset import Dataset

        return Dataset.drawn(*self._task(context))

    def written(self) -> Written:
        from core.tasks.pairs.reading import Pair
        from core.tasks.questions.grammar import LONGEST, QuestionGrammar

        task, notes = self._task(LONGEST)
        assert isinstance(task.grammar, QuestionGrammar)
        seen: list[Pair] = []
        unseen: list[Pair] = []
        for place, asked in enumerate(islice(task.grammar.asked(STANDARD_SEED), WRITTEN_OUT), 1):
            pairs = unseen if task.is_unseen(asked.record) else seen
            pairs.append(Pair(place, asked.question, asked.answer, ""))
        return Written(seen, unseen, notes, task.database, wording=task.wording)

    def _task(self, context: int) -> tuple[Task, list[str]]:
        from core.tasks.questions.answering import FreeWording
        from core.tasks.questions.grammar import LONGEST, QuestionGrammar
        from core.tasks.questions.phrasebook import Phrasebook
        from core.tasks.questions.tokenizer import QuestionTokenizer
        from core.tasks.sql.catalog import read_catalog
        from core.tasks.sql.database import BUILTIN, Database
        from core.tasks.task import Task

        if context < SHORTEST_CONTEXT:
            raise TinySQLError(
                f"--task {self.source.task} needs a --context of at least {SHORTEST_CONTEXT}"
            )
        database = self.source.database or Database(BUILTIN)
        catalog, notes = read_catalog(database, self.source.tables)
        tokenizer = QuestionTokenizer(None, Phrasebook.of(catalog).to_json(), database)
        records = RECORDS + RECORDS_A_COLUMN * len(tokenizer.book.column_names)
        grammar = QuestionGrammar(tokenizer, min(context, LONGEST), records)
        task = Task(tokenizer, grammar.examples(), grammar, database, self.source)
        task = replace(task, wording=FreeWording(catalog, database))
        return task, [ABOUT, *notes]

    def suggested(self) -> dict[str, Any]:
        return {"size": "micro", "copy_head": True, "positions": "rotary"}

    def pace(self, size: str, copy_head: bool, vocab_size: int) -> Pace:
        """The more names there are, the more there is to learn."""
        steps = min(MOST_STEPS, STEPS + STEPS_A_WORD * max(0, vocab_size - PLAIN_WORDS))
        if records := self.source.records:
            steps = min(steps, max(FEWEST_STEPS, MOST_READINGS * records // BATCH))
        return Pace(steps, BATCH, 0.008)

    @property
    def answers_english(self) -> bool:
        return True


class Forum(Questions):
    """People ask, and ask again in other words, or paste some SQL. But nobody answers."""

    noun = "post"

    @staticmethod
    def holds(source: Source) -> bool:
        return source.task == "forum"

    def dataset(self, context: int, fits: Fits) -> Dataset:
        from core.data.words import STOP, WordTokenizer
        from core.tasks.dataset import Dataset
        from core.tasks.questions.forum import posts_about
        from core.tasks.task import Task

        asked, (_, *notes) = self._task(context)
        posts = posts_about(asked, FORUM_QUESTIONS, context)
        tokenizer = WordTokenizer([*asked.tokenizer.vocabulary, STOP], STOP)
        examples = [" ".join(post[: len(post) // 2 + 1]) for post in posts[-4:]]
        task = Task(tokenizer, examples, specimens=posts[-200:])
        return Dataset.of_records(task, posts, [ABOUT_THE_FORUM, *notes])

    written = DataKind.written

    def suggested(self) -> dict[str, Any]:
        """Narrow and deep, which learned most in a given time."""
        shape = {"layers": 3, "heads": 3, "embed": 48, "hidden": 96}
        return shape | {"size": "micro", "activation": "relu", "positions": "rotary"}

    def pace(self, size: str, copy_head: bool, vocab_size: int) -> Pace:
        return Pace(520, 40, 0.012)

    @property
    def answers_english(self) -> bool:
        return False
