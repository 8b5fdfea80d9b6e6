"""Where a corpus comes from."""

# `Path`'s own methods raise on a name that is too long or on `~nobody`, and find hidden files.
# ruff: noqa: PTH110, PTH111, PTH113, PTH207

import codecs
import glob
import hashlib
import os
import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from core.data.files import MAX_PAIRS_BYTES, MAX_SQL_BYTES, MAX_TEXT_BYTES, check_files
from core.errors import TinySQLError
from core.tasks.sql.database import LARGEST_HASHED, Database
from core.tasks.sql.dialects import AUTO, DIALECTS

STANDARD_COUNT = 100_000
STANDARD_SEED = 1337
PEOPLE = ("facts", "facts-unknown", "facts-prompt")
TASKS = ("ask", "forum", "ask-narrow", "nested", "repeat", "modular", "sum", "sum-steps", *PEOPLE)
CHARACTERS, BPE = TOKENIZERS = "characters", "bpe"
VOCABULARY, VOCABULARIES = 512, range(257, 16_385)  # of byte pairs: the usual size, and any
MOST_FOR_BPE = 32_000_000  # bytes of text
PAIRS_SUFFIXES = ".jsonl", ".ndjson", ".json", ".csv", ".tsv"
HUB_PREFIX = "hf:"
MIN_QUERIES = 2  # one to train on, one to validate
MAX_COUNT = 10_000_000
QUERIES_FILE, MANIFEST_FILE = "queries.txt", "manifest.json"


@dataclass(frozen=True)
class Source:
    data: tuple[str, ...] = ()  # text files, .sql files and folders of them, or what `data` wrote
    db: str | None = None
    encoding: str = "utf-8"
    dialect: str = AUTO
    task: str | None = None  # one of TASKS, or a grammar file
    pairs: str | None = None
    question_field: str | None = None
    answer_field: str | None = None
    context_field: str | None = None
    records: int | None = None  # if given, only so many are trained on
    tables: str | None = None  # those of the database to ask about, with commas between
    tokenizer: str = CHARACTERS  # for a text
    vocabulary: int | None = None  # how many tokens byte pairs are to make

    @property
    def task_file(self) -> str | None:
        return None if self.task in TASKS else self.task

    @property
    def database(self) -> Database | None:
        return Database(self.db, self.encoding) if self.db else None

    @property
    def files(self) -> list[str]:
        return [name for name in (*self.data, self.task, self.pairs, self.db) if name]

    @property
    def is_built_in(self) -> bool:
        """Whether it reads none of the user's files."""
        return not (self.data or self.task_file or self.pairs or self.db)

    @cached_property
    def paths(self) -> list[Path]:
        """A folder of .sql files stands for them all."""
        named = [Path(name) for name in self.data]
        return (
            named if self.is_folder else [p for path in named for p in _sql_files(path) or [path]]
        )

    @property
    def is_folder(self) -> bool:
        """Whether it is one that `tinysql-tui data` wrote."""
        files = QUERIES_FILE, MANIFEST_FILE
        return len(self.data) == 1 and all(os.path.isfile(Path(self.data[0], f)) for f in files)

    @property
    def is_sql(self) -> bool:
        return any(map(_is_sql, self.paths))

    @property
    def name(self) -> str | None:
        """A word for it, unless it is the built-in language."""
        return next((Path(name).stem for name in self.files), None)

    def absolute(self) -> "Source":
        data = tuple(absolute(match) for name in self.data for match in _matching(name))
        return replace(self.with_each_file(absolute), data=data)

    def with_each_file(self, find: Callable[[str], str]) -> "Source":
        return replace(
            self,
            data=tuple(map(find, self.data)),
            db=self.db and find(self.db),
            task=find(self.task_file) if self.task_file else self.task,
            pairs=self.pairs and find(self.pairs),
        )

    def check(self) -> None:
        """All that can be known without reading the files."""
        self.check_data()
        if self.db and not Path(self.db).is_file():
            raise TinySQLError(f"the database {self.db} does not exist")
        if self.db and self.task in TASKS and self.task not in ("ask", "ask-narrow", "forum"):
            raise TinySQLError(f"--task {self.task} cannot run against your --db; --task ask can")
        if self.db and self.data and not self.is_sql:
            raise TinySQLError(
                "--db goes alone or with .sql files: other data cannot run against it"
            )

    def check_data(self) -> None:
        try:
            "".encode(codecs.lookup(self.encoding).name)
        except (LookupError, ValueError):
            raise TinySQLError(f"--encoding {self.encoding} is not a known text encoding") from None
        if self.dialect not in (*DIALECTS, AUTO):
            raise TinySQLError(
                f"--dialect must be one of {', '.join(DIALECTS)}, not {self.dialect}"
            )
        if self.records is not None and self.records < 1:
            raise TinySQLError(f"--records must be 1 or more, not {self.records}")
        if self.tables is not None and self.task not in ("ask", "forum"):
            raise TinySQLError("--tables picks the tables for --task ask, and goes only with it")
        if sum(map(bool, (self.data, self.task, self.pairs))) > 1:
            raise TinySQLError("--data, --task and --pairs each say what to learn: choose one")
        if self.task_file and not os.path.isfile(self.task_file):
            raise TinySQLError(
                f"--task takes {', '.join(TASKS)} or a TOML file, and there is no file"
                f" {self.task_file}"
            )
        if self.pairs:
            check_files([Path(self.pairs)], MAX_PAIRS_BYTES)
        elif self.question_field or self.answer_field or self.context_field:
            raise TinySQLError(
                "--question-field, --answer-field and --context-field go with --pairs"
            )
        if folder := next((path for path in self.paths if path.is_dir()), None):
            if not self.is_folder:
                raise TinySQLError(
                    f"{folder} holds no .sql files, and `tinysql-tui data` did not write it."
                    " Name text files one by one."
                )
        else:
            check_files(self.paths, MAX_SQL_BYTES if self.is_sql else MAX_TEXT_BYTES)
        if self.is_sql and not all(map(_is_sql, self.paths)):
            raise TinySQLError("--data takes text files or .sql files, not both at once")
        if self.dialect in DIALECTS and not self.is_sql:
            raise TinySQLError("--dialect says how to read .sql files, and --data names none")
        self._check_tokenizer()

    def _check_tokenizer(self) -> None:
        if self.tokenizer not in TOKENIZERS:
            raise TinySQLError(
                f"--tokenizer must be {' or '.join(TOKENIZERS)}, not {self.tokenizer}"
            )
        if self.tokenizer != BPE:
            if self.vocabulary is not None:
                raise TinySQLError("--vocabulary goes with --tokenizer bpe")
            return
        if not self.data or self.is_sql or self.is_folder:
            raise TinySQLError(
                "--tokenizer bpe learns from a text: name one that is not .sql with --data"
            )
        if self.vocabulary is not None and self.vocabulary not in VOCABULARIES:
            raise TinySQLError(
                f"--vocabulary must be from {VOCABULARIES[0]} (the 256 bytes, and one merge) to"
                f" {VOCABULARIES[-1]:,}, not {self.vocabulary}"
            )
        if (size := sum(path.stat().st_size for path in self.paths)) > MOST_FOR_BPE:
            raise TinySQLError(
                f"that text is {size / 1e6:,.0f} MB, and the limit for --tokenizer bpe is"
                f" {MOST_FOR_BPE // 10**6} MB"
            )

    def content(self, also: Sequence[Path] = ()) -> str | None:
        """A digest of every file that it names. None if there are none."""
        paths = [self.paths[0] / QUERIES_FILE] if self.is_folder else list(self.paths)
        paths += [Path(name) for name in (self.task_file, self.pairs) if name]
        digests = [_digest(path) for path in (*paths, *also)]
        digests += [self.database.digest()] if self.database else []
        return hashlib.sha256(" ".join(digests).encode()).hexdigest() if digests else None

    def changed(self) -> TinySQLError:
        what = ", ".join(self.data) or self.pairs or self.task or self.db or "the corpus"
        return TinySQLError(f"{what} has changed since this run began")


def after_move(name: str, was: str, now: Path) -> str:
    """Where a file is, if the run folder that names it `was` elsewhere.

    If they were moved or copied together, it lies where it did from the run. If the run alone has
    moved, the file is where it was.
    """
    if os.path.exists(name) and not os.path.exists(was):
        return name
    way = posixpath.relpath(*(path.replace("\\", "/") for path in (name, was)))
    along = os.path.normpath(Path(absolute(str(now)), way))
    return along if os.path.exists(along) else name


def _digest(path: Path) -> str:
    """A very large model is known by its size and date, so that it starts as promptly."""
    try:
        if (found := path.stat()).st_size > LARGEST_HASHED:
            return f"{found.st_size}@{found.st_mtime_ns}"
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise TinySQLError(f"{path} cannot be read: {error.strerror}") from None


def _is_sql(path: Path) -> bool:
    return path.suffix.lower() == ".sql"


def _sql_files(folder: Path) -> list[Path]:
    """At any depth. Like the shell, `glob` passes over hidden files and folders."""
    found = glob.glob("**/*.[sS][qQ][lL]", root_dir=folder, recursive=True)
    return [folder / name for name in sorted(found) if (folder / name).is_file()]


def _matching(name: str) -> list[str]:
    """Windows's shells leave a pattern such as *.sql to the program."""
    name = os.path.expanduser(_without_nul(name))
    return [name] if os.path.exists(name) else sorted(glob.glob(name)) or [name]


def absolute(name: str) -> str:
    return os.path.realpath(os.path.expanduser(_without_nul(name)))


def _without_nul(name: str) -> str:
    if "\0" in name:
        raise TinySQLError(f"{name!r} cannot name a file: it has a NUL character in it")
    return name
