"""A task as JSON: whole, for a run's own data file, or with none of the user's data in it."""

import json
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec

from core.checkpoints.subwords import SubwordTokenizer
from core.data.bpe_tokenizer import BPETokenizer
from core.data.framing import FramedTokenizer
from core.data.spacing import SpacingTokenizer
from core.data.tokenizers import ByteTokenizer, CharacterTokenizer, Tokenizer
from core.data.words import WordTokenizer
from core.tasks.grammar import Grammar
from core.tasks.questions.answering import FreeWording
from core.tasks.questions.grammar import QuestionGrammar
from core.tasks.questions.tokenizer import QuestionTokenizer
from core.tasks.rule_grammar import RuleGrammar
from core.tasks.source import Source
from core.tasks.sql.catalog import Catalog
from core.tasks.sql.database import BUILTIN, Database
from core.tasks.sql.grammar import SQLGrammar
from core.tasks.sql.schema import Schema
from core.tasks.sql.tokenizer import SQLTokenizer
from core.tasks.task import Task

PLAIN = {
    one.kind: one for one in (SQLTokenizer, CharacterTokenizer, WordTokenizer, SpacingTokenizer)
}
OF_THE_BASE = {"kind": "the base's"}  # stands for the tokenizer of the model under an adapter


def whole(task: Task, on_a_base: bool) -> dict[str, Any]:
    tokenizer: dict[str, Any] = task.tokenizer.to_json() if not on_a_base else OF_THE_BASE
    if on_a_base and isinstance(framed := task.tokenizer, FramedTokenizer):
        tokenizer = {"kind": framed.kind, "inner": OF_THE_BASE, "frame": framed.frame}
        tokenizer |= {"stop": framed.stop}
    return {
        "tokenizer": tokenizer,
        "examples": task.examples,
        **(task.grammar.to_json() if task.grammar else {}),
        "specimens": task.specimens,
        "adapted": task.adapted,
        "catalog": task.catalog and asdict(task.catalog),
        "database": task.database and task.database.location,
        "source": task.source and asdict(task.source),
        "sha256": task.sha256,
        "detached": task.detached,
    }


@lru_cache(maxsize=2)
def shareable(task: Task, on_a_base: bool) -> dict[str, Any]:
    """With no rows, pairs, text or paths. A grammar stays, and so does the vocabulary."""
    stored, source = whole(task, on_a_base), task.source
    if not source or source.is_built_in:
        return stored
    stored |= {"specimens": [], "source": None}
    if task.grammar and not (source.data or source.pairs):  # so its corpus can be drawn again
        name = source.task and Path(source.task).name
        stored["source"] = asdict(Source(task=name, records=source.records))
    if not task.grammar or task.catalog:
        stored["examples"] = [""]
    if task.database and task.database.location != BUILTIN:
        stored |= {"database": None, "detached": True}
    if task.catalog:
        stored["catalog"] = asdict(task.catalog.without_values())
    if book := stored["tokenizer"].get("phrasebook"):
        stored["tokenizer"]["phrasebook"] = book | {"catalog": stored["catalog"]}
    return stored


def task_of(stored: dict[str, Any], of_the_base: Tokenizer | None) -> Task:
    return _task(json.dumps(stored), of_the_base)


@lru_cache(maxsize=4)
def _task(text: str, of_the_base: Tokenizer | None) -> Task:
    """Snapshots of one run share a task, and so all that it has worked out about the truth."""
    stored = json.loads(text)
    source = msgspec.convert(stored["source"], Source | None)
    database = stored["database"] and Database(stored["database"], (source or Source()).encoding)
    tokenizer = _tokenizer(stored["tokenizer"], of_the_base, database)
    catalog = msgspec.convert(stored.get("catalog"), Catalog | None)
    return Task(
        tokenizer,
        msgspec.convert(stored["examples"], list[str]),
        _grammar(stored, tokenizer),
        database,
        source,
        stored["sha256"],
        [tuple(record) for record in stored.get("specimens", ())],
        stored.get("adapted", False),
        FreeWording(catalog, database) if catalog else None,
        stored.get("detached", False),
    )


def _tokenizer(
    stored: dict[str, Any], of_the_base: Tokenizer | None, database: Database | None
) -> Any:
    kind, own = stored["kind"], {key: value for key, value in stored.items() if key != "kind"}
    if stored == OF_THE_BASE and of_the_base:
        return of_the_base
    if kind == FramedTokenizer.kind:
        inner = _tokenizer(stored["inner"], of_the_base, database)
        return FramedTokenizer(inner, stored["frame"], stored["stop"])
    if kind == SubwordTokenizer.kind:
        return SubwordTokenizer.from_json(stored)
    if kind == BPETokenizer.kind:
        return BPETokenizer.from_json(stored)
    if kind == ByteTokenizer.kind:
        return ByteTokenizer(list(map(bytes.fromhex, stored["pieces"])))
    if kind == QuestionTokenizer.kind:
        return QuestionTokenizer(**own, database=database)
    return PLAIN[kind](**own)


def _grammar(stored: dict[str, Any], tokenizer: Tokenizer) -> Grammar | None:
    if isinstance(tokenizer, QuestionTokenizer):
        return QuestionGrammar(tokenizer, **stored["questions"])
    if stored.get("grammar"):
        return RuleGrammar(**stored["grammar"])
    return SQLGrammar(Schema.from_json(stored["schema"])) if stored.get("schema") else None
