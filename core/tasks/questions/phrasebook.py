"""For one database: what each table and column may be called, and what can be said of it."""

import tomllib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from core.tasks.questions.english import words
from core.tasks.questions.names import EXACT, REWORDED, SHORTENED, Namer, Words, parts
from core.tasks.questions.templates import Choice, texts_in, wording
from core.tasks.sql.catalog import YES_AND_NO, Catalog, Column, Table
from core.tasks.sql.lexer import quote_value

TIMES_SAID = 6, 3, 2, 1  # by how near a phrase is to the name
Named = TypeVar("Named")


@dataclass(eq=False)
class Term:
    """A column as people speak of it. "Name" may be two, the first and the last."""

    columns: tuple[Column, ...]
    phrases: list[str] = field(default_factory=list)  # the likelier ones several times
    own: dict[str, Choice] = field(default_factory=dict)  # wordings that suit only this
    roles: dict[str, float] = field(default_factory=dict)  # how often it is picked for each
    flag: tuple[str, str] | None = None  # how it writes yes and no, if that is all it holds


@dataclass(eq=False)
class Topic:
    """A table as people speak of it."""

    table: Table
    phrases: list[str]
    terms: list[Term]
    label: tuple[Column, ...]  # what a row is known by, if anything
    of_people: bool

    @cached_property
    def words(self) -> set[str]:
        """Of its own name and its columns'."""
        phrases = set(self.phrases).union(*(term.phrases for term in self.terms))
        return {word for phrase in phrases for word in words(phrase)}


class Phrasebook:
    """It is stored whole with a model, so that later wordings never change an earlier run."""

    def __init__(self, catalog: Catalog, wordings: dict[str, Any], lexicon: dict[str, Any]) -> None:
        self.catalog, self._written, self.lexicon = catalog, wordings, lexicon
        self.wordings = {name: wording(tuple(texts)) for name, texts in wordings.items()}
        self.small = set(words(lexicon["small"]))
        tables = catalog.tables
        self._namer = Namer(lexicon, [t.name for t in tables], self.column_names)
        phrases = _nearest({table: self._namer.of_table(table.name) for table in tables})
        self.topics = [self._topic(table, phrases[table]) for table in tables]

    @classmethod
    def of(cls, catalog: Catalog) -> "Phrasebook":
        files = (Path(__file__).with_name(f"{name}.toml") for name in ("wordings", "lexicon"))
        return cls(catalog, *(tomllib.loads(file.read_text("utf-8")) for file in files))

    def to_json(self) -> dict[str, Any]:
        return {"catalog": asdict(self.catalog), "wordings": self._written, "lexicon": self.lexicon}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Phrasebook":
        catalog = msgspec.convert(stored["catalog"], Catalog)
        return cls(catalog, stored["wordings"], stored["lexicon"])

    @property
    def column_names(self) -> list[str]:
        return [column.name for table in self.catalog.tables for column in table.columns]

    @cached_property
    def name_words(self) -> set[str]:
        return {word for topic in self.topics for word in topic.words}

    @cached_property
    def known_words(self) -> set[str]:
        """Those that a model of this database has a token for."""
        own = (one for topic in self.topics for term in topic.terms for one in term.own.values())
        texts = texts_in([*self.wordings.values(), *own])
        return ({word for text in texts for word in words(text)} | self.name_words) - self.small

    @cached_property
    def unknown_words(self) -> dict[str, list[str]]:
        """By kind. A word of this database's names would not be unknown."""
        return {
            kind: [word for word in text.split() if not self.name_words & set(words(word))]
            for kind, text in self.lexicon["unknown"].items()
        }

    def _topic(self, table: Table, phrases: list[str]) -> Topic:
        namer, lists = self._namer, self._namer.lists
        noun = namer.spelled_out(table.name)
        names = {column: namer.spelled_out(column.name) for column in table.columns}
        by_name = {tuple(w for w in said if w not in noun): c for c, said in names.items()}
        halves = [by_name.get((half, "name")) for half in ("first", "last")]
        full_name = tuple(half for half in halves if half) if all(halves) else ()
        labelling = [("name",), ("full", "name"), ("title",), ()]
        likeliest = [by_name[said] for said in labelling if said in by_name][:1]
        label = full_name or tuple(column for column in likeliest if column.kind == "text")

        terms = {column: Term((column,), flag=_flag(column)) for column in table.columns}
        said = {terms[c]: list(namer.of_column(c.name, noun)) for c in table.columns}
        if full_name:
            said[Term(full_name, roles={"shown": 2})] = [
                (("name",), EXACT),
                (("full", "name"), EXACT),
            ]
        elif label:
            said[terms[label[0]]].append((("name",), REWORDED))
        for term, ways in said.items():
            if len(term.columns) == 1 and names[term.columns[0]][-1] in lists["keys"]:
                is_own = term.columns[0] == table.columns[0]
                ways += [(("id",), REWORDED if is_own else SHORTENED)]
        # A table's own noun means its rows, unless a column is called just that.
        nouns = set(map(words, phrases))
        said = {
            t: [w for w in ways if w[1] == EXACT or w[0] not in nouns] for t, ways in said.items()
        }
        for term, nearest in _nearest(said).items():
            term.phrases = nearest

        self._give_meanings(terms, names)
        for column, term in terms.items():
            is_key = names[column][-1] in lists["keys"]
            term.roles = _roles(term, column, is_key, column in label) | dict.fromkeys(term.own, 1)
            if is_key and column == table.columns[0] and column.kind == "number":
                term.roles |= {"key": 1, "group": 0.05}
            if column in full_name:
                term.roles["last-name" if full_name.index(column) else "first-name"] = 1
        personal = {"age", "sex", "gender"} & {word for said in names.values() for word in said}
        of_people = bool(full_name or personal or lists["people"] & set(noun))
        return Topic(table, phrases, list(said), label, of_people)

    def _give_meanings(self, terms: dict[Column, Term], names: dict[Column, Words]) -> None:
        taken: dict[str, Term] = {}
        for meaning in self.lexicon["meanings"]:
            triggers, claimed = set(meaning["words"].split()), {}
            for column, term in terms.items():
                said = names[column]
                dated = column.kind == "date" and "date" in triggers
                # Words are not measured, so pay_method is no kind of pay.
                measured = column.kind != "text" or "most" not in meaning
                telling = {*said, *parts(column.name)} if measured else {said[-1]}
                if said[-1] == "id" or not (dated or triggers & telling):
                    continue
                for name, text in meaning.items():
                    key = f"{name} {text}" if name in ("how", "implied", "sign", "unit") else name
                    if name == "words" or (name in term.own) or taken.get(key, term) is not term:
                        continue
                    if name == "happened" and not text:  # "released in 2010", for release_year
                        doing = [w for w in said if w not in ("year", "date", "time", "at", "on")]
                        text = f"({' '.join(doing[-1:])})" if doing else ""
                    term.own[name], claimed[key] = wording((text,)), term
            taken |= {key: term for key, term in claimed.items() if " " in key}


def _nearest(said: Mapping[Named, Iterable[tuple[Words, int]]]) -> dict[Named, list[str]]:
    """Each phrase goes to the one that it is nearest. If two are as near, it goes to both."""
    distances: dict[Named, dict[Words, int]] = {one: {} for one in said}
    best: dict[Words, int] = {}
    for one, ways in said.items():
        for phrase, distance in ways:
            distances[one][phrase] = min(distance, distances[one].get(phrase, distance))
            best[phrase] = min(distance, best.get(phrase, distance))
    nearest = {}
    for one, own in distances.items():
        kept = {phrase: distance for phrase, distance in own.items() if distance == best[phrase]}
        rivals = Counter(kept.values())
        nearest[one] = [
            " ".join(phrase)
            for phrase, distance in kept.items()
            for _ in range(max(1, 2 * TIMES_SAID[distance] // rivals[distance]))
        ]
    return nearest


def _flag(column: Column) -> tuple[str, str] | None:
    held = {value.casefold(): value for value in column.values}
    for yes, no in YES_AND_NO:
        if held.keys() == {yes, no}:
            spelled = str if column.kind == "number" else quote_value
            return spelled(held[yes]), spelled(held[no])
    return None


def _roles(term: Term, column: Column, is_key: bool, is_label: bool) -> dict[str, float]:
    """Odd roles get a little weight too, since a column's rows may not show what it is for."""
    is_text = column.kind == "text"
    measures = not is_text or "most" in term.own
    roles = {
        "shown": 2 if is_label else 0.6 if is_key else 1,
        "amount": 0.12 if is_key or term.flag else 1 if measures else 0.05,
        "group": 0.5 if is_key else (1 if is_text else 0.3) * (1 if column.repeats else 0.4),
        "kind": 0.3 if is_key or not is_text else 1,
    }
    roles["ordered"] = max(0.3, roles["amount"])
    if term.flag:
        roles["flag"] = 1
    elif is_text and column.values:
        roles["text"] = 1.5 if column.repeats else 1
        if is_label:
            roles["label"] = 1
    return roles
