"""Where a corpus comes from: enough to build it again."""

import codecs
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from core.data.files import MAX_SQL_BYTES, MAX_TEXT_BYTES, check_files
from core.errors import TinySQLError

STANDARD_COUNT = 100_000
STANDARD_SEED = 1337
MAX_COUNT = 10_000_000
QUERIES_FILE, MANIFEST_FILE = "queries.txt", "manifest.json"


@dataclass(frozen=True)
class Source:
    data: tuple[str, ...] = ()  # text files, .sql files, or one folder that `data` wrote
    db: str | None = None
    encoding: str = "utf-8"

    @property
    def paths(self) -> list[Path]:
        return [Path(name) for name in self.data]

    @property
    def is_folder(self) -> bool:
        return len(self.data) == 1 and self.paths[0].is_dir()

    @property
    def is_sql(self) -> bool:
        return any(path.suffix.lower() == ".sql" for path in self.paths)

    @property
    def is_text(self) -> bool:
        return bool(self.data) and not self.is_sql and not self.is_folder

    @property
    def name(self) -> str | None:
        """A word for it, unless it is the built-in language."""
        return next((Path(name).stem for name in (*self.data, self.db) if name), None)

    def absolute(self) -> "Source":
        data = tuple(map(_absolute, self.data))
        return replace(self, data=data, db=self.db and _absolute(self.db))

    def check(self) -> None:
        """All that can be known without reading the files."""
        try:
            "".encode(codecs.lookup(self.encoding).name)
        except (LookupError, ValueError):
            raise TinySQLError(f"--encoding {self.encoding} is not a known text encoding") from None
        if self.is_folder:
            if not (self.paths[0] / MANIFEST_FILE).is_file():
                raise TinySQLError(
                    f"{self.paths[0]} is a folder that `tinysql-tui data` did not write."
                    " Give each file its own --data."
                )
        else:
            check_files(self.paths, MAX_SQL_BYTES if self.is_sql else MAX_TEXT_BYTES)
        if self.is_sql and any(path.suffix.lower() != ".sql" for path in self.paths):
            raise TinySQLError("--data takes text files or .sql files, not both at once")
        if self.db and not Path(self.db).is_file():
            raise TinySQLError(f"the database {self.db} does not exist")
        if self.db and self.data and not self.is_sql:
            raise TinySQLError(
                "--db goes alone or with .sql files: other data cannot run against it"
            )

    def changed(self) -> TinySQLError:
        what = ", ".join(self.data) or self.db or "the corpus"
        return TinySQLError(f"{what} has changed since this run began")

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Source":
        return cls(tuple(stored["data"]), stored["db"], stored["encoding"])


def _absolute(name: str) -> str:
    return os.path.realpath(os.path.expanduser(name))  # noqa: PTH111 (`Path`'s raises on `~nobody`)
