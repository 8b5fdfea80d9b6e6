"""Marking a model's answers. Only this side knows the right ones: training gets just a number."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any

from core.data.corpus import Example, RecordCorpus
from core.data.tokenizers import Ids
from core.errors import TinySQLError
from core.tasks.dataset import Dataset
from core.tasks.reward_names import CONTAINS, EXACT, PYTHON, RIGHT_ROWS, RUNS
from core.tasks.sql.checks import Fetched, rows_match
from core.tasks.task import Task

Function = Callable[[str, str], Any]  # (prompt, answer) -> a number
SECONDS_AN_ANSWER, ROWS_COMPARED = 0.2, 1000
TEXT_TOKENS = 32  # in a sample by a model that has no stop token
LARGEST_REWARD = 1e6


class Marker:
    def __init__(self, dataset: Dataset) -> None:
        self.task, self._written, corpus = dataset.task, dataset.answers, dataset.corpus
        self._fetched: dict[str, Fetched] = {}
        self._right: dict[Ids, list[Ids]] = {}  # a question -> its records
        self.text = lru_cache(maxsize=50_000)(self._text)
        blank = [tuple(self.task.tokenizer.blank_prompt())]
        self.seen, self.unseen = blank, blank  # prompts
        self.longest = corpus.longest or TEXT_TOKENS  # of a sample
        if isinstance(corpus, RecordCorpus) and corpus.mark:
            self.seen, self.unseen = self._prompts_in(corpus.train), self._prompts_in(corpus.val)
            lengths = sorted(len(ids) - len(p) for p in self.seen for ids in self._right[p])
            self.longest = lengths[len(lengths) * 99 // 100] + 2  # a step waits for its last sample

    def rewards(
        self, name: str, samples: Sequence[Example], function: Function | None = None
    ) -> list[float]:
        if name.startswith(PYTHON):
            assert function
            decode = self.task.tokenizer.decode
            prompts = (decode(ids[:first]) if self.task.mark else "" for ids, first in samples)
            return [_number(reward) for reward in map(function, prompts, map(self.text, samples))]
        if name.startswith(CONTAINS):
            return [float(name.removeprefix(CONTAINS) in self.text(one)) for one in samples]
        if name == EXACT:
            return [float(self._is_exact(one)) for one in samples]
        rights = self.right(samples) if name == RIGHT_ROWS else []
        useful = [found.error is None and not found.nothing for found in self.fetched(samples)]
        if name == RUNS:
            return list(map(float, useful))
        return [
            float(bool(useful and right) or self._rightly_declines(one))
            for one, useful, right in zip(samples, useful, rights, strict=True)
        ]

    def right(self, samples: Sequence[Example]) -> list[bool | None]:
        """By their rows, if there is a database. None where no right answer runs on it."""
        if self.task.cannot_execute:
            return [self._is_exact(one) for one in samples]
        self._run(sql for one in samples for sql in (self.text(one), *self._wanted(one)))
        verdicts = (
            {rows_match(sql, self.text(one), self._fetched) for sql in self._wanted(one)}
            for one in samples
        )
        return [None if found == {None} else True in found for found in verdicts]

    def fetched(self, samples: Sequence[Example]) -> list[Fetched]:
        self._run(map(self.text, samples))
        return [self._fetched[self.text(one)] for one in samples]

    def _run(self, queries: Iterable[str]) -> None:
        """Each different query runs once."""
        assert self.task.database
        if new := [sql for sql in queries if sql not in self._fetched]:
            seconds = self.task.database.scaled(SECONDS_AN_ANSWER)
            results = self.task.database.run_all(new, seconds, ROWS_COMPARED)
            self._fetched |= {sql: Fetched.of(result) for sql, result in results.items()}

    def _text(self, one: Example) -> str:
        tokenizer = self.task.tokenizer
        if tokenizer.stop is None:
            return tokenizer.decode(one.ids[one.first :])
        return self.task.runnable(tokenizer.one_answer(one.ids, one.first))

    def _wanted(self, one: Example) -> list[str]:
        records = self._right[one.ids[: one.first]]
        return [self._written.get(ids) or self.text(Example(ids, one.first)) for ids in records]

    def _is_exact(self, one: Example) -> bool:
        return self.task.tokenizer.is_finished(one.ids) and self.text(one) in self._wanted(one)

    def _rightly_declines(self, one: Example) -> bool:
        """Or else a model would lose the habit of saying that a question has no answer."""
        wording = self.task.wording
        return bool(wording and wording.is_refusal(self.text(one))) and self._is_exact(one)

    def _prompts_in(self, records: Sequence[Ids]) -> list[Ids]:
        prompts = {ids: ids[: self.task.tokenizer.answer_at(ids)] for ids in records}
        for ids, prompt in prompts.items():
            self._right.setdefault(prompt, []).append(ids)
        return list(dict.fromkeys(prompts.values()))


def check_suits(name: str, task: Task, function: Function | None) -> None:
    if name.startswith(PYTHON) and not function:
        raise TinySQLError(
            f"this run's reward is the Python function {name.removeprefix(PYTHON)}, and no file"
            " holds code: only core.train(folder, resume=True, reward=FUNCTION) can train it"
        )
    if name in (RIGHT_ROWS, EXACT) and not task.mark:
        others = f"{CONTAINS}TEXT" if task.cannot_execute else f"{RUNS} or {CONTAINS}TEXT"
        raise TinySQLError(
            f"--reward {name} marks answers to questions, and this model is asked none. Try"
            f" {others}, or first fine-tune it with --task ask."
        )
    if name in (RIGHT_ROWS, RUNS) and task.cannot_execute:
        others = f"{EXACT} or {CONTAINS}TEXT" if task.mark else f"{CONTAINS}TEXT"
        raise TinySQLError(
            f"--reward {name} runs queries, but {task.cannot_execute}. Try {others}."
        )


def _number(reward: Any) -> float:
    try:
        number = math.nan if isinstance(reward, str | bytes) else float(reward)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not abs(number) <= LARGEST_REWARD:
        raise TinySQLError(
            f"a reward must be a number, no larger than {LARGEST_REWARD:,.0f}, and the function"
            f" returned {reward!r:.60}"
        )
    return number
