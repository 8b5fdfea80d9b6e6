"""A file of SQL as its statements. It is split rightly, or refused with the line at fault."""

import re
from collections.abc import Generator, Iterator
from contextlib import suppress
from itertools import islice

from core.errors import TinySQLError
from core.tasks.sql.dialects import AUTO, DIALECTS
from core.tasks.sql.lexer import KEYWORDS, STOP, Lexeme, Query, lexemes, line_of
from core.tasks.sql.statements import Statement

_ADVICE = f"--dialect {'|'.join(DIALECTS)}"
_MAY_BE_DISPUTED = re.compile(r"""#|\\['"]|/\*(?:(?!\*/|/\*).)*+/\*""", re.DOTALL)
_CLIENT_COMMAND = re.compile(r"(?:\\\w|\.[a-z])[^\n]*|delimiter[ \t]+(\S+)[^\n]*", re.IGNORECASE)
_SEND = re.compile(r"\\g[^\n]*|(?<=\n)go[ \t]*$", re.IGNORECASE | re.MULTILINE)  # \G, \gset, GO
_END_OF_ROWS = re.compile(r"^\\\.[ \t]*$", re.MULTILINE)
_LABELLED = re.compile(r"""(?i)(\s*(?:select|with|\().*[\w'"`);*] *)\t+([^\W\d][\w.-]*)\s*""")
_NEXT_PART = r"\*/(\s*)/\*!\d{5}(?: DEFINER=[^*\n]*(?=\*/))?"
_DUMPED = re.compile(
    rf"^/\*!\d{{5}} (CREATE\b(?:{_NEXT_PART}|/\*(?!!).*?\*/|(?!\*/|/\*!).)++)\*/(?=\s*;)",
    re.DOTALL | re.MULTILINE,
)


def with_dumped_views(sql: str) -> str:
    """mysqldump writes views and triggers inside comments that MySQL runs. No line moves."""
    return _DUMPED.sub(lambda found: re.sub(_NEXT_PART, r"\1 ", found[1]), sql)


def split_queries(sql: str, dialect: str = AUTO) -> list[Query]:
    """Each statement as tokens that end in `;`.

    With no dialect named, those that would read the file differently are all tried. It is refused
    unless the ones that can read it agree.
    """
    sql = _without_labels(sql)
    if dialect != AUTO or not (dispute := _first_dispute(sql)):
        return list(_Reader(sql, "sqlite" if dialect == AUTO else dialect))
    what, rivals = dispute
    readings, faults = [], []
    for rival in rivals:
        try:
            readings.append(list(_Reader(sql, rival)))
        except TinySQLError as error:
            faults.append(f"as {rival}, {error}")
    if not readings:
        raise TinySQLError(f"{'; '.join(faults)}. If the file is right, name its {_ADVICE}.")
    if readings[0] != readings[-1]:
        raise TinySQLError(
            f"{what} means one thing in {rivals[0]} and another in {rivals[1]}. Add {_ADVICE}."
        )
    return readings[0]


def _first_dispute(sql: str) -> tuple[str, tuple[str, str]] | None:
    """The first thing that two dialects read differently, and those two."""
    if not _MAY_BE_DISPUTED.search(sql):
        return None
    with suppress(TinySQLError):  # no dispute came before the fault, so every dialect would meet it
        for lexeme in _Reader(sql, "sqlite").watched():
            text, kind, start, end = lexeme
            if text == "#":
                return f"the # on line {line_of(sql, start)}", ("mysql", "postgres")
            if kind in ("value", "quoted") and re.search(r"""\\['"]""", sql[start:end]):
                return f"the \\ before a quote on line {line_of(sql, start)}", ("sqlite", "mysql")
            if kind == "comment" and text.startswith("/*") and "/*" in text[2:]:
                return f"the /* in a comment on line {line_of(sql, start)}", ("sqlite", "postgres")
    return None


def _without_labels(sql: str) -> str:
    """Spider and BIRD put a query on each line, then a tab and the name of its database."""
    if "\t" not in sql:
        return sql
    lines = sql.split("\n")
    bare = [_without_label(line) for line in lines]
    written = sum(not line.lstrip().startswith("--") for line in lines if line.strip())
    return "\n".join(bare) if 2 * sum(map(str.__ne__, lines, bare)) > written else sql


def _without_label(line: str) -> str:
    if "\t" not in line.strip() or not (match := _LABELLED.fullmatch(line)):
        return line
    query, label = match.groups()
    needs_a_name = query.split()[-1].upper() in ("SELECT", "FROM", "JOIN", "BY", "AS", "WHERE")
    return line if needs_a_name or label.upper() in ("ASC", "DESC", "NULL") else query


class _Reader:
    """What a database's command-line client does with a script, short of running it."""

    def __init__(self, sql: str, dialect: str) -> None:
        self._sql, self._dialect, self._delimiter = sql, dialect, STOP

    def __iter__(self) -> Iterator[Query]:
        return (found for found in self._read() if not isinstance(found, Lexeme))

    def watched(self) -> Iterator[Lexeme]:
        """Each lexeme, comments included, just before it is judged."""
        return (found for found in self._read() if isinstance(found, Lexeme))

    def _read(self) -> Iterator[Query | Lexeme]:
        at: int | None = 0
        while at is not None:
            at = yield from self._statement(at)

    def _statement(self, at: int) -> Generator[Query | Lexeme, None, int | None]:
        """Reads one from `at`, and returns where the next may begin."""
        sql, statement, last_end = self._sql, Statement(), at
        for lexeme in lexemes(sql, self._dialect, at, self._delimiter):
            yield lexeme
            text, kind, start, end = lexeme
            if kind == "comment":
                continue
            if not statement.lexemes and (command := _CLIENT_COMMAND.match(sql, start)):
                self._delimiter = command[1] or self._delimiter
                return command.end()
            inner = statement.blocks or (statement.is_routine and self._delimiter != STOP)
            sent = _SEND.match(sql, start) if statement.could_end or not statement.verb else None
            end = sent.end() if sent else end
            if sent or kind == "delimiter" or (text == STOP and not inner):
                yield from self._whole(statement, closed=True)
                return self._after_rows(statement, end)
            breaks = sql.count("\n", last_end, start)
            if statement.verb and (breaks or text == "SELECT"):
                if statement.ends_before(self._ahead(lexeme), after_a_gap=breaks > 1):
                    yield from self._whole(statement, closed=False)
                    return start
                if text == "SELECT" and statement.brackets and statement.ended_an_operand:
                    raise self._fault(statement.brackets[-1], "a ( is never closed")
            self._check(lexeme, statement)
            statement.add(lexeme, self._ahead(lexeme)[1] if statement.is_routine else "")
            last_end = end
        yield from self._whole(statement, closed=False)
        return None

    def _ahead(self, lexeme: Lexeme) -> list[str]:
        """It and the next two, in upper case."""
        words = [lexeme.text.upper()]
        with suppress(TinySQLError):  # the fault is raised in its turn
            later = lexemes(self._sql, self._dialect, lexeme.end, self._delimiter)
            words += islice((one.text.upper() for one in later if one.kind != "comment"), 2)
        return [*words, "", ""][:3]

    def _check(self, lexeme: Lexeme, statement: Statement) -> None:
        """Refuse what shows that quotes or comments are being misread."""
        text, before = lexeme.text, statement.lexemes[-1] if statement.lexemes else None
        touching = before.text if before and before.end == lexeme.start else " "
        if (
            lexeme.kind == "word"
            and touching[-1] == "'"
            and text[0].isalpha()
            and text not in KEYWORDS
        ):
            raise self._fault(
                lexeme, f"a value runs straight into {text[:40]}: write a ' in it as ''"
            )
        if text == "\\" or (text == "#" and self._dialect == "sqlite") or text == "*/":
            raise self._fault(lexeme, f"{text} is outside any quotes")

    def _whole(self, statement: Statement, closed: bool) -> Iterator[Query]:
        if not statement.verb:
            return
        first = next(one for one in statement.lexemes if one.kind != "template")
        if statement.blocks:
            raise self._fault(statement.blocks[-1], "a BEGIN has no END")
        if statement.brackets:
            opened = statement.brackets[0]
            if "\n" in self._sql[opened.end : statement.lexemes[-1].start]:
                raise self._fault(opened, "a ( is never closed")
        if not statement.is_known and not (closed and first.kind == "word"):
            raise self._fault(first, f"{first.text[:40]} does not begin a statement")
        yield (*(lexeme.text for lexeme in statement.lexemes), STOP)

    def _after_rows(self, statement: Statement, end: int) -> int:
        """Postgres's COPY ... FROM stdin is followed by rows, which are not SQL."""
        words = (lexeme.text.upper() for lexeme in statement.lexemes)
        if statement.verb != "COPY" or "STDIN" not in words:
            return end
        if not (last_row := _END_OF_ROWS.search(self._sql, end)):
            raise self._fault(statement.lexemes[0], "COPY's rows never end with \\.")
        return last_row.end()

    def _fault(self, lexeme: Lexeme, what: str) -> TinySQLError:
        return TinySQLError(f"on line {line_of(self._sql, lexeme.start)}, {what}")
